"""Heads for continuous actions. Each gives a Gaussian, and scales its samples for the game."""

import math
from typing import Literal

import keras
import tensorflow as tf

from brainforge.models.distributions import Gaussian
from brainforge.models.layers.factory import Layers, Network

Deviation = Literal["learned", "fixed", "state"]
SAMPLE_RANGE = 3.0


class ClippedHead(Network):
    """The on-policy head. It clips samples to ±3, and scales that to ±1 for the game."""

    samples_in_game = True
    scale = 1 / SAMPLE_RANGE  # from a sample to the game's action

    def __init__(
        self,
        layers: Layers,
        size: int,
        use_bias: bool,
        deviation: Deviation = "learned",
        initial_deviation: float = 1.0,
    ) -> None:
        super().__init__(layers.prefix)
        self.mean = layers.dense("mean", size, gain=0.2, use_bias=use_bias)
        start = keras.initializers.Constant(math.log(initial_deviation))
        self.spread = None
        if deviation == "state":
            self.spread = layers.dense("spread", size, gain=0.2, bias_initializer=start)
        else:
            learns = deviation == "learned"
            self.log_deviation = self.add_weight(
                (1, size), start, trainable=learns, name="log_deviation"
            )

    def __call__(self, features: tf.Tensor) -> Gaussian:
        if self.spread is None:
            return Gaussian(self.mean(features), self.log_deviation.value)
        return Gaussian(self.mean(features), tf.clip_by_value(self.spread(features), -20.0, 2.0))

    def for_game(self, sample: tf.Tensor) -> tf.Tensor:
        return tf.clip_by_value(sample, -SAMPLE_RANGE, SAMPLE_RANGE) / SAMPLE_RANGE

    def unclipped(self, sample: tf.Tensor) -> tf.Tensor:
        """Scale a sample as `for_game` does but without the clip, which has no gradient."""
        return sample * self.scale


class SquashedHead(ClippedHead):
    """SAC's head. Its action is the tanh of a sample whose deviation depends on the state."""

    scale = 1.0

    def __init__(self, layers: Layers, size: int, use_bias: bool) -> None:
        super().__init__(layers, size, use_bias, deviation="state")

    def for_game(self, sample: tf.Tensor) -> tf.Tensor:
        return tf.tanh(sample)

    unclipped = for_game


class DeterministicHead(Network):
    """Gives one tanh action. Its deviation is 1, so a sample is the action plus the given noise."""

    samples_in_game = False

    def __init__(self, layers: Layers, size: int, use_bias: bool) -> None:
        super().__init__(layers.prefix)
        self.mean = layers.dense("mean", size, gain=0.1, use_bias=use_bias)

    def __call__(self, features: tf.Tensor) -> Gaussian:
        action = tf.tanh(self.mean(features))
        return Gaussian(action, tf.zeros([1, action.shape[1]]))

    def for_game(self, sample: tf.Tensor) -> tf.Tensor:
        return tf.clip_by_value(sample, -1.0, 1.0)

    def unclipped(self, sample: tf.Tensor) -> tf.Tensor:
        return sample
