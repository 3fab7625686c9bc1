"""Builds a behaviour's networks from its spec and its `network_settings`.

model = LearningModel(spec, settings, seed=1)
actor = model.actor()
critic = model.critic(["extrinsic"])
distribution = actor.distribution(actor.body.features(inputs), inputs.allowed)
"""

import random
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from mlagents_envs.base_env import BehaviorSpec, ObservationSpec, ObservationType

from brainforge.config.errors import UserError
from brainforge.config.settings import NetworkSettings
from brainforge.config.text import describe_spec
from brainforge.models.encoders import convolutions, image_encoder, leaky_relu
from brainforge.models.heads import ClippedHead
from brainforge.models.inputs import Inputs, Senses
from brainforge.models.layers import Chain, Layers, Network
from brainforge.models.memory import Memory
from brainforge.models.networks import ActionCritic, Actor, Body, Critic, Curvature


class LearningModel:
    """Every network that it returns has its weights, and is ready to be compiled."""

    def __init__(self, spec: BehaviorSpec, settings: NetworkSettings, seed: int) -> None:
        _check_spec(spec, settings)
        self.spec, self.settings = spec, settings
        self.senses = Senses(spec, settings)
        self.recurrent_bodies: list[Body] = []
        """Their memories move on at every decision, so that training can start from any row."""
        self._seeds = random.Random(seed)

        self._is_classic = settings.architecture == "classic"
        self.has_one_stream = self._is_classic and not spec.action_spec.continuous_size
        """Whether the architecture has the actor and the critic share a body."""
        self._activation: Any = (
            leaky_relu if settings.activation == "leaky_relu" else settings.activation
        )
        if self._is_classic:
            self._activation = "swish" if self.has_one_stream else "tanh"

    @property
    def has_images(self) -> bool:
        return any(len(sensor.shape) == 3 for sensor in self.spec.observation_specs)

    @property
    def sequence_length(self) -> int:
        return self.settings.memory.sequence_length if self.settings.memory else 1

    def actor(self, head: Callable[..., Network] = ClippedHead, **head_options: Any) -> Actor:
        """`head` is the kind of head, from `models.heads`, for the continuous actions."""
        layers, use_bias = self._layers("actor"), not self._is_classic
        continuous, sizes = self.spec.action_spec
        actor = Actor(
            self._body(layers),
            head(layers, continuous, use_bias, **head_options) if continuous else None,
            [
                layers.dense(f"branch_{index}", size, gain=0.1, use_bias=use_bias)
                for index, size in enumerate(sizes)
            ],
            sizes,
        )
        actor.distribution(self._example_features(actor.body), tf.ones([1, sum(sizes)]))
        return actor

    def critic(self, signals: Sequence[str], shared_body: Body | None = None) -> Critic:
        layers = self._layers("critic")
        critic = Critic(layers, shared_body or self._body(layers), signals)
        critic.values(self._example_features(critic.body))
        return critic

    def action_critic(self, name: str, signals: Sequence[str]) -> ActionCritic:
        layers, sizes = self._layers(name), self.settings.layer_sizes
        continuous, branches = self.spec.action_spec
        if self.settings.memory or self._is_classic:
            # The memory must not depend on the action in question, which gets one layer after it.
            body, sizes = self._body(layers), sizes[-1:] if continuous else ()
        else:
            body = self._body(layers, dense=False)
        tower = layers.within("tower").stack(sizes, self._activation)
        critic = ActionCritic(layers, body, tower, signals, sum(branches))
        critic.values(self._example_features(body), tf.zeros([1, continuous]))
        return critic

    def curvature(self, body: Body) -> Curvature:
        curvature = Curvature(self._layers("curvature"), self.spec.action_spec.continuous_size)
        curvature(self._example_features(body))
        return curvature

    def _layers(self, name: str) -> Layers:
        return Layers(name, self._seeds)

    def _body(self, owner: Layers, dense: bool = True) -> Body:
        settings, layers = self.settings, owner.within("body")
        encoder = self._classic_encoder if self._is_classic else self._encoder
        encoders = [
            encoder(sensor, layers.within(f"obs_{index}"))
            for index, sensor in enumerate(self.spec.observation_specs)
        ]
        sizes = settings.layer_sizes if dense and not self._is_classic else ()
        stack = layers.stack(sizes, self._activation)
        if not settings.memory:
            return Body(layers, self.senses, encoders, stack)

        continuous, branches = self.spec.action_spec
        sees_action = settings.memory.previous_action or self.has_one_stream
        lstm = Memory(settings.memory.memory_size, layers.within("lstm"))
        body = Body(
            layers, self.senses, encoders, stack, lstm, sees_action * (continuous + sum(branches))
        )
        self.recurrent_bodies.append(body)
        return body

    def _encoder(self, sensor: ObservationSpec, layers: Layers) -> keras.Layer:
        if len(sensor.shape) == 1:
            return Chain([])
        settings = self.settings
        return image_encoder(sensor, settings.vis_encode_type, settings.layer_sizes[0], layers)

    def _classic_encoder(self, sensor: ObservationSpec, layers: Layers) -> keras.Layer:
        """Each sensor has dense layers of its own, and only continuous vectors have a bias."""
        is_image = len(sensor.shape) == 3
        trunk = convolutions(sensor, "simple", "elu", layers) if is_image else Chain([])
        use_bias = not (is_image or sensor.name in self.settings.discrete_observations)
        return Chain(
            [trunk, layers.stack(self.settings.layer_sizes, self._activation, use_bias=use_bias)]
        )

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

    def _example_features(self, body: Body) -> tf.Tensor:
        return body.features(tf.nest.map_structure(tf.constant, self.example_inputs(1)))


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
