"""Builds a behaviour's networks from its spec and its `network_settings`.

model = LearningModel(spec, settings, seed=1)
actor = model.actor()
critic = model.critic(["extrinsic"])
distribution = actor.forward(inputs).distribution
"""

import random
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from mlagents_envs.base_env import BehaviorSpec, ObservationSpec

from brainforge.config.errors import UserError
from brainforge.config.json_policy.policy_file import PolicyFile
from brainforge.config.sections.network import NetworkSettings
from brainforge.config.text import describe_spec
from brainforge.models.columns import Inputs
from brainforge.models.critics.discriminator import Discriminator, StateAction
from brainforge.models.critics.group_critic import GroupCritic, Members
from brainforge.models.critics.values import ActionCritic, Critic, Curvature
from brainforge.models.inputs import ObservationPreprocessor, is_goal
from brainforge.models.layers.attention import EntityEncoder, layer_norm
from brainforge.models.layers.custom import chosen_sensors, plugin_encoder
from brainforge.models.layers.encoders import built_in_encoder, leaky_relu
from brainforge.models.layers.factory import Chain, Layers, Network
from brainforge.models.layers.heads import ClippedHead
from brainforge.models.layers.hypernetwork import HyperDense
from brainforge.models.layers.keras_private import repeatable
from brainforge.models.layers.memory import Memory
from brainforge.models.networks import Actor, Body, Encoder


