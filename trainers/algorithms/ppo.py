"""Proximal policy optimisation (Schulman et al. 2017), with the meanings of ML-Agents' keys."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from brainforge.config.settings import PPOSettings
from brainforge.models.columns import Choices, Inputs
from brainforge.models.critics.values import Critic
from brainforge.models.distributions import ActionDistribution
from brainforge.models.target import Target
from brainforge.trainers.algorithms.base import Moment, Parts
from brainforge.trainers.algorithms.on_policy import Estimates, Rollouts, Scheduled
from brainforge.trainers.data.experience import Experience, take
from brainforge.trainers.metrics.tags import KL
from brainforge.trainers.optimization.losses import Figures, mean_over_steps, value_loss
from brainforge.trainers.optimization.optimizer import Optimizer, variables_of
from brainforge.trainers.runtime.gradient_steps import GradientSteps
from brainforge.trainers.runtime.slices import mean_over_slices, useful_slices

POLICY_LOSS, VALUE_LOSS = "Losses/Policy Loss", "Losses/Value Loss"


class Batch(NamedTuple):
    inputs: Inputs
    choices: Choices
    log_probs: Any  # [B, action parts]
    estimates: Estimates
    old_policy: ActionDistribution | None  # only for the KL penalty


def clipped_policy_loss(log_ratio: tf.Tensor, advantage: tf.Tensor, epsilon: Any) -> tf.Tensor:
    """-min(r A, clip(r, 1 ± epsilon) A) for each part of the action, averaged (eq. 7).

    Shapes: log_ratio [B, parts], advantage [B] -> [B].
    """
    advantage = tf.stop_gradient(advantage)[:, tf.newaxis]
    ratio = tf.exp(log_ratio)
    clipped = tf.clip_by_value(ratio, 1.0 - epsilon, 1.0 + epsilon)
    return -tf.reduce_mean(tf.minimum(ratio * advantage, clipped * advantage), axis=1)


def policy_objective(
    log_ratio: tf.Tensor,
    advantage: tf.Tensor,
    is_step: tf.Tensor,
    epsilon: Any,
    joint: bool = False,
) -> tuple[tf.Tensor, Figures]:
    """The mean clipped loss, and how far the policy has moved."""
    mean = partial(mean_over_steps, is_step=is_step)
    log_ratio *= is_step[:, tf.newaxis]  # Padding holds other rows, whose ratio could overflow.
    if joint:
        log_ratio = tf.reduce_sum(log_ratio, axis=1, keepdims=True)
    loss = mean(clipped_policy_loss(log_ratio, advantage, epsilon))
    change = tf.math.expm1(log_ratio)
    return loss, {
        POLICY_LOSS: loss,
        KL: mean(tf.reduce_sum(change - log_ratio, axis=1)),
        "Policy/Clip Fraction": mean(
            tf.reduce_mean(tf.cast(tf.abs(change) > epsilon, "float32"), 1)
        ),
    }


def as_reported(figures: Figures) -> Figures:
    """ML-Agents reports the size of each minibatch's policy loss."""
    return {tag: tf.abs(value) if tag == POLICY_LOSS else value for tag, value in figures.items()}


def clipped_value_loss(
    values: tf.Tensor, old_values: tf.Tensor, returns: tf.Tensor, epsilon: Any
) -> tf.Tensor:
    """The larger of the errors of V and of V kept within epsilon of its old self.

    Shapes: [B, signals] -> [B].
    """
    clipped = old_values + tf.clip_by_value(values - old_values, -epsilon, epsilon)
    is_worse = tf.abs(clipped - returns) > tf.abs(values - returns)
    return value_loss(tf.where(is_worse, clipped, values), returns)


def adapted_kl_coefficient(coefficient: float, kl: float, target: float) -> float:
    """Doubles or halves when the KL is 1.5 times off its target (section 4)."""
    factor = 2.0 if kl > 1.5 * target else 0.5 if kl < target / 1.5 else 1.0
    return float(np.clip(coefficient * factor, 1e-4, 1e4))


