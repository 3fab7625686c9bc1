"""The basic losses, and the objective that turns declared losses into gradient steps."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import add, or_
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from brainforge.config.sections.hyperparameters import Hyperparameters
from brainforge.models.learning_model import LearningModel
from brainforge.trainers.optimization.optimizer import Optimizer
from brainforge.trainers.runtime.gradient_steps import GradientSteps
from brainforge.trainers.runtime.parallel import mean_over_slices, useful_slices

Figures = dict[str, Any]
"""Numbers, scalar tensors or arrays to average, by TensorBoard tag."""
POLICY_LOSS, VALUE_LOSS = "Losses/Policy Loss", "Losses/Value Loss"
STOP = GradientSteps.STOP


def mean_over_steps(per_row: tf.Tensor, is_step: tf.Tensor) -> tf.Tensor:
    """Return the mean without the padding after short sequences. Shapes: [B], [B] -> []."""
    return tf.reduce_sum(tf.ensure_shape(per_row, is_step.shape) * is_step) / tf.reduce_sum(is_step)


def value_loss(values: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """Return (value - target)², averaged over the reward signals. Shapes: [B, signals] -> [B]."""
    return tf.reduce_mean(tf.square(values - tf.stop_gradient(targets)), axis=1)


class Loss(NamedTuple):
    """A `function(batch, is_step, scheduled) -> (loss, figures)`, and the networks it trains."""

    function: Callable[..., tuple[tf.Tensor, Figures]]
    networks: list[keras.Layer]
    after_step: Callable[[], None] = lambda: None


def total_loss(losses: Sequence[Loss], *arguments: Any) -> tuple[tf.Tensor, Figures]:
    values, figures = zip(*(loss.function(*arguments) for loss in losses), strict=True)
    return reduce(add, values), reduce(or_, figures)


class Objective:
    """Minimises a sum of losses with one Adam. Independent losses get `steps` of their own."""

    def __init__(
        self, losses: Sequence[Loss], model: LearningModel, settings: Hyperparameters
    ) -> None:
        groups = [[loss] for loss in losses] if settings.independent_losses > 1 else [list(losses)]
        self._optimizer = Optimizer("adam", _networks(losses), settings.max_grad_norm)
        self._views = self._optimizer.split(map(_networks, groups))
        self._slices = useful_slices(model, settings)
        self.variables = self._optimizer.variables
        self.steps = [partial(self._step, *pair) for pair in zip(groups, self._views, strict=True)]

    def begin_update(self) -> None:
        for view in self._views[1:]:
            view.continue_from(self._optimizer)

    def _step(self, losses: list[Loss], adam: Optimizer, minibatch: tuple, now: Any) -> Figures:
        def differentiate(rows: tuple) -> tuple[list[tf.Tensor], Figures]:
            with tf.GradientTape() as tape:
                loss, figures = total_loss(losses, *rows, now)
            return adam.gradients(loss, tape), figures

        gradients, figures = mean_over_slices(differentiate, minibatch, self._slices)
        adam.apply(gradients, now.learning_rate)
        for loss in losses:
            loss.after_step()
        # ML-Agents reports the size of each minibatch's policy loss.
        return {tag: abs(value) if tag == POLICY_LOSS else value for tag, value in figures.items()}


def _networks(losses: Sequence[Loss]) -> list[keras.Layer]:
    return [network for loss in losses for network in loss.networks]
