"""Builds a behaviour's networks from its spec and its `network_settings`.

model = LearningModel(spec, settings, seed=1)
actor = model.actor()
critic = model.critic(["extrinsic"])
features, memory = actor.body.features(inputs)
distribution = actor.distribution(features, inputs.allowed)
"""

import random
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf
from mlagents_envs.base_env import BehaviorSpec, ObservationSpec, ObservationType

from brainforge.config.errors import UserError
from brainforge.config.settings import NetworkSettings
from brainforge.config.text import describe_spec
from brainforge.models.encoders import image_encoder
from brainforge.models.inputs import Inputs, Senses
from brainforge.models.layers import Chain, Layers
from brainforge.models.memory import Memory
from brainforge.models.networks import Actor, Body, Critic


class LearningModel:
    """Every network that it returns has its weights, and is ready to be compiled."""

    def __init__(self, spec: BehaviorSpec, settings: NetworkSettings, seed: int) -> None:
        _check_spec(spec, settings)
        self.spec, self.settings = spec, settings
        self.senses = Senses(spec, settings)
        self.recurrent_bodies: list[Body] = []
        """Their memories move on at every decision, so that training can start from any row."""
        self._seeds = random.Random(seed)

    @property
    def has_images(self) -> bool:
        return any(len(sensor.shape) == 3 for sensor in self.spec.observation_specs)

    def actor(self) -> Actor:
        layers = Layers("actor", self._seeds)
        actor = Actor(layers, self.body(layers), self.spec.action_spec)
        inputs = self._example_tensors()
        actor.distribution(actor.body.features(inputs)[0], inputs.allowed)
        return actor

    def critic(self, signals: Sequence[str], shared_body: Body | None = None) -> Critic:
        layers = Layers("critic", self._seeds)
        critic = Critic(layers, shared_body or self.body(layers), signals)
        critic.values(critic.body.features(self._example_tensors())[0])
        return critic

    def body(self, owner: Layers) -> Body:
        settings, layers = self.settings, owner.within("body")
        encoders = [
            self._encoder(sensor, layers.within(f"obs_{index}"))
            for index, sensor in enumerate(self.spec.observation_specs)
        ]
        dense = [
            layers.dense(f"dense_{index}", settings.hidden_units, "swish")
            for index in range(max(1, settings.num_layers))  # ML-Agents builds one for 0
        ]
        memory = None
        if settings.memory:
            memory = Memory(settings.memory.memory_size, layers.within("lstm"))
        body = Body(layers, self.senses, encoders, Chain(dense), memory)
        if memory:
            self.recurrent_bodies.append(body)
        return body

    def _encoder(self, sensor: ObservationSpec, layers: Layers) -> keras.Layer:
        if len(sensor.shape) == 1:
            return Chain([])
        settings = self.settings
        return image_encoder(sensor, settings.vis_encode_type, settings.hidden_units, layers)

    def example_inputs(self, count: int, seed: int = 0) -> Inputs:
        """Plausible random inputs, as arrays. Each branch allows at least its first choice."""
        generator = np.random.default_rng(seed)
        branches = self.spec.action_spec.discrete_branches
        allowed = generator.random((count, sum(branches))) < 0.7
        allowed[:, np.cumsum([0, *branches])[:-1]] = True
        memories = {
            body.name: generator.uniform(-1, 1, (count, body.memory_size)).astype(np.float32)
            for body in self.recurrent_bodies
        }
        return Inputs(self.senses.examples(count, generator), allowed, memories)

    def _example_tensors(self) -> Inputs:
        return tf.nest.map_structure(tf.constant, self.example_inputs(1))


def _check_spec(spec: BehaviorSpec, settings: NetworkSettings) -> None:
    continuous, branches = spec.action_spec
    if not spec.observation_specs or not (continuous or branches) or 0 in branches:
        raise UserError(
            f"The behaviour has {describe_spec(spec)}, so there is nothing to learn. "
            "In Behavior Parameters give it observations and actions, and no branch of size 0."
        )
    for sensor in spec.observation_specs:
        if len(sensor.shape) == 2:
            raise UserError(
                f"The sensor {sensor.name!r} is a buffer sensor, which brainforge cannot train "
                "with yet. Send its values as a vector."
            )
        is_goal = sensor.observation_type == ObservationType.GOAL_SIGNAL
        if is_goal and settings.goal_conditioning_type == "hyper":
            raise UserError(
                f"The sensor {sensor.name!r} is a goal signal, and brainforge has no "
                "goal_conditioning_type: hyper yet. Set that to none."
            )
