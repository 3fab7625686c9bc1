"""The messages between the learner and a rollout worker."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from mlagents_envs.base_env import BehaviorSpec

from brainforge.config.json_policy.policy_file import PolicyFile
from brainforge.config.sections.hyperparameters import Hyperparameters
from brainforge.config.settings import NetworkSettings, Sampler
from brainforge.unity_envs.pool import Turn
from brainforge.unity_envs.wire.side_channels import GameStat

if TYPE_CHECKING:  # Players start before TensorFlow loads.
    from brainforge.trainers.acting.network_policy import Exploration
    from brainforge.trainers.data.experience import Experience
    from brainforge.trainers.data.rollout_buffer import Episodes

BrainKey = tuple[str, int]
"""A behaviour's name, and a team."""


class PolicyCopy(NamedTuple):
    """All that it takes to play as one of the learner's policies does now."""

    spec: BehaviorSpec
    network: NetworkSettings
    hyperparameters: Hyperparameters
    imported: PolicyFile | None
    bodies: list[str]  # the names of those with a memory
    exploration: Exploration | None
    weights: list[np.ndarray]
    version: int


class Role(NamedTuple):
    seat: int  # the number of one of the learner's seats, which several brains may share
    allowance: int | None  # steps to play ahead of the learner; None if it does not learn them
    policy: PolicyCopy | None  # None if the collector has this version


class WorkerRequest(NamedTuple):
    number: int
    players: int
    parameters: Mapping[str, Sampler] | None  # None if they are unchanged
    resets: int  # how often the run has reset the game
    roles: dict[BrainKey, Role]


class RolloutFragment(NamedTuple):
    """What one seat has played since the last shipment."""

    block: Experience
    going_on: np.ndarray  # the rows whose episodes the next block continues
    entropy: float | None


@dataclass
class WorkerResult:
    resets: int = 0  # that were carried out before its episodes ended
    parcels: dict[int, RolloutFragment] = field(default_factory=dict)  # by seat
    episodes: dict[BrainKey, Episodes] = field(default_factory=dict)
    stats: list[GameStat] = field(default_factory=list)
    log: list[tuple[int, str]] = field(default_factory=list)
    introduction: Turn | None = None
    """A turn with brains that have no role yet. Their players wait for the next orders."""
