"""MA-POCA (Cohen et al. 2021): PPO whose advantage is the group's return less a baseline that
knows what everyone else did, so that each member gets the credit for its own action."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from brainforge.config.settings import POCASettings
from brainforge.models.columns import Choices, Inputs
from brainforge.models.critics.group_critic import Members
from brainforge.trainers.algorithms.advantages import standardized
from brainforge.trainers.algorithms.base import Moment, Parts
from brainforge.trainers.algorithms.on_policy import Estimates, Rollouts, Scheduled
from brainforge.trainers.algorithms.ppo import as_reported, policy_objective
from brainforge.trainers.data.experience import NO_ROW, Experience, invert_links, take
from brainforge.trainers.data.groups import Groups
from brainforge.trainers.optimization.losses import Figures, mean_over_steps, value_loss
from brainforge.trainers.optimization.optimizer import Optimizer, variables_of

_ROWS_AT_ONCE = 1024


class Batch(NamedTuple):
    inputs: Inputs
    choices: Choices
    log_probs: Any
    estimates: Estimates
    members: Members


def critic_loss(value_error: tf.Tensor, baseline_error: tf.Tensor) -> tf.Tensor:
    """Both learn the λ-return (eq. 5 and 8), with ML-Agents' weights."""
    return 0.5 * (value_error + 0.5 * baseline_error)


class POCA:
    exploration = replay = None

    def __init__(self, parts: Parts) -> None:
        model, behavior, self.actor, self.signals, _ = parts
        assert isinstance(behavior.hyperparameters, POCASettings)
        settings, self._length = behavior.hyperparameters, model.sequence_length
        self.block_steps, self._floor = settings.buffer_size, settings.advantage_floor

        self.critic = model.group_critic(self.signals.names)
        self._optimizer = Optimizer("adam", [self.actor, self.critic], settings.max_grad_norm)
        self.rollouts = Rollouts(parts, self._step)
        self.variables = variables_of(self.actor, self.critic, self._optimizer, self.rollouts)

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

        def gather(chosen: np.ndarray) -> Batch:
            own = take((*experience[:3], estimates), chosen)
            return Batch(*own, self._members(experience, rows, chosen))

        figures |= self.rollouts.learn(experience, gather, estimates, moment)
        tags = self.signals.tags("Baseline Estimate")
        return figures | dict(zip(tags, baselines[steps].mean(axis=0), strict=True))

    def _step(self, minibatch: tuple[Batch, tf.Tensor], now: Scheduled) -> Figures:
        with tf.GradientTape() as tape:
            loss, figures = self.loss(*minibatch, now)
        self._optimizer.minimize(loss, tape, now.learning_rate)
        return as_reported(figures)

    def loss(self, batch: Batch, is_step: tf.Tensor, now: Scheduled) -> tuple[tf.Tensor, Figures]:
        mean = partial(mean_over_steps, is_step=is_step)
        features = self.actor.body.features(batch.inputs, self._length)
        policy = self.actor.distribution(features, batch.inputs.allowed)
        log_ratio = policy.log_prob(batch.choices) - batch.log_probs
        loss, figures = policy_objective(
            log_ratio, batch.estimates.advantages, is_step, now.epsilon
        )

        values, baselines, _ = self.estimates(batch.members, self._length, batch.inputs.restarts)
        value_error = mean(value_loss(values, batch.estimates.returns))
        baseline_error = mean(value_loss(baselines, batch.estimates.returns))
        loss += critic_loss(value_error, baseline_error) - now.beta * mean(policy.entropy())
        errors = {"Losses/Value Loss": value_error, "Losses/Baseline Loss": baseline_error}
        return loss, figures | errors

    def estimates(
        self, members: Members, length: int, restarts: Any = ()
    ) -> tuple[tf.Tensor, tf.Tensor, tuple]:
        rows, places = members.present.shape
        flat = (tf.reshape(part, [rows * places, part.shape[2]]) for part in members.choices)
        actions = tf.reshape(self.actor.describe(Choices(*flat)), [rows, places, -1])
        return self.critic.estimates(members, actions, length, restarts)

    def _members(self, block: Experience, rows: np.ndarray, chosen: np.ndarray) -> Members:
        return Members(
            *take((block.inputs.observations, block.choices), rows[chosen]),
            (rows[chosen] != NO_ROW).astype(np.float32),
            take(self._memories, chosen),
        )

    def _estimate_block(self, block: Experience, rows: np.ndarray) -> np.ndarray:
        """The values and the baselines, [2, rows, signals].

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
        """All rows, in batches. With memory, each comes after the row before it."""
        if not self.critic.lstm:
            rows = np.arange(len(block.next_row))
            yield from np.array_split(rows, -(-len(rows) // _ROWS_AT_ONCE))  # no odd remainder
            return
        rows = np.flatnonzero(invert_links(block.next_row) == NO_ROW)
        while len(rows):
            yield rows
            rows = block.next_row[rows]
            rows = rows[rows != NO_ROW]
