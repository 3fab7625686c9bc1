"""What the trainer asks of an algorithm."""

from typing import Any, NamedTuple, Protocol

import keras
import tensorflow as tf

from brainforge.models.networks import Actor
from brainforge.trainers.acting.policy import Exploration
from brainforge.trainers.data.experience import Experience
from brainforge.trainers.data.replay_buffer import ReplayBuffer

Figures = dict[str, Any]
"""Numbers or scalar tensors, by TensorBoard tag."""


class Moment(NamedTuple):
    step: int
    progress: float  # the share of the run's budget that is used, for schedules


class Algorithm(Protocol):
    actor: Actor
    block_steps: int
    """`update` is due after more steps than this. Without `replay`, a crowd's block is longer."""
    variables: list[keras.Variable]
    """All that a checkpoint must hold."""

    @property
    def exploration(self) -> Exploration | None: ...

    @property
    def replay(self) -> ReplayBuffer | None: ...

    def update(self, experience: Experience, moment: Moment) -> Figures:
        """Learns from a block that ends at `moment`."""
        ...


def variables_of(*parts: Any) -> list[keras.Variable]:
    return [variable for part in parts if part is not None for variable in part.variables]


def mean_over_steps(per_row: tf.Tensor, is_step: tf.Tensor) -> tf.Tensor:
    """Leaves out the padding after short sequences. Shapes: [B], [B] -> []."""
    return tf.reduce_sum(tf.ensure_shape(per_row, is_step.shape) * is_step) / tf.reduce_sum(is_step)


def value_loss(values: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """(value - target)², averaged over the reward signals. Shapes: [B, signals] -> [B]."""
    return tf.reduce_mean(tf.square(values - tf.stop_gradient(targets)), axis=1)
