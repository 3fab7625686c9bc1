"""The stages that on-policy algorithms share: rewards, advantages and epochs of minibatches."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from brainforge.config.sections.hyperparameters import OnPolicySettings
from brainforge.models.inputs import Normalizer
from brainforge.trainers.algorithms.advantages import (
    age_values,
    generalized_advantages,
    standardized,
)
from brainforge.trainers.algorithms.base import Moment, Parts
from brainforge.trainers.algorithms.lag import log_probs_of
from brainforge.trainers.data import sequences
from brainforge.trainers.data.experience import NO_ROW, EpisodeSums, Experience, Transitions
from brainforge.trainers.metrics.tags import EXPLAINED_VARIANCE
from brainforge.trainers.optimization.critic_warmup import CriticWarmup
from brainforge.trainers.optimization.losses import Figures, Loss, Objective
from brainforge.trainers.optimization.optimizer import scheduled, variables_of
from brainforge.trainers.runtime.gradient_steps import IndependentSteps, Step
from brainforge.trainers.runtime.row_function import RowFunction

SMALLEST_REWARD_SCALE = 0.01  # Without it, the first reward of a sparse task would be huge.


class Estimates(NamedTuple):
    """The targets of an update, for each row."""

    advantages: Any  # [B], standardised
    values: Any  # [B, signals]
    returns: Any  # [B, signals]


class Scheduled(NamedTuple):
    """The present values of the hyperparameters that follow a schedule."""

    learning_rate: Any
    epsilon: Any
    beta: Any


def compile_for_blocks(parts: Parts, function: Callable[..., Any]) -> RowFunction:
    """Compile a pass over a whole block, in pieces that need no more memory than a minibatch."""
    batch_size = parts.behavior.hyperparameters.batch_size
    return RowFunction(function, min(batch_size, 256) if parts.model.has_images else 1024)


class Rollouts:
    """Runs the stages of an on-policy update: `take_in`, `estimate` and `learn`.

    Give it either the `losses` to minimise, or functions `step((batch, is_step), scheduled)` that
    each train networks which no other one uses. In both cases the actor's comes first.
    """

    def __init__(self, parts: Parts, *steps: Step, losses: Sequence[Loss] = ()) -> None:
        model, signals, settings = parts.model, parts.signals, parts.behavior.hyperparameters
        assert isinstance(settings, OnPolicySettings)
        self._model, self._signals, self._settings = model, signals, settings
        self._time_horizon = parts.behavior.time_horizon
        self._random = np.random.default_rng(parts.seed)
        self.compile = partial(compile_for_blocks, parts)
        self.warmup = CriticWarmup(parts.actor)
        self._objective = Objective(losses, model, settings) if losses else None
        first, *others = self._objective.steps if self._objective else steps
        minibatches = settings.num_epoch * settings.buffer_size // settings.batch_size
        self._steps = IndependentSteps([self.warmup.scale(first), *others], minibatches)
        self._log_probs = self.compile(partial(log_probs_of, parts.actor))
        self._is_first_block = False
        self._reward_scale, self._discounted_sums = None, EpisodeSums(signals.gammas)
        if settings.normalize_rewards:
            self._reward_scale = Normalizer(len(signals.names), "reward_scale")
        self.variables = variables_of(self._reward_scale, signals, self.warmup, self._objective)

    def take_in(self, experience: Experience) -> tuple[np.ndarray, Figures]:
        """Return the rewards [rows, signals]."""
        # A new scale of the inputs changes the policy, so `learn` updates the normalisers last.
        # But the first block would be learned unscaled, so it counts as played with its own scale.
        self._is_first_block = self._model.senses.is_blank
        if self._is_first_block:
            self._model.senses.update(experience.inputs.observations, experience.steps)
            experience.log_probs[:] = self._log_probs(experience.inputs, experience.choices)
        rewards, figures = self._signals.take_in(experience)
        if scale := self._reward_scale:
            scale.update(self._discounted_sums(experience, rewards)[experience.steps])
            rewards = rewards / np.maximum(scale.deviation.numpy(), SMALLEST_REWARD_SCALE)
        return rewards * self._signals.strengths, figures

    def estimate(
        self, experience: Experience, rewards: np.ndarray, values: np.ndarray | None
    ) -> Estimates:
        """Estimate advantages and returns by GAE, or by plain discounted sums without `values`."""
        steps, gammas = experience.steps, self._signals.gammas
        goes_on = ~experience.terminal[experience.next_row, np.newaxis] | self._signals.endless
        lambd, horizon = self._settings.lambd, self._time_horizon
        if values is None:
            # An episode that is cut short has not ended, so it gets the value of the average state.
            stops = np.maximum(1 - gammas * goes_on[steps].mean(axis=0, dtype="f4"), 1 / len(steps))
            values = np.broadcast_to(rewards[steps].mean(axis=0) / stops, rewards.shape)
            lambd, horizon = 1.0, len(rewards)
        baselines, offset = values, 0.0
        if self._settings.age_baseline:
            errors = rewards + gammas * goes_on * values[experience.next_row] - values
            by_age = age_values(errors, gammas * goes_on, experience.ages, steps)
            # The critic cannot see the age, so it learns only the mean of this correction.
            baselines, offset = values + by_age, by_age[steps].mean(axis=0)
        next_values = baselines[experience.next_row] * goes_on
        links = sequences.step_links(experience.next_row, horizon)
        advantages = generalized_advantages(
            rewards, baselines, next_values, links, gammas, lambd, experience.importance[:, None]
        )
        scaled = standardized(advantages, experience, self._settings.advantage_floor)
        return Estimates(advantages=scaled, values=values, returns=advantages + values + offset)

    def shuffle(self, experience: Experience, epochs: int) -> np.ndarray:
        """Return the rows [minibatches, batch size] for this number of passes over the block."""
        links = sequences.step_links(experience.next_row, self._time_horizon)
        rows = sequences.packed_sequences(experience, links, self._model.sequence_length)
        return sequences.shuffled_minibatches(rows, self._settings.batch_size, epochs, self._random)

    def learn(
        self,
        experience: Experience,
        gather: Callable[[np.ndarray], Any],
        estimates: Estimates,
        moment: Moment,
        minibatches: np.ndarray | None = None,
        measure: Callable[[], Figures] = dict,
    ) -> Figures:
        """Take a gradient step on `gather(rows)` for each minibatch, and train the signals.

        The `minibatches` are by default those of `num_epoch` shuffled epochs. `measure` adds
        figures about the new weights, before the normalisers change them further.
        """
        settings, steps, length = self._settings, experience.steps, self._model.sequence_length
        if minibatches is None:
            minibatches = self.shuffle(experience, settings.num_epoch)
        now = Scheduled(**{k: scheduled(settings, k, moment.progress) for k in Scheduled._fields})

        def gather_sequences(rows: np.ndarray) -> tuple[Any, np.ndarray]:
            flags = sequences.restarts(rows, experience.next_row, length)
            return sequences.with_restarts(gather(rows), flags), (rows != NO_ROW).astype(np.float32)

        if self._objective:
            self._objective.begin_update()
        signals = partial(self._signals.learn, partial(Transitions.of, experience), minibatches)
        figures = self._steps(gather_sequences, minibatches, now, also=signals)
        figures |= measure()
        self.warmup.count_update()
        if not self._is_first_block:
            self._model.senses.update(experience.inputs.observations, steps)
        values, returns = estimates.values[steps], estimates.returns[steps]
        unexplained = (returns - values).var(axis=0) / (returns.var(axis=0) + 1e-10)
        return figures | {
            **dict(zip(self._signals.tags("Value Estimate"), values.mean(axis=0), strict=True)),
            EXPLAINED_VARIANCE: 1 - unexplained.mean(),
            "Policy/Learning Rate": now.learning_rate,
            "Policy/Epsilon": now.epsilon,
            "Policy/Beta": now.beta,
        }
