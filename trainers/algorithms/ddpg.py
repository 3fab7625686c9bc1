"""DDPG (Lillicrap et al. 2016), which three settings make TD3 (Fujimoto et al. 2018)."""

import tensorflow as tf

from brainforge.config.sections.hyperparameters import DDPGSettings
from brainforge.models.target import Target
from brainforge.trainers.algorithms.base import Moment, Parts
from brainforge.trainers.algorithms.off_policy import ReplayBatch, ReplayUpdates
from brainforge.trainers.data.experience import Experience
from brainforge.trainers.optimization.losses import POLICY_LOSS, Figures, value_loss
from brainforge.trainers.optimization.optimizer import Optimizer, variables_of


def smoothed(action: tf.Tensor, noise: tf.Tensor, deviation: float, limit: float) -> tf.Tensor:
    """Add clipped noise to the target's action, so that no narrow peak of Q is trusted (eq. 14)."""
    return tf.clip_by_value(action + tf.clip_by_value(deviation * noise, -limit, limit), -1.0, 1.0)


class DDPG:
    """Learns a deterministic actor that climbs the gradient of Q, from replay."""

    def __init__(self, parts: Parts) -> None:
        model, settings = parts.model, parts.behavior.hyperparameters
        assert isinstance(settings, DDPGSettings)
        self.actor, self.signals, self._settings = parts.actor, parts.signals, settings
        self._updates = updates = ReplayUpdates(parts, self._step)
        self.replay, self.block_steps = updates.replay, updates.block_steps
        self.exploration = updates.exploration

        names = ["q1", "q2"] if settings.twin_critics else ["q1"]
        self.critics = [model.action_critic(name, self.signals.names) for name in names]
        self.target = Target("target", self.actor, *self.critics)
        self._actor_optimizer = Optimizer("policy_adam", [self.actor], settings.max_grad_norm)
        self._critic_optimizer = Optimizer("value_adam", self.critics, settings.max_grad_norm)
        self.variables = variables_of(self.actor, *self.critics, self.target)
        self.variables += variables_of(self._actor_optimizer, self._critic_optimizer, self.signals)

    def update(self, experience: Experience, moment: Moment) -> Figures:
        figures = self._updates.run(experience, moment)
        if share := figures.pop("actor's turn", 0):  # The mean is over the actor's updates alone.
            figures[POLICY_LOSS] /= share
        else:
            figures.pop(POLICY_LOSS, None)
        return figures

    def _step(self, batch: ReplayBatch, learning_rate: tf.Tensor) -> Figures:
        with tf.GradientTape() as tape:
            loss, figures = self.critic_loss(batch)
        self._critic_optimizer.minimize(loss, tape, learning_rate)

        def move_actor_and_targets() -> tf.Tensor:
            with tf.GradientTape() as tape:
                loss = self.actor_loss(batch)
            self._actor_optimizer.minimize(loss, tape, learning_rate)
            self.target.follow(self._settings.tau)
            return loss

        is_due = self._critic_optimizer.steps % self._settings.policy_delay == 0
        loss = tf.cond(is_due, move_actor_and_targets, lambda: tf.constant(0.0))
        return figures | {POLICY_LOSS: loss, "actor's turn": tf.cast(is_due, tf.float32)}

    def critic_loss(self, batch: ReplayBatch) -> tuple[tf.Tensor, Figures]:
        """Return ½ (Q(s, a) - r - gamma min Q'(s', μ'(s')))², summed over the critics."""
        settings, actor = self._settings, self.actor
        with self.target.weights_in_place():
            action = actor.head(batch.next_features(actor.body)).mean
            deviation, limit = settings.target_noise, settings.target_noise_clip
            action = smoothed(action, batch.noise, deviation, limit)
            next_qs = [q.values(batch.next_features(q.body), action)[:, :, 0] for q in self.critics]
        backup = batch.backup(tf.reduce_min(next_qs, axis=0))

        taken = actor.for_game(batch.transitions.choices.continuous)
        qs = [q.values(batch.features(q.body), taken)[:, :, 0] for q in self.critics]
        losses = [0.5 * batch.mean(value_loss(q, backup)) for q in qs]
        figures = {f"Losses/Q{number} Loss": loss for number, loss in enumerate(losses, 1)}
        return tf.add_n(losses), figures | batch.value_figures(qs[0])

    def actor_loss(self, batch: ReplayBatch) -> tf.Tensor:
        """Return -Q(s, μ(s))."""
        action = self.actor.head(batch.features(self.actor.body)).mean
        critic = self.critics[0]
        q = critic.values(batch.features(critic.body), action)
        return -batch.mean(tf.reduce_mean(q, axis=[1, 2]))
