"""The parts that off-policy algorithms share: replay, the pace of updates, and exploration."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from brainforge.config.errors import UserError
from brainforge.config.sections.behavior import BehaviorSettings
from brainforge.config.sections.hyperparameters import ExploringSettings, OffPolicySettings
from brainforge.config.text import describe_spec
from brainforge.models.columns import Inputs
from brainforge.models.learning_model import LearningModel
from brainforge.models.networks import Body
from brainforge.trainers.acting.policy import Exploration
from brainforge.trainers.algorithms.base import Moment, Parts
from brainforge.trainers.data.experience import Experience, Transitions
from brainforge.trainers.data.replay_buffer import ReplayBuffer
from brainforge.trainers.optimization.losses import Figures, mean_over_steps
from brainforge.trainers.optimization.optimizer import scheduled
from brainforge.trainers.rewards.signals import Signals
from brainforge.trainers.runtime.gradient_steps import GradientSteps

_UPDATES_TOGETHER = 32
_FEWEST_STEPS_TOGETHER = 256


class ReplayBatch(NamedTuple):
    """A minibatch of `Transitions`, with the views of it that losses need."""

    transitions: Transitions
    noise: Any  # [B, continuous actions], standard normal
    length: int
    signals: Signals

    @property
    def inputs(self) -> Inputs:
        return self.transitions.before

    def features(self, body: Body) -> tf.Tensor:
        return body.features(self.inputs, self.length)

    def next_features(self, body: Body) -> tf.Tensor:
        if not body.memory_size:
            return body.features(self.transitions.after)
        # The memory must have seen the steps before.
        features = body.features(self.transitions.inputs, self.length + 1)
        return features[-self.noise.shape[0] :]

    def backup(self, next_values: tf.Tensor) -> tf.Tensor:
        """Return r + gamma V(s'), where only a true end, never a time limit, makes V(s') zero.

        Shapes: [B, signals] -> [B, signals].
        """
        steps, signals = self.transitions, self.signals
        rewards = signals.rewards(steps) * signals.strengths
        future = tf.where(steps.terminal[:, tf.newaxis] & ~signals.endless, 0.0, next_values)
        return tf.stop_gradient(rewards + signals.gammas * future)

    def mean(self, per_row: tf.Tensor) -> tf.Tensor:
        return mean_over_steps(per_row, self.transitions.is_step)

    def value_figures(self, values: tf.Tensor) -> Figures:
        means = map(self.mean, tf.unstack(values, axis=1))
        return dict(zip(self.signals.tags("Value"), means, strict=True))


class ReplayUpdates:
    """Stores each block, then runs `step(batch, learning_rate)` as often as has fallen due."""

    def __init__(self, parts: Parts, step: Callable[[ReplayBatch, tf.Tensor], Figures]) -> None:
        model, behavior, signals, seed = parts.model, parts.behavior, parts.signals, parts.seed
        assert isinstance(behavior.hyperparameters, OffPolicySettings)
        self._settings = settings = behavior.hyperparameters
        self._model, self._signals, self._random = model, signals, np.random.default_rng(seed)
        self.exploration = _exploration(model, behavior)
        length = model.sequence_length
        self.replay = ReplayBuffer(settings.buffer_size, length)
        together = max(_FEWEST_STEPS_TOGETHER, _UPDATES_TOGETHER * settings.steps_per_update)
        self.block_steps = int(min(together, settings.buffer_size // 4))
        most = int(1.25 * self.block_steps / settings.steps_per_update) + 1
        batch = partial(ReplayBatch, length=length, signals=signals)
        self._steps = GradientSteps(lambda columns, rate: step(batch(**columns), rate), most)
        self._first_step: int | None = None
        self._done = {"steps_per_update": 0, "reward_signal_steps_per_update": 0}

    def run(self, experience: Experience, moment: Moment) -> Figures:
        settings, steps = self._settings, experience.steps
        if self._first_step is None:
            self._first_step = self._warm_up_until(moment.step - len(steps))
        self._model.senses.update(experience.inputs.observations, steps)
        figures = self._signals.take_in(experience)[1]
        self.replay.add(experience)
        if self.exploration:
            self.exploration.scale = scheduled(settings, "noise", moment.progress)
            figures["Policy/Exploration Noise"] = self.exploration.scale

        paced_steps = moment.step - self._first_step
        if (starts := self._draw_due("steps_per_update", paced_steps)) is not None:
            rate = scheduled(settings, "learning_rate", moment.progress)
            figures |= self._steps(self._gather, starts, rate) | {"Policy/Learning Rate": rate}
        if self._signals.has_networks:
            starts = self._draw_due("reward_signal_steps_per_update", paced_steps)
            if starts is not None:
                figures |= self._signals.learn(self.replay.gather, starts)
        return figures

    def _draw_due(self, pace: str, steps: int) -> np.ndarray | None:
        """Draw a minibatch's first rows for each update that the setting `pace` has made due."""
        settings = self._settings
        due = int(steps / getattr(settings, pace)) - self._done[pace]
        if due <= 0 or len(self.replay) < settings.batch_size:
            return None
        width = settings.batch_size // self._model.sequence_length
        starts = self.replay.draw((due, width), self._random)
        if starts is None and len(self.replay) == settings.buffer_size:
            raise UserError(
                f"buffer_size ({settings.buffer_size}) is too small to hold a whole step of so "
                "many agents. Raise it to many times their number."
            )
        self._done[pace] += 0 if starts is None else due
        return starts

    def _warm_up_until(self, start: int) -> int:
        """Return the step at which updates begin. A resumed run first refills a lost buffer."""
        settings = self._settings
        if len(self.replay):
            return max(start, settings.buffer_init_steps)
        return start + max(settings.buffer_init_steps, min(start, settings.buffer_size) // 10)

    def _gather(self, starts: np.ndarray) -> dict[str, Any]:
        transitions = self.replay.gather(starts)
        noise = self._random.standard_normal(transitions.choices.continuous.shape, np.float32)
        return {"transitions": transitions, "noise": noise}


def _exploration(model: LearningModel, behavior: BehaviorSettings) -> Exploration | None:
    """Return the noise that a deterministic actor explores by, or None for any other actor."""
    settings = behavior.hyperparameters
    if not isinstance(settings, ExploringSettings):
        return None
    if model.spec.action_spec.discrete_branches:
        raise UserError(
            f"trainer_type {behavior.trainer_type} needs continuous actions only, but the "
            f"behaviour has {describe_spec(model.spec)}. Use sac or ppo for it."
        )
    theta = 1.0 if settings.exploration == "gaussian" else settings.noise_theta
    return Exploration(theta, settings.noise)
