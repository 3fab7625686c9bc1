"""Proximal policy optimisation (Schulman et al. 2017), with the meanings of ML-Agents' keys."""

from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from brainforge.config.sections.hyperparameters import ActorLossSettings, PPOSettings
from brainforge.models.columns import Choices, Inputs
from brainforge.models.distributions import ActionDistribution
from brainforge.models.target import Target
from brainforge.trainers.algorithms.base import Moment, Parts
from brainforge.trainers.algorithms.on_policy import (
    Estimates,
    Rollouts,
    Scheduled,
    compile_for_blocks,
)
from brainforge.trainers.data.experience import Experience, take
from brainforge.trainers.metrics.tags import KL
from brainforge.trainers.optimization.losses import (
    POLICY_LOSS,
    STOP,
    VALUE_LOSS,
    Figures,
    Loss,
    mean_over_steps,
    value_loss,
)
from brainforge.trainers.optimization.optimizer import variables_of


class RolloutBatch(NamedTuple):
    """The columns that the losses of PPO and POCA read."""

    inputs: Inputs
    choices: Choices
    log_probs: Any  # [B, action parts], under the policy that played
    estimates: Estimates
    old_policy: ActionDistribution | None  # only for the KL penalty
    members: Any = None  # only for POCA's critic


class PPO:
    """Learns an actor and a critic from the latest steps, keeping each change of policy small."""

    exploration = replay = None  # It adds no noise, and keeps no old steps.

    def __init__(self, parts: Parts) -> None:
        model, settings = parts.model, parts.behavior.hyperparameters
        assert isinstance(settings, PPOSettings)
        self.actor, self.signals, self._settings = parts.actor, parts.signals, settings
        self.block_steps, self._length = settings.buffer_size, model.sequence_length

        is_shared = settings.shared_critic or model.has_one_stream
        body = self.actor.body if is_shared else None
        self.critic = model.critic(self.signals.names, body) if settings.use_critic else None
        self._target = Target("target", self.critic) if settings.target_critic_tau else None

        self.actor_loss = ActorLoss(parts)
        self.losses = [Loss(self.actor_loss, [self.actor])]
        if self.critic and is_shared:
            self.losses = [Loss(self.shared_loss, [self.actor, self.critic], self._move_target)]
        elif self.critic:
            self.losses.append(Loss(self.critic_loss, [self.critic], self._move_target))

        self.rollouts = Rollouts(parts, losses=self.losses)
        self.begin_warmup = self.rollouts.warmup.begin
        self._values = self.rollouts.compile(self._values_for_advantages)
        self.variables = variables_of(self.actor, self.critic, self._target, self.rollouts)
        self.variables.append(self.actor_loss.kl_factor)

    def update(self, experience: Experience, moment: Moment) -> Figures:
        rollouts = self.rollouts
        # 1. Advantages and returns come from the rewards and the critic's values, by GAE.
        rewards, figures = rollouts.take_in(experience)
        values = self._values(experience.inputs) if self.critic else None
        estimates = rollouts.estimate(experience, rewards, values)
        batch = self.actor_loss.batch_of(experience, estimates)

        # 2. Each epoch shuffles the steps, or their sequences, and cuts them into minibatches.
        minibatches = rollouts.shuffle(experience, epochs=self._settings.num_epoch)

        # 3. On each minibatch, Adam takes one step down the sum of the losses below.
        gather, adapt = partial(take, batch), partial(self.actor_loss.adapt_kl, batch, experience)
        return figures | rollouts.learn(experience, gather, estimates, moment, minibatches, adapt)

    def critic_loss(
        self, batch: RolloutBatch, is_step: tf.Tensor, now: Scheduled, features: Any = None
    ) -> tuple[tf.Tensor, Figures]:
        assert self.critic
        if features is None:
            features = self.critic.body.features(batch.inputs, self._length)
        values, estimates = self.critic.values(features), batch.estimates
        if self._settings.clip_value_loss:
            errors = clipped_value_loss(values, estimates.values, estimates.returns, now.epsilon)
        else:
            errors = value_loss(values, estimates.returns)
        error = mean_over_steps(errors, is_step)
        return self._settings.value_loss_weight * error, {VALUE_LOSS: error}

    def shared_loss(
        self, batch: RolloutBatch, is_step: tf.Tensor, now: Scheduled
    ) -> tuple[tf.Tensor, Figures]:
        """Return the sum of both losses, from one pass through the body that they share."""
        output = self.actor.forward(batch.inputs, self._length)
        actor_loss, figures = self.actor_loss(batch, is_step, now, output.distribution)
        critic_loss, critic_figures = self.critic_loss(batch, is_step, now, output.features)
        return actor_loss + critic_loss, figures | critic_figures

    def _values_for_advantages(self, inputs: Inputs) -> tf.Tensor:
        assert self.critic
        with self._target.weights_in_place() if self._target else nullcontext():
            return self.critic.values(self.critic.body.features(inputs))

    def _move_target(self) -> None:
        if self._target:
            self._target.follow(self._settings.target_critic_tau)


