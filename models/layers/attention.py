"""Masked self-attention over a set of entities: a buffer sensor's rows, or a group's members."""

import tensorflow as tf

from brainforge.models.layers.factory import Layers, Network

HEADS = 4
SENSOR_UNITS = 128
_EMPTY_BELOW = 0.01  # ML-Agents ignores an entity whose sum of squares is smaller.


def layer_norm(features: tf.Tensor) -> tf.Tensor:
    """Standardise each row of [B, n], with no learned scale or offset."""
    centered = features - tf.reduce_mean(features, axis=1, keepdims=True)
    variance = tf.reduce_mean(centered * centered, axis=1, keepdims=True)
    return centered * (1.0 / tf.sqrt(variance + 1e-5))  # one division for a row, not n


class SelfAttention(Network):
    """One residual block (Vaswani et al. 2017), averaged over the entities that are present."""

    def __init__(self, layers: Layers, units: int) -> None:
        super().__init__()
        self.head_units = max(1, units // HEADS)
        self.projection = layers.dense("query_key_value", 3 * HEADS * self.head_units, gain=0.35)
        self.out = layers.dense("out", units, gain=0.35)

    def __call__(self, entities: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
        """Map entities [B * n, units] and present [B, n] to [B, units]. An empty set gives 0."""
        count, units, width = present.shape[1], entities.shape[1], HEADS * self.head_units
        entities = layer_norm(entities)
        parts = tf.split(self.projection(entities), [width] * 3, axis=1)
        query, key, value = (tf.reshape(x, [-1, count, HEADS, self.head_units]) for x in parts)
        scores = tf.transpose(query, [0, 2, 1, 3]) @ tf.transpose(key, [0, 2, 3, 1])
        scores = scores * units**-0.5 + tf.reshape((present - 1.0) * 1e6, [-1, 1, 1, count])
        # Reshape to two axes, because Unity's engines disagree about a softmax over more.
        weights = tf.nn.softmax(tf.reshape(scores, [-1, count]))
        mixed = tf.reshape(weights, [-1, HEADS, count, count]) @ tf.transpose(value, [0, 2, 1, 3])
        mixed = tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [-1, width])
        entities = layer_norm(entities + self.out(mixed)) * tf.reshape(present, [-1, 1])
        total = tf.reduce_sum(tf.reshape(entities, [-1, count, units]), axis=1)
        return total / (tf.reduce_sum(present, axis=1, keepdims=True) + 1e-7)


class EntityEncoder(Network):
    """Encodes all buffer sensors of an agent as one vector, conditioned on its other sensors."""

    def __init__(self, layers: Layers, buffers: int, has_other_sensors: bool) -> None:
        super().__init__()
        self.own = layers.dense("own", SENSOR_UNITS, "swish") if has_other_sensors else None
        self.embeddings = [layers.dense(f"entity_{i}", SENSOR_UNITS) for i in range(buffers)]
        # One layer over [own, entity] is the sum of two, and `own` is the same for all entities.
        self.contexts = [
            layers.dense(f"context_{i}", SENSOR_UNITS, gain=0.35, use_bias=False)
            for i in range(buffers * has_other_sensors)
        ]
        self.attention = SelfAttention(layers, SENSOR_UNITS)

    def __call__(self, buffers: list[tf.Tensor], others: list[tf.Tensor]) -> tf.Tensor:
        own = self.own and self.own(tf.concat(others, axis=1))
        embedded = []
        for index, buffer in enumerate(buffers):
            _, count, features = buffer.shape
            rows = self.embeddings[index](tf.reshape(buffer, [-1, features]))
            rows = tf.reshape(rows, [-1, count, SENSOR_UNITS])
            if self.own:
                rows += tf.reshape(self.contexts[index](own), [-1, 1, SENSOR_UNITS])
            embedded.append(rows)
        entities = tf.reshape(tf.concat(embedded, axis=1), [-1, SENSOR_UNITS])
        sizes = tf.concat([tf.reduce_sum(buffer * buffer, axis=2) for buffer in buffers], axis=1)
        present = 1.0 - tf.cast(sizes < _EMPTY_BELOW, tf.float32)
        return self.attention(entities * tf.sigmoid(entities), present)
