"""A dense layer whose weights are generated from a goal (Ha et al. 2017)."""

from functools import partial
from typing import Any

import keras
import tensorflow as tf

from brainforge.models.layers.attention import layer_norm
from brainforge.models.layers.factory import Layers, Network


class HyperDense(Network):
    def __init__(self, layers: Layers, units: int, activation: Any) -> None:
        super().__init__(layers.prefix)
        self.goal = layers.stack([units, units], "swish")
        self.bias = self.add_weight((units,), "zeros", name="bias")
        self.activation = keras.activations.get(activation)
        self._make_generator = partial(layers.dense, "weights")
        self.generator: Any = None

    def __call__(self, features: tf.Tensor, goal: tf.Tensor) -> tf.Tensor:
        inputs, units = features.shape[1], self.bias.shape[0]
        if self.generator is None:  # As with any layer, the first pass shows the width.
            self.generator = self._make_generator(inputs * units, gain=(3 * inputs) ** -0.5)
        weights = tf.reshape(self.generator(layer_norm(self.goal(goal))), [-1, inputs, units])
        product = tf.reshape(features, [-1, 1, inputs]) @ weights
        return self.activation(tf.reshape(product, [-1, units]) + self.bias)
