"""Behaviours and experience for tests that need no game."""

import numpy as np
import optree
import tensorflow as tf
from mlagents_envs.base_env import ActionSpec, BehaviorSpec, ObservationSpec, ObservationType

from brainforge.config.sections.behavior import BehaviorSettings
from brainforge.config.sections.network import NetworkSettings
from brainforge.models.learning_model import LearningModel
from brainforge.trainers.data.episodes import EpisodeTracker
from brainforge.unity_envs.steps import Brain, Steps

CONTINUOUS, DISCRETE, HYBRID = ActionSpec(2, ()), ActionSpec(0, (3, 2)), ActionSpec(2, (3, 2))


def sensor(*shape, name=None, goal=False):
    properties = {1: (1,), 2: (4, 1), 3: (2, 2, 1)}[len(shape)]
    kind = ObservationType.GOAL_SIGNAL if goal else ObservationType.DEFAULT
    return ObservationSpec(shape, properties, kind, name or "x".join(map(str, shape)))


def make_model(sensors=None, actions=HYBRID, seed=0, **settings):
    spec = BehaviorSpec(sensors or [sensor(3)], actions)
    return LearningModel(spec, NetworkSettings(**{"hidden_units": 8, **settings}), seed)


def make_behavior(trainer_type="ppo", network=None, top=None, **hyperparameters):
    return BehaviorSettings(
        trainer_type=trainer_type,
        hyperparameters={"batch_size": 16, "buffer_size": 64, **hyperparameters},
        network_settings={"hidden_units": 8, **(network or {})},
        **(top or {}),
    )


def make_brain(sensors=None, actions=HYBRID):
    return Brain("Test", 0, BehaviorSpec(sensors or [sensor(3)], actions), "4.0.0")


def make_steps(brain, ids, observations=None, rewards=0.0, done=False, interrupted=False):
    """Without observations, every number that an agent sees is its id."""
    ids = np.array(ids, np.int64)
    if observations is None:
        observations = [
            np.stack([np.full(s.shape, id_, np.float32) for id_ in ids])
            for s in brain.spec.observation_specs
        ]
    zeros = np.zeros(len(ids), np.float32)
    return Steps(
        brain,
        done,
        ids,
        observations,
        allowed=np.ones((len(ids), sum(brain.spec.action_spec.discrete_branches)), bool),
        rewards=zeros + np.float32(rewards),
        interrupted=np.zeros(len(ids), bool) | interrupted,
        group_ids=np.zeros(len(ids), np.int64),
        group_rewards=zeros,
    )


def in_group(steps, group, reward=0.0):
    steps.group_ids[:], steps.group_rewards[:] = group, reward
    return steps


def play_episodes(rewards, interrupted=False):
    """The `Episodes` of agents that each take one step, and end with one of these rewards."""
    tracker, brain, ids = EpisodeTracker(), make_brain(), range(len(rewards))
    tracker.add(make_steps(brain, ids, []))
    return tracker.add(make_steps(brain, ids, [], rewards, True, interrupted))


def tensors(arrays):
    return optree.tree_map(tf.constant, arrays)


def shake(network, seed=0, scale=0.3):
    """Moves every weight, since the zeros that many start at can hide a fault."""
    random = np.random.default_rng(seed)
    for weight in network.trainable_variables:
        spread = scale / np.sqrt(np.prod(weight.shape[:-1]))
        weight.assign_add(random.normal(0, spread, weight.shape).astype(np.float32))
