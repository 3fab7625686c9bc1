"""What off-policy algorithms share: replay, the pace of updates, and exploration."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from brainforge.config.errors import UserError
from brainforge.config.settings import BehaviorSettings, ExploringSettings, OffPolicySettings
from brainforge.config.text import describe_spec
from brainforge.models.inputs import Inputs
from brainforge.models.learning_model import LearningModel
from brainforge.models.networks import Body
from brainforge.trainers.algorithms.base import Figures, Moment, mean_over_steps
from brainforge.trainers.algorithms.schedules import scheduled
from brainforge.trainers.algorithms.signals import Signals
from brainforge.trainers.compiled import GradientSteps
from brainforge.trainers.experience import Experience
from brainforge.trainers.policy import Exploration
from brainforge.trainers.replay import Replay, Transitions

_UPDATES_TOGETHER = 32
_FEWEST_STEPS_TOGETHER = 256


class Batch(NamedTuple):
    """A minibatch of `Transitions`, with the views of it that losses need."""

    transitions: Transitions
    noise: Any  # [B, continuous actions], standard normal
    length: int
    signals: Signals

    @property
    def inputs(self) -> Inputs:
        return self._rows(slice(self._size))

    def features(self, body: Body) -> tf.Tensor:
        return body.features(self.inputs, self.length)

    def next_features(self, body: Body) -> tf.Tensor:
        after = slice(self._size // self.length, None)
        if body.memory_size:  # It must have seen the steps before.
            return body.features(self.transitions.inputs, self.length + 1)[after]
        return body.features(self._rows(after))

    def backup(self, next_values: tf.Tensor) -> tf.Tensor:
        """r + gamma V(s'), where only a true end, never a time limit, makes V(s') zero.

        Shapes: [B, signals] -> [B, signals].
        """
        rewards = self.transitions.rewards[:, tf.newaxis] * self.signals.strengths
        future = tf.where(self.transitions.terminal[:, tf.newaxis], 0.0, next_values)
        return tf.stop_gradient(rewards + self.signals.gammas * future)

    def mean(self, per_row: tf.Tensor) -> tf.Tensor:
        return mean_over_steps(per_row, self.transitions.is_step)

    def value_figures(self, values: tf.Tensor) -> Figures:
        return dict(
            zip(self.signals.tags("Value"), map(self.mean, tf.unstack(values, axis=1)), strict=True)
        )

    @property
    def _size(self) -> int:
        return self.transitions.rewards.shape[0]

    def _rows(self, rows: slice) -> Inputs:
        return tf.nest.map_structure(lambda column: column[rows], self.transitions.inputs)


class ReplayUpdates:
    """Stores each block, then runs `step(batch, learning_rate)` as often as has fallen due."""

    def __init__(
        self,
        model: LearningModel,
        behavior: BehaviorSettings,
        signals: Signals,
        step: Callable[[Batch, tf.Tensor], Figures],
        seed: int,
    ) -> None:
        assert isinstance(behavior.hyperparameters, OffPolicySettings)
        self._settings = settings = behavior.hyperparameters
        self._model, self._random = model, np.random.default_rng(seed)
        length = model.sequence_length
        self.replay = Replay(settings.buffer_size, length)
        together = max(_FEWEST_STEPS_TOGETHER, _UPDATES_TOGETHER * settings.steps_per_update)
        self.block_steps = int(min(together, settings.buffer_size // 4))
        self._steps = GradientSteps(
            lambda minibatch, rate: step(Batch(*minibatch, length, signals), rate),
            most=int(1.25 * self.block_steps / settings.steps_per_update) + 1,
            looped=not model.has_images,
        )
        self._first_step: int | None = None
        self._updates = 0

    def run(self, experience: Experience, moment: Moment) -> Figures:
        settings, steps = self._settings, experience.steps
        if self._first_step is None:
            self._first_step = self._warm_up_until(moment.step - len(steps))
        self._model.senses.update(experience.inputs.observations, steps)
        self.replay.add(experience)

        due = int((moment.step - self._first_step) / settings.steps_per_update) - self._updates
        if due <= 0 or len(self.replay) < settings.batch_size:
            return {}
        width = settings.batch_size // self._model.sequence_length
        if (starts := self.replay.draw((due, width), self._random)) is None:
            return {}
        self._updates += due
        rate = scheduled(settings, "learning_rate", moment.progress)
        return self._steps(self._gather, starts, rate) | {"Policy/Learning Rate": rate}

    def _warm_up_until(self, start: int) -> int:
        """A resumed run owes no updates, and first refills a lost buffer to keep its skill."""
        settings = self._settings
        if len(self.replay):
            return max(start, settings.buffer_init_steps)
        return start + max(settings.buffer_init_steps, min(start, settings.buffer_size) // 10)

    def _gather(self, starts: np.ndarray) -> tuple[Transitions, np.ndarray]:
        transitions = self.replay.gather(starts)
        shape = transitions.choices.continuous.shape
        return transitions, self._random.standard_normal(shape, np.float32)


def start_exploring(model: LearningModel, behavior: BehaviorSettings) -> Exploration:
    """For the algorithms with a deterministic actor."""
    settings = behavior.hyperparameters
    assert isinstance(settings, ExploringSettings)
    if model.spec.action_spec.discrete_branches:
        raise UserError(
            f"trainer_type {behavior.trainer_type} needs continuous actions only, but the "
            f"behaviour has {describe_spec(model.spec)}. Use sac or ppo for it."
        )
    theta = 1.0 if settings.exploration == "gaussian" else settings.noise_theta
    return Exploration(theta, settings.noise)


def decay_exploration(exploration: Exploration, settings: Any, moment: Moment) -> Figures:
    exploration.scale = scheduled(settings, "noise", moment.progress)
    return {"Policy/Exploration Noise": exploration.scale}
