"""GAIL (Ho and Ermon 2016) rewards steps that a discriminator takes for an expert's.

`use_vail` adds the information bottleneck of Peng et al. 2019.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from brainforge.config.sections.reward_signals import GAILSettings
from brainforge.models.critics.discriminator import Discriminator, StateAction
from brainforge.models.learning_model import LearningModel
from brainforge.trainers.data.demonstrations import Demonstrations
from brainforge.trainers.data.experience import take
from brainforge.trainers.optimization.losses import Figures, mean_over_steps
from brainforge.trainers.rewards.base import LearnedSignal, Pairs

PENALTY_WEIGHT = 10.0
INFORMATION_TARGET, BETA_STEP = 0.5, 5e-4
LARGEST_REWARD = 16.0  # where ML-Agents' -ln(1 - D) levels off


class ExpertSample(NamedTuple):
    expert: StateAction
    seed: Any  # int32 [2]


def discrimination_loss(expert_logits: tf.Tensor, policy_logits: tf.Tensor) -> tf.Tensor:
    """Return -ln D(expert) - ln(1 - D(policy)), with D the sigmoid. Shapes: [B] -> [B]."""
    return tf.nn.softplus(-expert_logits) + tf.nn.softplus(policy_logits)


def information(mean: tf.Tensor, log_deviation: tf.Tensor) -> tf.Tensor:
    """Return KL(code ‖ standard normal). Shapes: mean [B, n], log_deviation [n] -> [B]."""
    variance = tf.exp(2.0 * log_deviation)
    return tf.reduce_sum(0.5 * (tf.square(mean) + variance - 1.0) - log_deviation, axis=1)


def gradient_penalty(gradients: list[tf.Tensor]) -> tf.Tensor:
    """Return (‖gradient‖ - 1)² (Gulrajani et al. 2017). Shapes: [B, ...] for each input -> [B]."""
    squares = [tf.reduce_sum(tf.square(g), axis=range(1, g.shape.rank)) for g in gradients]
    return tf.square(tf.sqrt(tf.add_n(squares) + 1e-7) - 1.0)


class GAIL(LearnedSignal):
    """Trains a discriminator to tell recorded steps from the policy's, and rewards fooling it."""

    def __init__(self, model: LearningModel, settings: GAILSettings, demos: Demonstrations) -> None:
        self._action_width = action_width = settings.use_actions * (model.action_width + 1)
        self._discriminator: Discriminator = model.discriminator(action_width, settings.use_vail)
        self.networks = [self._discriminator]

        self._expert_steps = demos.steps
        sizes, (continuous, discrete) = model.spec.action_spec.discrete_branches, demos.choices
        one_hots = [np.eye(size, dtype="f4")[discrete[:, i]] for i, size in enumerate(sizes)]
        action = np.column_stack([continuous, *one_hots, demos.terminal[demos.next_row]])
        self._expert = StateAction(demos.inputs.observations, action[:, :action_width].astype("f4"))

    def reward(self, pairs: Pairs) -> tf.Tensor:
        """Return -ln(1 - D)."""
        logits, _ = self._discriminator(self._state_action(pairs))
        return tf.minimum(tf.nn.softplus(logits), LARGEST_REWARD)

    def draw(self, shape: tuple[int, ...], random: np.random.Generator) -> ExpertSample:
        seeds = random.integers(2**31, size=(shape[0], 2), dtype=np.int32)
        return ExpertSample(take(self._expert, random.choice(self._expert_steps, shape)), seeds)

    def loss(
        self, pairs: Pairs, is_step: tf.Tensor, drawn: ExpertSample
    ) -> tuple[tf.Tensor, Figures]:
        discriminator, mean = self._discriminator, partial(mean_over_steps, is_step=is_step)
        seeds = tf.unstack(tf.random.split(drawn.seed, 4, alg="philox"))
        policy, expert = self._state_action(pairs).in_floats(), drawn.expert.in_floats()
        policy_logits, policy_code = discriminator(policy, seeds[0])
        expert_logits, expert_code = discriminator(expert, seeds[1])
        loss = mean(discrimination_loss(expert_logits, policy_logits))
        penalty = PENALTY_WEIGHT * mean(self._penalty(policy, expert, *seeds[2:]))
        figures = {
            "Losses/GAIL Loss": loss,
            "Policy/GAIL Policy Estimate": mean(tf.sigmoid(policy_logits)),
            "Policy/GAIL Expert Estimate": mean(tf.sigmoid(expert_logits)),
            "Policy/GAIL Grad Mag Loss": penalty,
        }
        if not discriminator.bottleneck:
            return loss + penalty, figures

        spread, beta = discriminator.log_deviation, tf.identity(discriminator.beta)
        kl = mean(information(policy_code, spread) + information(expert_code, spread)) / 2
        excess = kl - INFORMATION_TARGET
        raised = tf.maximum(beta + BETA_STEP * excess, 0.0)  # dual ascent on the constraint
        discriminator.beta.assign(tf.where(tf.math.is_finite(raised), raised, beta))
        figures |= {"Policy/GAIL Beta": beta, "Losses/GAIL KL Loss": kl}
        return loss + penalty + beta * excess, figures

    def _penalty(self, policy: StateAction, expert: StateAction, *seeds: tf.Tensor) -> tf.Tensor:
        """Return the gradient penalty, which keeps D smooth between the policy and the expert."""
        share = tf.random.stateless_uniform(policy.action.shape[:1], seeds[0], alg="philox")

        def blend(ours: tf.Tensor, theirs: tf.Tensor) -> tf.Tensor:
            return ours + (theirs - ours) * tf.reshape(share, [-1] + [1] * (ours.shape.rank - 1))

        between = tf.nest.map_structure(blend, policy, expert)
        with tf.GradientTape() as tape:
            tape.watch(between)
            estimates = tf.sigmoid(self._discriminator(between, seeds[1])[0])
        return gradient_penalty(tape.gradient(estimates, tf.nest.flatten(between)))

    def _state_action(self, pairs: Pairs) -> StateAction:
        ended = tf.cast(pairs.terminal, tf.float32)[:, tf.newaxis]
        action = tf.concat([pairs.action, ended], axis=1)
        return StateAction(pairs.before.observations, action[:, : self._action_width])
