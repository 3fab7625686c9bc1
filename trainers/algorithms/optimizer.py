"""Adam, as every algorithm uses it."""

from collections.abc import Iterable

import keras
import tensorflow as tf


class Optimizer:
    def __init__(self, name: str, networks: Iterable[keras.Layer]) -> None:
        shared_once = {id(w): w for network in networks for w in network.trainable_variables}
        self._weights = list(shared_once.values())
        self._adam = keras.optimizers.Adam(epsilon=1e-8, name=name)
        self._adam.build(self._weights)

    @property
    def variables(self) -> list[keras.Variable]:
        return self._adam.variables

    def minimize(self, loss: tf.Tensor, tape: tf.GradientTape, learning_rate: tf.Tensor) -> None:
        """One step. A gradient that is not finite counts as zero, so the weights stay sound."""
        gradients = tape.gradient(
            loss, [w.value for w in self._weights], unconnected_gradients="zero"
        )
        is_finite = tf.math.is_finite(tf.linalg.global_norm(gradients))
        gradients = [tf.where(is_finite, gradient, 0.0) for gradient in gradients]
        self._adam.learning_rate = learning_rate
        self._adam.apply(gradients, self._weights)
