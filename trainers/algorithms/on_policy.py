"""What on-policy algorithms make of a block: advantages, and minibatches of sequences."""

from collections.abc import Callable
from functools import partial, reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from brainforge.config.settings import OnPolicySettings
from brainforge.models.inputs import Normalizer
from brainforge.trainers.algorithms.advantages import (
    age_values,
    generalized_advantages,
    standardized,
)
from brainforge.trainers.algorithms.base import Moment, Parts
from brainforge.trainers.data.experience import (
    NO_ROW,
    Experience,
    Transitions,
    invert_links,
    sum_along_links,
)
from brainforge.trainers.data.sequences import (
    packed_sequences,
    restarts,
    shuffled_minibatches,
    step_links,
    with_restarts,
)
from brainforge.trainers.metrics.tags import EXPLAINED_VARIANCE
from brainforge.trainers.optimization.critic_warmup import CriticWarmup
from brainforge.trainers.optimization.losses import Figures
from brainforge.trainers.optimization.optimizer import variables_of
from brainforge.trainers.optimization.schedules import scheduled
from brainforge.trainers.runtime.gradient_steps import GradientSteps, Step
from brainforge.trainers.runtime.parallel import side_by_side
from brainforge.trainers.runtime.row_function import RowFunction

SMALLEST_REWARD_SCALE = 0.01  # or the first reward of a sparse task would be vast


class Estimates(NamedTuple):
    advantages: Any  # [B], standardised
    values: Any  # [B, signals]
    returns: Any  # [B, signals]


class Scheduled(NamedTuple):
    learning_rate: Any
    epsilon: Any
    beta: Any


class Rollouts:
    """The stages of an on-policy update around its gradient `steps`.

    Each is a `step((batch, is_step), scheduled)` for networks that no other one uses, the actor's
    first. They run side by side, and so do the reward signals.
    """

    def __init__(self, parts: Parts, *steps: Step) -> None:
        model, behavior, actor, signals, seed = parts
        assert isinstance(behavior.hyperparameters, OnPolicySettings)
        self._settings = settings = behavior.hyperparameters
        self._model, self._signals, self._time_horizon = model, signals, behavior.time_horizon
        self._random = np.random.default_rng(seed)
        minibatches = settings.num_epoch * settings.buffer_size // settings.batch_size
        self.handover = CriticWarmup(actor)
        self._steps = [
            GradientSteps(step, minibatches)
            for step in (self.handover.restrain(steps[0]), *steps[1:])
        ]
        self._reward_scale = None
        if settings.normalize_rewards:
            self._reward_scale = Normalizer(len(signals.names), "reward_scale")
        self.variables = variables_of(self._reward_scale, signals, self.handover)

    def compile(self, function: Callable[..., Any]) -> RowFunction:
        """For a pass over a whole block, in pieces that need no more memory than a minibatch."""
        longest = min(self._settings.batch_size, 256) if self._model.has_images else 1024
        return RowFunction(function, longest)

    def take_in(self, experience: Experience) -> tuple[np.ndarray, Figures]:
        """Updates the normalisers, and returns the rewards [rows, signals]."""
        self._model.senses.update(experience.inputs.observations, experience.steps)
        rewards, figures = self._signals.take_in(experience)
        if scale := self._reward_scale:
            earlier = invert_links(experience.next_row)
            scale.update(sum_along_links(rewards, self._signals.gammas, earlier)[experience.steps])
            rewards = rewards / np.maximum(scale.deviation.numpy(), SMALLEST_REWARD_SCALE)
        return rewards * self._signals.strengths, figures

    def estimate(
        self, experience: Experience, rewards: np.ndarray, values: np.ndarray | None
    ) -> Estimates:
        """Without `values`, the returns are plain discounted sums."""
        steps, gammas = experience.steps, self._signals.gammas
        goes_on = ~experience.terminal[experience.next_row, np.newaxis] | self._signals.endless
        lambd, horizon = self._settings.lambd, self._time_horizon
        if values is None:
            # An episode that is cut short is not dead: it is worth what the average state is.
            stops = np.maximum(1 - gammas * goes_on[steps].mean(axis=0, dtype="f4"), 1 / len(steps))
            values = np.broadcast_to(rewards[steps].mean(axis=0) / stops, rewards.shape)
            lambd, horizon = 1.0, len(rewards)
        seen, level = values, 0.0
        if self._settings.age_baseline:
            errors = rewards + gammas * goes_on * values[experience.next_row] - values
            by_age = age_values(errors, gammas * goes_on, experience.ages, steps)
            seen, level = values + by_age, by_age[steps].mean(axis=0)  # all a critic can learn
        next_values = seen[experience.next_row] * goes_on
        links = step_links(experience.next_row, horizon)
        advantages = generalized_advantages(
            rewards, seen, next_values, links, gammas, lambd, experience.importance[:, np.newaxis]
        )
        scaled = standardized(advantages, experience, self._settings.advantage_floor)
        return Estimates(scaled, values, advantages + values + level)

    def learn(
        self,
        experience: Experience,
        gather: Callable[[np.ndarray], Any],
        estimates: Estimates,
        moment: Moment,
    ) -> Figures:
        """Runs the epochs on the batches that `gather` gives for the block's rows."""
        settings, steps = self._settings, experience.steps
        length = self._model.sequence_length
        sequences = packed_sequences(
            experience, step_links(experience.next_row, self._time_horizon), length
        )
        rows = shuffled_minibatches(
            sequences, settings.batch_size, settings.num_epoch, self._random
        )
        now = Scheduled(*(scheduled(settings, key, moment.progress) for key in Scheduled._fields))

        def minibatches(rows: np.ndarray) -> tuple[Any, np.ndarray]:
            batch = with_restarts(gather(rows), restarts(rows, experience.next_row, length))
            return batch, (rows != NO_ROW).astype(np.float32)

        jobs = [partial(run, minibatches, rows, now) for run in self._steps]
        jobs.append(partial(self._signals.learn, partial(Transitions.of, experience), rows))
        figures = reduce(or_, side_by_side(jobs))
        self.handover.count_update()
        values, returns = estimates.values[steps], estimates.returns[steps]
        unexplained = (returns - values).var(axis=0) / (returns.var(axis=0) + 1e-10)
        return figures | {
            **dict(zip(self._signals.tags("Value Estimate"), values.mean(axis=0), strict=True)),
            EXPLAINED_VARIANCE: 1 - unexplained.mean(),
            "Policy/Learning Rate": now.learning_rate,
            "Policy/Epsilon": now.epsilon,
            "Policy/Beta": now.beta,
        }
