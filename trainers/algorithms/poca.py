"""MA-POCA (Cohen et al. 2021) is PPO for groups of agents that share a reward.

The advantage is the group's return less a baseline that knows what everyone else did, so that each
member gets the credit for its own action.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from brainforge.config.sections.hyperparameters import POCASettings
from brainforge.models.columns import Choices
from brainforge.models.critics.group_critic import Members
from brainforge.trainers.algorithms.advantages import standardized
from brainforge.trainers.algorithms.base import Moment, Parts
from brainforge.trainers.algorithms.on_policy import Rollouts, Scheduled
from brainforge.trainers.algorithms.ppo import ActorLoss, RolloutBatch
from brainforge.trainers.data.experience import NO_ROW, Experience, invert_links, take
from brainforge.trainers.data.groups import Groups
from brainforge.trainers.optimization.losses import (
    VALUE_LOSS,
    Figures,
    Loss,
    mean_over_steps,
    value_loss,
)
from brainforge.trainers.optimization.optimizer import variables_of

_ROWS_AT_ONCE = 1024


class POCA:
    """Learns PPO's actor, with a critic that attends to all members of the agent's group."""

    exploration = replay = None

    def __init__(self, parts: Parts) -> None:
        model, settings = parts.model, parts.behavior.hyperparameters
        assert isinstance(settings, POCASettings)
        self.actor, self.signals, self._floor = parts.actor, parts.signals, settings.advantage_floor
        self.block_steps, self._length = settings.buffer_size, model.sequence_length

        self.critic, self.actor_loss = model.group_critic(self.signals.names), ActorLoss(parts)
        self.losses = [Loss(self.actor_loss, [self.actor]), Loss(self.critic_loss, [self.critic])]
        self.rollouts = Rollouts(parts, losses=self.losses)
        self.begin_warmup = self.rollouts.warmup.begin
        self.variables = variables_of(self.actor, self.critic, self.rollouts)
        if settings.adaptive_kl_target:
            self.variables.append(self.actor_loss.kl_factor)

        self._estimate = self.rollouts.compile(lambda members: self.estimates(members, 1))
        self._places = 1  # It only grows, since each new width compiles anew.
        self._memories: tuple[np.ndarray, ...] = ()  # the critic's, before each row of the block

    def update(self, experience: Experience, moment: Moment) -> Figures:
        groups, steps = Groups(experience), experience.steps
        rows = groups.members(self._places)
        self._places = rows.shape[1]
        # A member that leaves early still shares in what the rest go on to earn.
        experience = experience._replace(rewards=groups.rewards(), terminal=(rows == NO_ROW).all(1))
        # Once a whole group has ended, only endless signals have a value: that of the last view.
        rows[experience.terminal, 0] = np.flatnonzero(experience.terminal)
        rewards, figures = self.rollouts.take_in(experience)

        values, baselines = self._estimate_block(experience, rows)
        estimates = self.rollouts.estimate(experience, rewards, values)
        own_credit = experience.importance[:, np.newaxis] * (values - baselines)
        advantages = standardized(estimates.returns - values + own_credit, experience, self._floor)
        estimates = estimates._replace(advantages=advantages)
        batch = self.actor_loss.batch_of(experience, estimates)

        def gather(chosen: np.ndarray) -> RolloutBatch:
            return take(batch, chosen)._replace(members=self._members(experience, rows, chosen))

        adapt = partial(self.actor_loss.adapt_kl, batch, experience)
        figures |= self.rollouts.learn(experience, gather, estimates, moment, measure=adapt)
        tags = self.signals.tags("Baseline Estimate")
        return figures | dict(zip(tags, baselines[steps].mean(axis=0), strict=True))

    def critic_loss(
        self, batch: RolloutBatch, is_step: tf.Tensor, now: Scheduled
    ) -> tuple[tf.Tensor, Figures]:
        """Fit the value and the baseline to the λ-return (eq. 5 and 8), with ML-Agents' weights."""
        values, baselines, _ = self.estimates(batch.members, self._length, batch.inputs.restarts)
        value_error = mean_over_steps(value_loss(values, batch.estimates.returns), is_step)
        baseline_error = mean_over_steps(value_loss(baselines, batch.estimates.returns), is_step)
        errors = {VALUE_LOSS: value_error, "Losses/Baseline Loss": baseline_error}
        return 0.5 * (value_error + 0.5 * baseline_error), errors

    def estimates(
        self, members: Members, length: int, restarts: Any = ()
    ) -> tuple[tf.Tensor, tf.Tensor, tuple]:
        rows, places = members.present.shape
        flat = (tf.reshape(part, [rows * places, part.shape[2]]) for part in members.choices)
        actions = tf.reshape(self.actor.describe(Choices(*flat)), [rows, places, -1])
        return self.critic.estimates(members, actions, length, restarts)

    def _members(self, block: Experience, rows: np.ndarray, chosen: np.ndarray) -> Members:
        return Members(
            observations=take(block.inputs.observations, rows[chosen]),
            choices=take(block.choices, rows[chosen]),
            present=(rows[chosen] != NO_ROW).astype(np.float32),
            memories=take(self._memories, chosen),
        )

    def _estimate_block(self, block: Experience, rows: np.ndarray) -> np.ndarray:
        """Return the values and the baselines, [2, rows, signals].

        The critic's memory depends on team-mates, so it cannot be kept while acting. It is
        brought along each episode here, from where the previous block left it.
        """
        if self.critic.lstm:
            earlier = self._memories
            self._memories = tuple(np.zeros((2, len(rows), self.critic.lstm.size), np.float32))
            for memory, left in zip(self._memories, earlier, strict=False):
                memory[: len(block.carried_from)] = left[block.carried_from]

        estimates = np.zeros((2, len(rows), len(self.signals.names)), np.float32)
        for chosen in self._in_order(block):
            values, baselines, memories = self._estimate(self._members(block, rows, chosen))
            estimates[:, chosen] = values, baselines
            onward = block.next_row[chosen]
            for memory, after in zip(self._memories, memories, strict=True):
                memory[onward[onward != NO_ROW]] = after[onward != NO_ROW]
        return estimates

    def _in_order(self, block: Experience) -> Iterator[np.ndarray]:
        """Yield all rows in batches. With memory, a row comes after the one before it."""
        if not self.critic.lstm:
            rows = np.arange(len(block.next_row))
            yield from np.array_split(rows, -(-len(rows) // _ROWS_AT_ONCE))  # in equal pieces
            return
        rows = np.flatnonzero(invert_links(block.next_row) == NO_ROW)
        while len(rows):
            yield rows
            rows = block.next_row[rows]
            rows = rows[rows != NO_ROW]
