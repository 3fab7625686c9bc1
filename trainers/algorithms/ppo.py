"""Proximal policy optimisation (Schulman et al. 2017), with the meanings of ML-Agents' keys."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from brainforge.config.settings import BehaviorSettings, PPOSettings
from brainforge.models.distributions import Choices
from brainforge.models.inputs import Inputs
from brainforge.models.learning_model import LearningModel
from brainforge.trainers.algorithms.optimizer import Optimizer
from brainforge.trainers.algorithms.rollouts import (
    generalized_advantages,
    shuffled_minibatches,
    trajectory_links,
)
from brainforge.trainers.algorithms.schedules import learning_rate, scheduled
from brainforge.trainers.compiled import GradientSteps, RowFunction
from brainforge.trainers.experience import NO_ROW, Experience, take

FINAL_BETA, FINAL_EPSILON = 1e-5, 0.1
VALUE_LOSS_WEIGHT = 0.5


class Targets(NamedTuple):
    inputs: Inputs
    choices: Choices
    log_probs: Any  # [B, action parts]
    advantages: Any  # [B]
    returns: Any  # [B, signals]


class Scheduled(NamedTuple):
    learning_rate: Any
    epsilon: Any
    beta: Any


def clipped_policy_loss(log_ratio: tf.Tensor, advantage: tf.Tensor, epsilon: Any) -> tf.Tensor:
    """-min(r A, clip(r, 1 ± epsilon) A) for each part of the action, averaged (eq. 7).

    Shapes: log_ratio [B, parts], advantage [B] -> [B].
    """
    advantage = tf.stop_gradient(advantage)[:, tf.newaxis]
    ratio = tf.exp(log_ratio)
    clipped = tf.clip_by_value(ratio, 1.0 - epsilon, 1.0 + epsilon)
    return -tf.reduce_mean(tf.minimum(ratio * advantage, clipped * advantage), axis=1)


def value_loss(values: tf.Tensor, returns: tf.Tensor) -> tf.Tensor:
    """(V - R)², averaged over the reward signals. Shapes: [B, signals] -> [B]."""
    return tf.reduce_mean(tf.square(values - tf.stop_gradient(returns)), axis=1)


class PPO:
    def __init__(self, model: LearningModel, behavior: BehaviorSettings, seed: int) -> None:
        assert isinstance(behavior.hyperparameters, PPOSettings)
        self._settings = settings = behavior.hyperparameters
        self._behavior, self._senses = behavior, model.senses
        self._length = model.settings.memory.sequence_length if model.settings.memory else 1
        self._random = np.random.default_rng(seed)
        self.block_steps = settings.buffer_size

        self.actor = model.actor()
        shared_body = self.actor.body if settings.shared_critic else None
        self.critic = model.critic(list(behavior.reward_signals), shared_body)
        self._optimizer = Optimizer("adam", [self.actor, self.critic])
        self.variables = [*self.actor.variables, *self.critic.variables, *self._optimizer.variables]

        self._values = RowFunction(
            lambda inputs: self.critic.values(self.critic.body.features(inputs)[0]),
            longest=min(settings.batch_size, 256) if model.has_images else 1024,
        )
        minibatches = settings.num_epoch * settings.buffer_size // settings.batch_size
        self._learn = GradientSteps(self._step, minibatches, looped=not model.has_images)

    def update(self, experience: Experience, step: int) -> dict[str, float]:
        settings, steps = self._settings, experience.steps
        self._senses.update(experience.inputs.observations, steps)
        links = trajectory_links(experience, self._behavior.time_horizon)
        values = self._values(experience.inputs)
        targets = self._targets(experience, values, links)
        rows = shuffled_minibatches(
            steps, links, self._length, settings.batch_size, settings.num_epoch, self._random
        )

        def gather(rows: np.ndarray) -> tuple[Targets, np.ndarray]:
            return take(targets, rows), (rows != NO_ROW).astype(np.float32)

        progress = step / self._behavior.max_steps
        now = Scheduled(
            learning_rate(settings, progress),
            scheduled(settings.epsilon, FINAL_EPSILON, settings.epsilon_schedule, progress),
            scheduled(settings.beta, FINAL_BETA, settings.beta_schedule, progress),
        )
        estimates = zip(self._behavior.reward_signals, values[steps].mean(axis=0), strict=True)
        return {
            **self._learn(gather, rows, now),
            **{f"Policy/{name.capitalize()} Value Estimate": mean for name, mean in estimates},
            "Policy/Learning Rate": now.learning_rate,
            "Policy/Epsilon": now.epsilon,
            "Policy/Beta": now.beta,
        }

    def _targets(self, experience: Experience, values: np.ndarray, links: np.ndarray) -> Targets:
        signals = self._behavior.reward_signals.values()
        rewards = experience.rewards[:, np.newaxis] * np.array([s.strength for s in signals], "f4")
        next_values = np.where(experience.terminal[:, np.newaxis], 0, values)[experience.next_row]
        gamma = np.array([signal.gamma for signal in signals], "f4")
        by_signal = generalized_advantages(
            rewards, values, next_values, links, gamma, self._settings.lambd
        )
        advantages = by_signal.mean(axis=1)
        counted = advantages[experience.steps]
        advantages = (advantages - counted.mean()) / (counted.std() + 1e-10)
        return Targets(*experience[:3], advantages, by_signal + values)

    def _step(self, minibatch: tuple[Targets, tf.Tensor], now: Scheduled) -> dict[str, tf.Tensor]:
        with tf.GradientTape() as tape:
            loss, figures = self.loss(*minibatch, now)
        self._optimizer.minimize(loss, tape, now.learning_rate)
        return figures

    def loss(
        self, batch: Targets, is_step: tf.Tensor, now: Scheduled
    ) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
        def mean(per_row: tf.Tensor) -> tf.Tensor:
            return tf.reduce_sum(per_row * is_step) / tf.reduce_sum(is_step)

        features, _ = self.actor.body.features(batch.inputs, self._length)
        distribution = self.actor.distribution(features, batch.inputs.allowed)
        if self.critic.body is not self.actor.body:
            features, _ = self.critic.body.features(batch.inputs, self._length)

        # Padding holds another row's numbers, whose ratio could overflow.
        log_ratio = (distribution.log_prob(batch.choices) - batch.log_probs) * is_step[
            :, tf.newaxis
        ]
        policy = mean(clipped_policy_loss(log_ratio, batch.advantages, now.epsilon))
        value = mean(value_loss(self.critic.values(features), batch.returns))
        loss = policy + VALUE_LOSS_WEIGHT * value - now.beta * mean(distribution.entropy())
        return loss, {"Losses/Policy Loss": tf.abs(policy), "Losses/Value Loss": value}