class PPO:
    exploration = replay = None

    def __init__(self, parts: Parts) -> None:
        model, behavior, self.actor, self.signals, _ = parts
        assert isinstance(behavior.hyperparameters, PPOSettings)
        self._settings = settings = behavior.hyperparameters
        self._length = model.sequence_length
        self._slices = useful_slices(model, settings.batch_size)
        self.block_steps = settings.buffer_size

        self.critic: Critic | None = None
        self._target: Target | None = None
        if settings.use_critic:
            is_shared = settings.shared_critic or model.has_one_stream
            self.critic = model.critic(self.signals.names, self.actor.body if is_shared else None)
        if settings.target_critic_tau:
            self._target = Target("target", self.critic)

        tasks = [(self.loss, [self.actor, self.critic])]
        if settings.trains_apart and not model.has_one_stream:
            tasks = [(self._actor_loss, [self.actor]), (self._critic_loss, [self.critic])]
        self._optimizers = [Optimizer("adam", nets, settings.max_grad_norm) for _, nets in tasks]
        steps = [
            partial(self._step, loss, optimizer)
            for (loss, _), optimizer in zip(tasks, self._optimizers, strict=True)
        ]
        self.rollouts = Rollouts(parts, *steps)
        self._values = self.rollouts.compile(self._values_for_advantages)
        self._policy = self.rollouts.compile(self._policy_as_columns)
        # Adam treats each weight alone, so two are saved as one, with the last one's step count.
        adam = {variable.path: variable for variable in variables_of(*self._optimizers)}
        self.variables = variables_of(self.actor, self.critic, self._target, self.rollouts)
        self.variables += adam.values()
        self._kl_factor = keras.Variable(1.0, trainable=False, name="kl_factor")  # its adaptation
        self.variables.append(self._kl_factor)

    @property
    def _kl_coefficient(self) -> Any:
        settings = self._settings
        return settings.kl_coefficient * (self._kl_factor if settings.adaptive_kl_target else 1.0)

    def update(self, experience: Experience, moment: Moment) -> Figures:
        settings, inputs, steps = self._settings, experience.inputs, experience.steps
        self._optimizers[0].continue_from(self._optimizers[-1])
        rewards, figures = self.rollouts.take_in(experience)
        estimates = self.rollouts.estimate(
            experience, rewards, self._values(inputs) if self.critic else None
        )
        old_policy = self._policy(inputs) if settings.kl_coefficient else None
        batch = Batch(inputs, experience.choices, experience.log_probs, estimates, old_policy)
        figures |= self.rollouts.learn(experience, partial(take, batch), estimates, moment)

        if old_policy:
            coefficient = float(self._kl_coefficient)
            kl = float(old_policy.kl(self._policy(inputs)).numpy()[steps].mean())
            figures |= {"Policy/KL": kl, "Policy/KL Coefficient": coefficient}
            if target := settings.adaptive_kl_target:
                self._kl_factor.assign(adapted_kl_coefficient(float(self._kl_factor), kl, target))
        return figures

    def _step(
        self, loss_of: Callable, optimizer: Optimizer, minibatch: tuple, now: Scheduled
    ) -> Figures:
        def differentiate(rows: tuple[Batch, tf.Tensor]) -> tuple[list[tf.Tensor], Figures]:
            with tf.GradientTape() as tape:
                loss, figures = loss_of(*rows, now)
            return optimizer.gradients(loss, tape), figures

        gradients, figures = mean_over_slices(differentiate, minibatch, self._slices)
        optimizer.apply(gradients, now.learning_rate)
        if self._target and VALUE_LOSS in figures:
            self._target.follow(self._settings.target_critic_tau)
        if self._settings.target_kl:
            figures[GradientSteps.STOP] = figures[KL] - self._settings.target_kl
        return as_reported(figures)

    def loss(self, batch: Batch, is_step: tf.Tensor, now: Scheduled) -> tuple[tf.Tensor, Figures]:
        features = self.actor.body.features(batch.inputs, self._length)
        loss, figures = self._actor_loss(batch, is_step, now, features)
        if not self.critic:
            return loss, figures
        shared = features if self.critic.body is self.actor.body else None
        critic_loss, critic_figures = self._critic_loss(batch, is_step, now, shared)
        return loss + critic_loss, figures | critic_figures

    def _actor_loss(
        self, batch: Batch, is_step: tf.Tensor, now: Scheduled, features: Any = None
    ) -> tuple[tf.Tensor, Figures]:
        settings, estimates = self._settings, batch.estimates
        mean = partial(mean_over_steps, is_step=is_step)
        if features is None:
            features = self.actor.body.features(batch.inputs, self._length)
        policy = self.actor.distribution(features, batch.inputs.allowed)
        loss, figures = policy_objective(
            policy.log_prob(batch.choices) - batch.log_probs,
            estimates.advantages,
            is_step,
            now.epsilon if settings.clip_ratio else np.inf,
            settings.joint_ratio,
        )
        loss -= now.beta * mean(policy.entropy())
        if batch.old_policy:
            loss += self._kl_coefficient * mean(batch.old_policy.kl(policy))
        return loss, figures

    def _critic_loss(
        self, batch: Batch, is_step: tf.Tensor, now: Scheduled, features: Any = None
    ) -> tuple[tf.Tensor, Figures]:
        assert self.critic
        settings, estimates = self._settings, batch.estimates
        if features is None:
            features = self.critic.body.features(batch.inputs, self._length)
        values = self.critic.values(features)
        if settings.clip_value_loss:
            errors = clipped_value_loss(values, estimates.values, estimates.returns, now.epsilon)
        else:
            errors = value_loss(values, estimates.returns)
        error = mean_over_steps(errors, is_step)
        return settings.value_loss_weight * error, {VALUE_LOSS: error}

    def _values_for_advantages(self, inputs: Inputs) -> tf.Tensor:
        assert self.critic
        with self._target.weights_in_place() if self._target else nullcontext():
            return self.critic.values(self.critic.body.features(inputs))

    def _policy_as_columns(self, inputs: Inputs) -> ActionDistribution:
        gaussian, branches = self.actor.distribution(
            self.actor.body.features(inputs), inputs.allowed
        )
        if gaussian:
            spread = tf.broadcast_to(gaussian.log_deviation, gaussian.mean.shape)
            gaussian = gaussian._replace(log_deviation=spread)
        return ActionDistribution(gaussian, branches)