class ActorLoss:
    """The clipped policy loss, less an entropy bonus, plus a KL penalty. POCA uses it too.

    As in every loss, `is_step` is 0 in rows of padding, and `now` holds the scheduled settings.
    """

    def __init__(self, parts: Parts) -> None:
        assert isinstance(parts.behavior.hyperparameters, ActorLossSettings)
        self._settings = parts.behavior.hyperparameters
        self._actor, self._length = parts.actor, parts.model.sequence_length
        self._policy = compile_for_blocks(parts, self._policy_as_columns)
        self.kl_factor = keras.Variable(1.0, trainable=False, name="kl_factor")
        """How far `adaptive_kl_target` has scaled `kl_coefficient`."""

    def __call__(
        self, batch: RolloutBatch, is_step: tf.Tensor, now: Scheduled, policy: Any = None
    ) -> tuple[tf.Tensor, Figures]:
        settings, mean = self._settings, partial(mean_over_steps, is_step=is_step)
        policy = policy or self._actor.forward(batch.inputs, self._length).distribution
        log_ratio = policy.log_prob(batch.choices) - batch.log_probs
        epsilon = now.epsilon if settings.clip_ratio else np.inf
        loss, figures = policy_objective(
            log_ratio, batch.estimates.advantages, is_step, epsilon, settings.joint_ratio
        )
        loss -= now.beta * mean(policy.entropy())
        if batch.old_policy:
            loss += self._kl_coefficient * mean(batch.old_policy.kl(policy))
        if settings.target_kl:
            figures[STOP] = figures[KL] - settings.target_kl  # Above 0, this ends the update.
        return loss, figures

    def batch_of(self, experience: Experience, estimates: Estimates) -> RolloutBatch:
        """Return the whole block's columns. Call it before the update moves the policy."""
        return RolloutBatch(
            inputs=experience.inputs,
            choices=experience.choices,
            log_probs=experience.log_probs,
            estimates=estimates,
            old_policy=self._policy(experience.inputs) if self._settings.kl_coefficient else None,
        )

    def adapt_kl(self, batch: RolloutBatch, experience: Experience) -> Figures:
        """Measure how far the update moved the policy, and adapt the penalty for the next one."""
        if not batch.old_policy:
            return {}
        kl = float(batch.old_policy.kl(self._policy(batch.inputs)).numpy()[experience.steps].mean())
        figures = {"Policy/KL": kl, "Policy/KL Coefficient": float(self._kl_coefficient)}
        if target := self._settings.adaptive_kl_target:
            self.kl_factor.assign(adapted_kl_coefficient(float(self.kl_factor), kl, target))
        return figures

    @property
    def _kl_coefficient(self) -> Any:
        settings = self._settings
        return settings.kl_coefficient * (self.kl_factor if settings.adaptive_kl_target else 1.0)

    def _policy_as_columns(self, inputs: Inputs) -> ActionDistribution:
        gaussian, branches = self._actor.forward(inputs).distribution
        if gaussian:
            spread = tf.broadcast_to(gaussian.log_deviation, gaussian.mean.shape)
            gaussian = gaussian._replace(log_deviation=spread)
        return ActionDistribution(gaussian, branches)


def policy_objective(
    log_ratio: tf.Tensor, advantage: tf.Tensor, is_step: tf.Tensor, epsilon: Any, joint: bool
) -> tuple[tf.Tensor, Figures]:
    """Return the mean clipped loss, and figures for how far the policy has moved."""
    mean = partial(mean_over_steps, is_step=is_step)
    log_ratio *= is_step[:, tf.newaxis]  # Padding holds other rows, whose ratio could overflow.
    if joint:
        log_ratio = tf.reduce_sum(log_ratio, axis=1, keepdims=True)
    loss = mean(clipped_policy_loss(log_ratio, advantage, epsilon))
    change = tf.math.expm1(log_ratio)
    kl = mean(tf.reduce_sum(change - log_ratio, axis=1))
    clipped = mean(tf.reduce_mean(tf.cast(tf.abs(change) > epsilon, tf.float32), axis=1))
    return loss, {POLICY_LOSS: loss, KL: kl, "Policy/Clip Fraction": clipped}


def clipped_policy_loss(log_ratio: tf.Tensor, advantage: tf.Tensor, epsilon: Any) -> tf.Tensor:
    """Return -min(r A, clip(r, 1 ± epsilon) A), averaged over the parts of the action (eq. 7).

    Shapes: log_ratio [B, parts], advantage [B] -> [B].
    """
    advantage = tf.stop_gradient(advantage)[:, tf.newaxis]
    ratio = tf.exp(log_ratio)
    clipped = tf.clip_by_value(ratio, 1.0 - epsilon, 1.0 + epsilon)
    return -tf.reduce_mean(tf.minimum(ratio * advantage, clipped * advantage), axis=1)


def clipped_value_loss(
    values: tf.Tensor, old_values: tf.Tensor, returns: tf.Tensor, epsilon: Any
) -> tf.Tensor:
    """Return the larger of the errors of V and of V kept within epsilon of its old value.

    Shapes: [B, signals] -> [B].
    """
    clipped = old_values + tf.clip_by_value(values - old_values, -epsilon, epsilon)
    is_worse = tf.abs(clipped - returns) > tf.abs(values - returns)
    return value_loss(tf.where(is_worse, clipped, values), returns)


def adapted_kl_coefficient(coefficient: float, kl: float, target: float) -> float:
    """Double or halve the coefficient if the KL is 1.5 times off its target (section 4)."""
    factor = 2.0 if kl > 1.5 * target else 0.5 if kl < target / 1.5 else 1.0
    return float(np.clip(coefficient * factor, 1e-4, 1e4))
