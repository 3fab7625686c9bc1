"""The parts that `LearningModel` puts together: a body, and heads on its features."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf
from mlagents_envs.base_env import ActionSpec

from brainforge.models.distributions import ActionDistribution, Categorical, Gaussian
from brainforge.models.inputs import Inputs, Senses
from brainforge.models.layers import Layers, Network
from brainforge.models.memory import Memory


class Body(Network):
    """An encoder for each sensor, dense layers over their joined outputs, and perhaps a memory."""

    def __init__(
        self,
        layers: Layers,
        senses: Senses,
        encoders: list[keras.Layer],
        dense: keras.Layer,
        memory: Memory | None,
    ) -> None:
        super().__init__(layers.prefix)
        self.senses, self.encoders, self.dense, self.memory = senses, encoders, dense, memory
        self.memory_size = memory.size if memory else 0

    def features(self, inputs: Inputs, length: int = 1) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
        """The features of each row, and the memory after each sequence of `length` rows."""
        observations = self.senses.prepare(inputs.observations)
        encoded = [encode(seen) for encode, seen in zip(self.encoders, observations, strict=True)]
        features = self.dense(tf.concat(encoded, axis=1))
        if self.memory is None:
            return features, {}
        features, state = self.memory(features, inputs.memories[self.name], length)
        return features, {self.name: state}


class Actor(Network):
    """A body with a head for the continuous actions and one for each branch."""

    def __init__(self, layers: Layers, body: Body, actions: ActionSpec) -> None:
        super().__init__(layers.prefix)
        self.body = body
        self.branch_sizes = tuple(actions.discrete_branches)
        self.logits = [
            layers.dense(f"branch_{index}", size, gain=0.1)
            for index, size in enumerate(self.branch_sizes)
        ]
        self.mean = None
        if size := actions.continuous_size:
            self.mean = layers.dense("mean", size, gain=0.2)
            self.log_deviation = self.add_weight(
                name="log_deviation", shape=(1, size), initializer="zeros"
            )

    def distribution(self, features: tf.Tensor, allowed: tf.Tensor) -> ActionDistribution:
        masks = split_branches(tf.cast(allowed, tf.float32), self.branch_sizes)
        return ActionDistribution(
            Gaussian(self.mean(features), self.log_deviation.value) if self.mean else None,
            tuple(
                Categorical.masked(logits(features), mask)
                for logits, mask in zip(self.logits, masks, strict=True)
            ),
        )

    def for_game(self, continuous: tf.Tensor) -> tf.Tensor:
        """Games expect -1 to 1, which ML-Agents makes three deviations of a new policy."""
        return tf.clip_by_value(continuous, -3.0, 3.0) / 3.0


class Critic(Network):
    """A body, its own or the actor's, with a value head for each reward signal."""

    def __init__(self, layers: Layers, body: Body, signals: Sequence[str]) -> None:
        super().__init__(layers.prefix)
        self.body = body
        self.heads = [layers.dense(signal, 1, gain=2**0.5) for signal in signals]

    def values(self, features: tf.Tensor) -> tf.Tensor:
        """[B, signals]"""
        return tf.concat([head(features) for head in self.heads], axis=1)


def split_branches(columns: Any, sizes: Sequence[int]) -> list[tf.Tensor]:
    """[B, sum of sizes] to [B, size] for each branch."""
    return tf.split(columns, list(sizes), axis=1) if len(sizes) > 1 else [columns] * len(sizes)
