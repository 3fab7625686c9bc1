"""Soft actor-critic (Haarnoja et al. 2018), in ML-Agents' form: two Q, a V and a target V."""

import math

import keras
import tensorflow as tf

from brainforge.config.sections.hyperparameters import SACSettings
from brainforge.models.distributions import ActionDistribution, Gaussian
from brainforge.models.networks import split_branches
from brainforge.models.target import Target
from brainforge.trainers.algorithms.base import Parts
from brainforge.trainers.algorithms.off_policy import ReplayBatch, ReplayUpdates
from brainforge.trainers.optimization.losses import POLICY_LOSS, VALUE_LOSS, Figures, value_loss
from brainforge.trainers.optimization.optimizer import Optimizer, variables_of

DISCRETE_TARGET_SHARE = 0.2  # of the most entropy that a branch can have


def squashed_log_prob(gaussian: Gaussian, sample: tf.Tensor) -> tf.Tensor:
    """Return the log density of tanh(sample) (appendix C). Shapes: [B, n] -> [B, 1]."""
    log_slope = 2.0 * (math.log(2.0) - sample - tf.nn.softplus(-2.0 * sample))  # ln(1 - tanh²)
    return tf.reduce_sum(gaussian.log_prob(sample) - log_slope, axis=1, keepdims=True)


def expected_q(q: tf.Tensor, weights: list[tf.Tensor]) -> tf.Tensor:
    """Return each branch's Q under its weights (probabilities or one-hot), averaged over branches.

    Shapes: q [B, signals, choices], weights [B, size] for each branch -> [B, signals].
    """
    if not weights:
        return q[:, :, 0]
    return tf.reduce_sum(q * tf.concat(weights, axis=1)[:, tf.newaxis], axis=2) / len(weights)


def soft_value(q: tf.Tensor, entropies: tf.Tensor, coefficients: tf.Tensor) -> tf.Tensor:
    """Return Q + Σ alpha H, which is the target of V and what the policy maximises (eq. 3 and 12).

    Shapes: q [B, signals], entropies [B, parts], coefficients [parts] -> [B, signals].
    """
    return q + tf.reduce_sum(tf.stop_gradient(coefficients) * entropies, axis=1, keepdims=True)


def coefficient_loss(
    log_coefficients: tf.Tensor, entropies: tf.Tensor, targets: tf.Tensor
) -> tf.Tensor:
    """Return Σ ln alpha (H - target), which lowers alpha while there is entropy to spare.

    Shapes: log_coefficients [parts], entropies and targets [B, parts] -> [B].
    """
    return tf.reduce_sum(log_coefficients * tf.stop_gradient(entropies - targets), axis=1)


class EntropyCoefficients(keras.Layer):
    """Holds one entropy coefficient for all continuous actions, then one for each branch."""

    def __init__(self, parts: int, start: float) -> None:
        super().__init__(name="entropy")
        initializer = keras.initializers.Constant(math.log(start))
        self.logs = self.add_weight((parts,), initializer, name="log_coefficients")