class LearningModel:
    """Builds a behaviour's networks. Each is returned with its weights, ready to be compiled."""

    file: PolicyFile | None = None
    """The JSON policy that the actor was built from, if there is one."""

    def __init__(
        self, spec: BehaviorSpec, settings: NetworkSettings, seed: int, prefix: str = ""
    ) -> None:
        _check_spec(spec)
        self.spec, self.settings = spec, settings
        self.senses = ObservationPreprocessor(spec, settings, f"{prefix}senses")
        continuous, branches = spec.action_spec
        self.action_width = continuous + sum(branches)
        self._prefix = prefix
        self.recurrent_bodies: list[Body] = []
        """The bodies with an LSTM. All advance as agents act, so training can start at any row."""
        self._seeds = random.Random(seed)

        self._is_classic = settings.architecture == "classic"
        self.has_one_stream = self._is_classic and not continuous
        """Whether the architecture has the actor and the critic share a body."""
        activation: Any = leaky_relu if settings.activation == "leaky_relu" else settings.activation
        if self._is_classic:
            activation = "swish" if self.has_one_stream else "tanh"
        activate = keras.activations.get(activation)
        self._activation = (lambda x: activate(layer_norm(x))) if settings.layer_norm else activate

        is_hyper = settings.goal_conditioning_type == "hyper" and not self._is_classic
        self._sensors = _sensors_to_encode(spec)
        sensors = self._sensors.items()
        self._goals = [i for i, s in sensors if is_hyper and is_goal(s) and len(s.shape) != 2]

    def beside(self, name: str, settings: NetworkSettings) -> "LearningModel":
        """Return a builder for the networks of a reward signal, which have no memory."""
        discrete = self.settings.discrete_observations | settings.discrete_observations
        settings = settings.model_copy(update={"memory": None, "discrete_observations": discrete})
        return LearningModel(self.spec, settings, self._seeds.randrange(2**31), f"{name}.")

    @property
    def has_images(self) -> bool:
        return any(len(sensor.shape) == 3 for sensor in self.spec.observation_specs)

    @property
    def sequence_length(self) -> int:
        return self.settings.memory.sequence_length if self.settings.memory else 1

    def actor(self, head: Callable[..., Network] = ClippedHead, **head_options: Any) -> Actor:
        """Build the actor. `head` is a class from layers/heads.py, for the continuous actions."""
        layers, use_bias = self._layers("actor"), not self._is_classic
        continuous, sizes = self.spec.action_spec
        body = self._body(layers)
        means = head(layers, continuous, use_bias, **head_options) if continuous else None
        logits = partial(layers.dense, gain=0.1, use_bias=use_bias)
        branches = [logits(f"branch_{index}", size) for index, size in enumerate(sizes)]
        actor = Actor(body, means, branches, sizes)
        actor.forward(self._example_tensors())
        return actor

    def critic(self, signals: Sequence[str], shared_body: Body | None = None) -> Critic:
        layers = self._layers("critic")
        critic = Critic(layers, shared_body or self._body(layers), signals)
        critic.values(self._example_features(critic.body))
        return critic

    def action_critic(self, name: str, signals: Sequence[str]) -> ActionCritic:
        layers, sizes = self._layers(name), self.settings.layer_sizes
        continuous, branches = self.spec.action_spec
        if self.settings.memory or self._goals or self._is_classic:
            # These bodies have no place for the action, which gets one layer after them.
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

    def group_critic(self, signals: Sequence[str]) -> GroupCritic:
        layers = self._layers("critic")
        memory, sizes = self.settings.memory, self.settings.layer_sizes
        lstm = Memory(memory.memory_size, layers.within("lstm")) if memory else None
        dense = layers.stack(sizes, self._activation)
        critic = GroupCritic(layers, self._encoder(layers), dense, sizes[0], lstm, signals)
        pair = [column[tf.newaxis] for column in self._example_tensors(2).observations]
        memories = (tf.zeros([1, lstm.size]),) * 2 if lstm else ()
        members = Members(tuple(pair), choices=None, present=tf.ones([1, 2]), memories=memories)
        critic.estimates(members, tf.zeros([1, 2, self.action_width]))
        return critic

    def discriminator(self, action_width: int, has_bottleneck: bool) -> Discriminator:
        layers = self._layers("discriminator")
        dense = layers.stack(self.settings.layer_sizes, self._activation)
        discriminator = Discriminator(layers, self._encoder(layers), dense, has_bottleneck)
        observations = self._example_tensors().observations
        discriminator(StateAction(observations, tf.zeros([1, action_width])))
        return discriminator

    def body(self, name: str) -> Body:
        """Build a body that has no heads."""
        body = self._body(self._layers(name))
        self._example_features(body)
        return body

    def feature_width(self, body: Body) -> int:
        return self._example_features(body).shape[1]

    def perceptron(self, name: str, inputs: int, hidden: Sequence[int], outputs: int) -> Chain:
        layers = self._layers(name)
        perceptron = Chain([layers.stack(hidden, "swish"), layers.dense("out", outputs)])
        perceptron(tf.zeros([1, inputs]))
        return perceptron

    def building(self, scope: str = "") -> AbstractContextManager[None]:
        """Return a context in which a plug-in's own layers get repeatable names and weights."""
        return repeatable(self._seeds.randrange(2**31), scope)

    def _layers(self, name: str) -> Layers:
        return Layers(self._prefix + name, self._seeds)

    def _body(self, owner: Layers, dense: bool = True) -> Body:
        settings, layers = self.settings, owner.within("body")
        encoder = self._encoder(layers)
        sizes = settings.layer_sizes if dense and not self._is_classic else ()
        conditioned = None
        if self._goals:
            conditioned = HyperDense(layers.within("hyper"), sizes[-1], self._activation)
            sizes = sizes[:-1]
        stack = layers.stack(sizes, self._activation)
        if not settings.memory:
            return Body(layers, encoder, stack, conditioned)

        sees_action = settings.memory.previous_action or self.has_one_stream
        lstm = Memory(settings.memory.memory_size, layers.within("lstm"))
        body = Body(layers, encoder, stack, conditioned, lstm, sees_action * self.action_width)
        self.recurrent_bodies.append(body)
        return body

    def _encoder(self, layers: Layers) -> Encoder:
        settings, encoders = self.settings, {}
        for_plugin = chosen_sensors(self.spec.observation_specs, settings.encoder)
        for index, sensor in self._sensors.items():
            own_layers = layers.within(f"obs_{index}")
            if index in for_plugin:
                encoders[index] = plugin_encoder(sensor, settings, own_layers)
            elif len(sensor.shape) != 2:  # Buffer sensors share one encoder, below.
                encoders[index] = built_in_encoder(sensor, settings, self._activation, own_layers)
        entities = None
        if buffers := [index for index in self._sensors if index not in encoders]:
            entities = EntityEncoder(layers.within("entities"), len(buffers), bool(encoders))
        return Encoder(self.senses, encoders, entities, self._goals, buffers)

    def example_inputs(self, count: int, seed: int = 0) -> Inputs:
        """Return plausible random inputs as arrays. Each branch allows its first choice."""
        generator = np.random.default_rng(seed)
        branches = self.spec.action_spec.discrete_branches
        allowed = generator.random((count, sum(branches))) < 0.7
        allowed[:, np.cumsum([0, *branches])[:-1]] = True
        memories = {
            body.name: generator.uniform(-1, 1, (count, body.memory_size)).astype(np.float32)
            for body in self.recurrent_bodies
        }
        return Inputs(self.senses.examples(count, generator), allowed, memories)

    def _example_tensors(self, count: int = 1) -> Inputs:
        return tf.nest.map_structure(tf.constant, self.example_inputs(count))

    def _example_features(self, body: Body) -> tf.Tensor:
        return body.features(self._example_tensors())


def _sensors_to_encode(spec: BehaviorSpec) -> dict[int, ObservationSpec]:
    """Leave out empty buffers and images. An empty vector passes through any layer, so it stays."""
    sensors = dict(enumerate(spec.observation_specs))
    if kept := {i: s for i, s in sensors.items() if len(s.shape) == 1 or all(s.shape)}:
        return kept
    empty = ", ".join(f"{sensor.name!r} {list(sensor.shape)}" for sensor in sensors.values())
    raise UserError(
        f"Every sensor of the behaviour is empty ({empty}), so there is nothing to learn from. "
        "Give one a size above 0."
    )


def _check_spec(spec: BehaviorSpec) -> None:
    continuous, branches = spec.action_spec
    if not spec.observation_specs or not (continuous or branches) or 0 in branches:
        raise UserError(
            f"The behaviour has {describe_spec(spec)}, so there is nothing to learn. "
            "In Behavior Parameters give it observations and actions, and no branch of size 0."
        )
