"""Normalised advantage functions (Gu et al. 2016) learn a Q whose best action is known."""

import tensorflow as tf

from brainforge.config.sections.hyperparameters import ExploringSettings
from brainforge.models.target import Target
from brainforge.trainers.algorithms.base import Parts
from brainforge.trainers.algorithms.off_policy import ReplayBatch, ReplayUpdates
from brainforge.trainers.optimization.losses import Figures, value_loss
from brainforge.trainers.optimization.optimizer import Optimizer, variables_of


def quadratic_advantage(action: tf.Tensor, best: tf.Tensor, lower: tf.Tensor) -> tf.Tensor:
    """Return -½ (a - μ)ᵀ L Lᵀ (a - μ). Shapes: action and best [B, n], lower [B, n, n] -> [B]."""
    projected = tf.reduce_sum((action - best)[:, :, tf.newaxis] * lower, axis=1)
    return -0.5 * tf.reduce_sum(tf.square(projected), axis=1)


class NAF:
    """Learns Q = V + A with one body. With several reward signals, each has a V and all share A."""

    def __init__(self, parts: Parts) -> None:
        model, settings = parts.model, parts.behavior.hyperparameters
        assert isinstance(settings, ExploringSettings)
        self.actor, self.signals, self._settings = parts.actor, parts.signals, settings
        updates = ReplayUpdates(parts, self._step)
        self.replay, self.block_steps = updates.replay, updates.block_steps
        self.exploration = updates.exploration
        self.update = updates.run  # It stores each block, and calls `_step` on minibatches.

        self.critic = model.critic(self.signals.names, self.actor.body)
        self.curvature = model.curvature(self.actor.body)
        self.target = Target("target", self.critic)
        networks = [self.actor, self.critic, self.curvature]
        self._optimizer = Optimizer("adam", networks, settings.max_grad_norm)
        self.variables = variables_of(*networks, self.target, self._optimizer, self.signals)

    def _step(self, batch: ReplayBatch, learning_rate: tf.Tensor) -> Figures:
        with tf.GradientTape() as tape:
            loss, figures = self.loss(batch)
        self._optimizer.minimize(loss, tape, learning_rate)
        self.target.follow(self._settings.tau)
        return figures

    def loss(self, batch: ReplayBatch) -> tuple[tf.Tensor, Figures]:
        """Return ½ (V(s) + A(s, a) - r - gamma V'(s'))²."""
        actor = self.actor
        with self.target.weights_in_place():
            backup = batch.backup(self.critic.values(batch.next_features(actor.body)))

        features = batch.features(actor.body)
        values, best = self.critic.values(features), actor.head(features).mean
        lower = self.curvature(features)
        taken = actor.for_game(batch.transitions.choices.continuous)
        advantage = quadratic_advantage(taken, best, lower)[:, tf.newaxis]
        q = values + advantage
        loss = 0.5 * batch.mean(value_loss(q, backup))

        parts = {"Q": q, "V": values, "A": advantage, "Mu": best, "L": tf.linalg.diag_part(lower)}
        figures = {f"NAF/{name}": batch.mean(tf.reduce_mean(x, 1)) for name, x in parts.items()}
        return loss, figures | batch.value_figures(values) | {"Losses/Q1 Loss": loss}
