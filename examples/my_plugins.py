"""An encoder, a reward signal and an algorithm that brainforge does not have.

In this folder: brainforge train my_plugins.yaml --scene ball --run-id mine
"""

from functools import partial

import keras
import tensorflow as tf
from mlagents_envs.base_env import ObservationSpec
from pydantic import Field

from brainforge import plugins


class Gated(plugins.SensorEncoder):
    """A gated linear unit (Dauphin et al. 2017), for vectors."""

    class Settings(plugins.EncoderSettings):
        units: int = Field(default=32, gt=0)

    def __init__(self, settings: Settings, sensor: ObservationSpec) -> None:
        super().__init__(settings, sensor)
        self.content = keras.layers.Dense(settings.units)
        self.gate = keras.layers.Dense(settings.units, "sigmoid")

    def call(self, observations: tf.Tensor) -> tf.Tensor:
        return self.content(observations) * self.gate(observations)


class Surprise(plugins.RewardSignal):
    """Pays for what a linear model of the first sensor fails to predict."""

    class Settings(plugins.SignalSettings):
        cap: float = Field(default=1.0, gt=0)

    def __init__(self, settings: Settings, model: plugins.LearningModel) -> None:
        super().__init__(settings, model)
        self.predictor = keras.layers.Dense(model.spec.observation_specs[0].shape[0])

    def error(self, pairs: plugins.Pairs) -> tf.Tensor:
        before = self.senses.prepare(pairs.before.observations)[0]
        after = self.senses.prepare(pairs.after.observations)[0]
        change = self.predictor(tf.concat([before, pairs.action], axis=1))
        return tf.reduce_mean(tf.square(before + change - after), axis=1)

    def reward(self, pairs: plugins.Pairs) -> tf.Tensor:
        return tf.minimum(self.error(pairs), self.settings.cap)

    def loss(
        self, pairs: plugins.Pairs, is_step: tf.Tensor, drawn: tuple
    ) -> tuple[tf.Tensor, plugins.Figures]:
        loss = plugins.mean_over_steps(self.error(pairs), is_step)
        return loss, {"Losses/Surprise Loss": loss}


class A2C:
    """Advantage actor-critic (Mnih et al. 2016)."""

    class Settings(plugins.OnPolicySettings):
        critic_weight: float = Field(default=0.5, ge=0)

    exploration = replay = None

    def __init__(self, parts: plugins.Parts) -> None:
        model, behavior, actor, signals, _ = parts
        assert isinstance(behavior.hyperparameters, self.Settings)
        self.settings, self.length = behavior.hyperparameters, model.sequence_length
        self.block_steps = self.settings.buffer_size
        self.actor, self.critic = actor, model.critic(signals.names)
        self.optimizer = plugins.Optimizer("adam", [actor, self.critic])
        self.rollouts = plugins.Rollouts(parts, self.step)
        self.values = self.rollouts.compile(
            lambda inputs: self.critic.values(self.critic.body.features(inputs))
        )
        self.variables = plugins.variables_of(actor, self.critic, self.optimizer, self.rollouts)

    def update(self, experience: plugins.Experience, moment: plugins.Moment) -> plugins.Figures:
        rewards, figures = self.rollouts.take_in(experience)
        estimates = self.rollouts.estimate(experience, rewards, self.values(experience.inputs))
        gather = partial(plugins.take, (experience.inputs, experience.choices, estimates))
        return figures | self.rollouts.learn(experience, gather, estimates, moment)

    def step(self, minibatch: tuple, now: plugins.Scheduled) -> plugins.Figures:
        (inputs, choices, estimates), is_step = minibatch
        mean = partial(plugins.mean_over_steps, is_step=is_step)
        with tf.GradientTape() as tape:
            features = self.actor.body.features(inputs, self.length)
            policy = self.actor.distribution(features, inputs.allowed)
            gain = mean(tf.reduce_sum(policy.log_prob(choices), axis=1) * estimates.advantages)
            values = self.critic.values(self.critic.body.features(inputs, self.length))
            error = mean(plugins.value_loss(values, estimates.returns))
            loss = self.settings.critic_weight * error - gain - now.beta * mean(policy.entropy())
        self.optimizer.minimize(loss, tape, now.learning_rate)
        return {"Losses/Value Loss": error}
