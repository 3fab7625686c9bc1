"""The parts that `LearningModel` puts together: a body, and heads on its features."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from brainforge.models.distributions import ActionDistribution, Categorical, Choices
from brainforge.models.inputs import Inputs, Senses, one_hot
from brainforge.models.layers import Layers, Network
from brainforge.models.memory import Memory


class Body(Network):
    """An encoder for each sensor, dense layers over their joined outputs, and perhaps an LSTM.

    An agent's memory is the LSTM's state and then, if the LSTM sees it, the previous action.
    """

    def __init__(
        self,
        layers: Layers,
        senses: Senses,
        encoders: list[keras.Layer],
        dense: keras.Layer,
        lstm: Memory | None = None,
        action_width: int = 0,
    ) -> None:
        super().__init__(layers.prefix)
        self.senses, self.encoders, self.dense, self.lstm = senses, encoders, dense, lstm
        self.action_width = action_width
        self.memory_size = lstm.size + action_width if lstm else 0

    def features(self, inputs: Inputs, length: int = 1) -> tf.Tensor:
        """The features of each row. With memory, the rows are sequences of `length`."""
        return self.features_and_state(inputs, length)[0]

    def features_and_state(self, inputs: Inputs, length: int = 1) -> tuple[tf.Tensor, Any]:
        observations = self.senses.prepare(inputs.observations)
        encoded = [encode(seen) for encode, seen in zip(self.encoders, observations, strict=True)]
        features = self.dense(tf.concat(encoded, axis=1))
        if self.lstm is None:
            return features, None
        state = inputs.memories[self.name]
        if self.action_width:
            state, action = tf.split(state, [self.lstm.size, self.action_width], axis=1)
            features = tf.concat([features, action], axis=1)
        return self.lstm(features, state, length)

    def next_memory(self, state: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        return tf.concat([state, action], axis=1) if self.action_width else state


class Actor(Network):
    """A body with a head for the continuous actions and one for each branch."""

    def __init__(
        self, body: Body, head: Any, branches: list[keras.Layer], branch_sizes: Sequence[int]
    ) -> None:
        super().__init__()
        self.body, self.head, self.branches = body, head, branches
        self.branch_sizes = tuple(branch_sizes)

    def distribution(self, features: tf.Tensor, allowed: tf.Tensor) -> ActionDistribution:
        masks = split_branches(tf.cast(allowed, tf.float32), self.branch_sizes)
        return ActionDistribution(
            self.head(features) if self.head else None,
            tuple(
                Categorical.masked(logits(features), mask)
                for logits, mask in zip(self.branches, masks, strict=True)
            ),
        )

    def for_game(self, continuous: tf.Tensor) -> tf.Tensor:
        return self.head.for_game(continuous) if self.head else continuous

    def describe(self, choices: Choices) -> tf.Tensor:
        """An action as networks take it in: what the game received, then each branch one-hot."""
        parts = [self.for_game(choices.continuous)] if self.head else []
        if sizes := self.branch_sizes:
            indices = split_branches(tf.cast(choices.discrete, tf.float32), [1] * len(sizes))
            parts += map(one_hot, indices, sizes)
        return tf.concat(parts, axis=1)


class Critic(Network):
    """V(s): a body, its own or the actor's, with a head for each reward signal."""

    def __init__(self, layers: Layers, body: Body, signals: Sequence[str]) -> None:
        super().__init__()
        self.body = body
        self.heads = [layers.dense(signal, 1, gain=2**0.5) for signal in signals]

    def values(self, features: tf.Tensor) -> tf.Tensor:
        """[B, signals]"""
        return tf.concat([head(features) for head in self.heads], axis=1)


class ActionCritic(Network):
    """Q(s, a). Continuous actions go in after the body; each discrete choice has an output."""

    def __init__(
        self, layers: Layers, body: Body, tower: keras.Layer, signals: Sequence[str], choices: int
    ) -> None:
        super().__init__()
        self.body, self.tower = body, tower
        self.heads = [layers.dense(signal, max(1, choices)) for signal in signals]

    def values(self, features: tf.Tensor, continuous: tf.Tensor) -> tf.Tensor:
        """[B, signals, choices], where a behaviour without branches has one choice."""
        hidden = self.tower(tf.concat([features, continuous], axis=1))
        return tf.stack([head(hidden) for head in self.heads], axis=1)


class Curvature(Network):
    """The lower triangular L of a quadratic advantage, with a positive diagonal."""

    def __init__(self, layers: Layers, size: int) -> None:
        super().__init__()
        self.size = size
        self.entries = layers.dense("entries", size * size, gain=0.1)

    def __call__(self, features: tf.Tensor) -> tf.Tensor:
        """[B, size, size]"""
        square = tf.reshape(self.entries(features), [-1, self.size, self.size])
        diagonal = tf.eye(self.size)
        below = tf.linalg.band_part(tf.ones_like(diagonal), -1, 0) - diagonal
        return square * below + tf.exp(tf.clip_by_value(square, -10.0, 5.0)) * diagonal


def split_branches(columns: Any, sizes: Sequence[int]) -> list[tf.Tensor]:
    """[B, sum of sizes] to [B, size] for each branch."""
    return tf.split(columns, list(sizes), axis=1) if len(sizes) > 1 else [columns] * len(sizes)