class SAC:
    """Learns a stochastic actor that maximises reward plus entropy, from replay."""

    exploration = None

    def __init__(self, parts: Parts) -> None:
        model, settings = parts.model, parts.behavior.hyperparameters
        assert isinstance(settings, SACSettings)
        self.actor, self.signals, self._settings = parts.actor, parts.signals, settings
        continuous, branches = model.spec.action_spec
        count = bool(continuous) + len(branches)

        self.twins = [model.action_critic(name, self.signals.names) for name in ("q1", "q2")]
        self.critic = model.critic(self.signals.names)
        self.target = Target("target", self.critic)
        self.coefficients = EntropyCoefficients(count, settings.init_entcoef)
        self._optimizers = [
            Optimizer("policy_adam", [self.actor, self.coefficients], settings.max_grad_norm),
            Optimizer("value_adam", [*self.twins, self.critic], settings.max_grad_norm),
        ]
        networks = [self.actor, *self.twins, self.critic, self.target, self.coefficients]
        self.variables = variables_of(*networks, *self._optimizers, self.signals)
        updates = ReplayUpdates(parts, self._step)
        self.replay, self.block_steps = updates.replay, updates.block_steps
        self.update = updates.run

    def _step(self, batch: ReplayBatch, learning_rate: tf.Tensor) -> Figures:
        with tf.GradientTape(persistent=True) as tape:
            *losses, figures = self.losses(batch)
        for optimizer, loss in zip(self._optimizers, losses, strict=True):
            optimizer.minimize(loss, tape, learning_rate)
        self.target.follow(self._settings.tau)
        return figures

    def losses(self, batch: ReplayBatch) -> tuple[tf.Tensor, tf.Tensor, Figures]:
        """Return the loss of the actor and the coefficients, and the loss of the three critics."""
        actor, taken = self.actor, batch.transitions.choices
        policy = actor.forward(batch.inputs, batch.length).distribution
        twins = [(twin, batch.features(twin.body)) for twin in self.twins]

        # Q learns what followed the actions that were taken.
        with self.target.weights_in_place():
            backup = batch.backup(self.critic.values(batch.next_features(self.critic.body)))
        one_hots = [b.one_hot(taken.discrete[:, i : i + 1]) for i, b in enumerate(policy.branches)]
        sent = actor.for_game(taken.continuous)
        qs = [expected_q(twin.values(features, sent), one_hots) for twin, features in twins]
        q1_loss, q2_loss = (0.5 * batch.mean(value_loss(q, backup)) for q in qs)
        # V learns, and the actor raises, the soft value of what the actor would do now.
        sample = policy.gaussian.sample(batch.noise) if policy.gaussian else batch.noise
        probabilities = [tf.exp(branch.log_probs) for branch in policy.branches]
        action = actor.for_game(sample)
        q1, q2 = (expected_q(q.values(features, action), probabilities) for q, features in twins)
        entropies, targets = self._entropies(policy, sample, batch.inputs.allowed)
        logs = self.coefficients.logs
        soft = soft_value(tf.minimum(q1, q2), entropies, tf.exp(logs))
        values = self.critic.values(batch.features(self.critic.body))
        v_loss = 0.5 * batch.mean(value_loss(values, soft))
        policy_loss = -batch.mean(tf.reduce_mean(soft, axis=1))
        entropy_loss = batch.mean(coefficient_loss(logs, entropies, targets))

        figures = batch.value_figures(values) | {
            POLICY_LOSS: policy_loss,
            VALUE_LOSS: v_loss,
            "Losses/Q1 Loss": q1_loss,
            "Losses/Q2 Loss": q2_loss,
        }
        if policy.gaussian:
            figures["Policy/Continuous Entropy Coeff"] = tf.exp(logs[0])
        if branches := len(policy.branches):
            figures["Policy/Discrete Entropy Coeff"] = tf.reduce_mean(tf.exp(logs[-branches:]))
        return policy_loss + entropy_loss, q1_loss + q2_loss + v_loss, figures

    def _entropies(
        self, policy: ActionDistribution, sample: tf.Tensor, allowed: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the entropy of each part of the action, and its target, both [B, parts]."""
        entropies, targets = [], []
        if policy.gaussian:
            entropies.append(-squashed_log_prob(policy.gaussian, sample))
            targets.append(tf.fill(entropies[0].shape, -float(sample.shape[1])))
        masks = split_branches(tf.cast(allowed, tf.float32), self.actor.branch_sizes)
        for branch, mask in zip(policy.branches, masks, strict=True):
            # Counting forbidden choices could set a target that no coefficient reaches.
            choices = tf.maximum(tf.reduce_sum(mask, axis=1, keepdims=True), 1.0)
            entropies.append(branch.entropy())
            targets.append(DISCRETE_TARGET_SHARE * tf.math.log(choices))
        return tf.concat(entropies, axis=1), tf.concat(targets, axis=1)
