"""The critics of single agents: state values, action values and NAF's quadratic advantage."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from brainforge.models.layers.factory import Layers, Network
from brainforge.models.networks import Body


class Critic(Network):
    """Estimates V(s) with a body, its own or the actor's, and a head for each reward signal."""

    def __init__(self, layers: Layers, body: Body, signals: Sequence[str]) -> None:
        super().__init__()
        self.body = body
        self.heads = [layers.dense(signal, 1, gain=2**0.5) for signal in signals]

    def values(self, features: tf.Tensor) -> tf.Tensor:
        """Return the value for each reward signal, [B, signals]."""
        return tf.concat([head(features) for head in self.heads], axis=1)


class ActionCritic(Network):
    """Estimates Q(s, a). Continuous actions join after the body; each choice has an output."""

    def __init__(
        self, layers: Layers, body: Body, tower: keras.Layer, signals: Sequence[str], choices: int
    ) -> None:
        super().__init__()
        self.body, self.tower = body, tower
        self.heads = [layers.dense(signal, max(1, choices)) for signal in signals]

    def values(self, features: tf.Tensor, continuous: tf.Tensor) -> tf.Tensor:
        """Return Q as [B, signals, choices]. A behaviour without branches has one choice."""
        hidden = self.tower(tf.concat([features, continuous], axis=1))
        return tf.stack([head(hidden) for head in self.heads], axis=1)


class Curvature(Network):
    """Computes the lower triangular L of NAF's quadratic advantage, with a positive diagonal."""

    def __init__(self, layers: Layers, size: int) -> None:
        super().__init__()
        self.size = size
        self.entries = layers.dense("entries", size * size, gain=0.1)

    def __call__(self, features: tf.Tensor) -> tf.Tensor:
        """Return L for each row, [B, size, size]."""
        square = tf.reshape(self.entries(features), [-1, self.size, self.size])
        diagonal = tf.eye(self.size)
        below = tf.linalg.band_part(tf.ones_like(diagonal), -1, 0) - diagonal
        return square * below + tf.exp(tf.clip_by_value(square, -10.0, 5.0)) * diagonal
