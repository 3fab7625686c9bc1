"""The basic losses that algorithms and reward signals share."""

from typing import Any

import tensorflow as tf

Figures = dict[str, Any]
"""Numbers or scalar tensors, by TensorBoard tag."""
POLICY_LOSS, VALUE_LOSS = "Losses/Policy Loss", "Losses/Value Loss"


def mean_over_steps(per_row: tf.Tensor, is_step: tf.Tensor) -> tf.Tensor:
    """Return the mean without the padding after short sequences. Shapes: [B], [B] -> []."""
    return tf.reduce_sum(tf.ensure_shape(per_row, is_step.shape) * is_step) / tf.reduce_sum(is_step)


def value_loss(values: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """Return (value - target)², averaged over the reward signals. Shapes: [B, signals] -> [B]."""
    return tf.reduce_mean(tf.square(values - tf.stop_gradient(targets)), axis=1)
