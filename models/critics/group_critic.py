"""The centralised critic of MA-POCA (Cohen et al. 2021): attention over a group's members."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from brainforge.models.layers.attention import SelfAttention
from brainforge.models.layers.factory import Layers, Network
from brainforge.models.layers.memory import Memory
from brainforge.models.networks import Encoder


class Members(NamedTuple):
    """The group of each of B rows, padded to n members. The row's own agent is member 0."""

    observations: tuple[Any, ...]  # [B, n, *shape] for each sensor
    choices: Any  # Choices, each [B, n, ...]
    present: Any  # float [B, n]
    memories: tuple[Any, ...]  # [B, size] for the value and the baseline, if there is an LSTM


class GroupCritic(Network):
    """Estimates V from all members' observations. Its baseline also sees the others' actions."""

    def __init__(
        self,
        layers: Layers,
        encoder: Encoder,
        dense: keras.Layer,
        units: int,
        lstm: Memory | None,
        signals: Sequence[str],
    ) -> None:
        super().__init__()
        self.encoder, self.dense, self.lstm, self.units = encoder, dense, lstm, units
        self.observing = layers.dense("observing", units, "swish")
        self.acting = layers.dense("acting", units, "swish")
        self.attention = SelfAttention(layers, units)
        self.heads = [layers.dense(signal, 1, gain=2**0.5) for signal in signals]

    def estimates(
        self, members: Members, actions: tf.Tensor, length: int = 1, restarts: Any = ()
    ) -> tuple[tf.Tensor, tf.Tensor, tuple[tf.Tensor, ...]]:
        """Return the values and the baselines, both [B, signals], and the next memories.

        `actions` are those of `members.choices` as `Actor.describe` encodes them, [B, n, width].
        """
        present, places = members.present, members.present.shape[1]
        flat = [tf.reshape(column, [-1, *column.shape[2:]]) for column in members.observations]
        encoded, _ = self.encoder(flat)
        encoded = tf.reshape(encoded, [-1, places, encoded.shape[1]])
        observing = self.observing(encoded)
        acting = self.acting(tf.concat([encoded, actions], axis=2)[:, 1:])
        counterfactual = tf.concat([observing[:, :1], acting], axis=1)

        # Attention averages, so it cannot count the members itself.
        size = tf.math.log(tf.maximum(tf.reduce_sum(present, axis=1, keepdims=True), 1.0))
        results, memories = [], []
        for index, entities in enumerate((observing, counterfactual)):
            features = self.dense(self.attention(tf.reshape(entities, [-1, self.units]), present))
            if self.lstm:
                features, memory = self.lstm(features, members.memories[index], length, restarts)
                memories.append(memory)
            features = tf.concat([features, size], axis=1)
            results.append(tf.concat([head(features) for head in self.heads], axis=1))
        return results[0], results[1], tuple(memories)
