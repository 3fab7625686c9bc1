"""The messages between the learner and a rollout worker. Each request gets one result."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import NamedTuple

import numpy as np
from mlagents_envs.base_env import BehaviorSpec

from brainforge.config.json_policy.policy_file import PolicyFile
from brainforge.config.sections.hyperparameters import Hyperparameters
from brainforge.config.sections.network import NetworkSettings
from brainforge.config.sections.parameters import Sampler
from brainforge.trainers.acting.policy import Exploration
from brainforge.trainers.data.episodes import BrainKey, Episodes
from brainforge.trainers.data.experience import Experience
from brainforge.unity_envs.pool import Turn
from brainforge.unity_envs.wire.side_channels import GameStat


class PolicyCopy(NamedTuple):
    """All that a worker needs to play as one of the learner's policies does now."""

    spec: BehaviorSpec
    network: NetworkSettings
    hyperparameters: Hyperparameters
    json_policy: PolicyFile | None
    recurrent_bodies: list[str]
    exploration: Exploration | None
    weights: list[np.ndarray]
    version: int


class SlotAssignment(NamedTuple):
    slot: int  # the number of one of the learner's slots, which several brains may share
    steps_ahead: int | None  # how far to play ahead of the learner; None if it does not learn them
    policy: PolicyCopy | None  # None if the worker has this version


class WorkerRequest(NamedTuple):
    number: int
    players: int
    parameters: Mapping[str, Sampler] | None  # None if they are unchanged
    lesson: int
    pairing: int
    resets: int  # how often the run has reset the game
    assignments: dict[BrainKey, SlotAssignment]


class RolloutFragment(NamedTuple):
    """What one slot has played since the last result."""

    block: Experience
    going_on: np.ndarray  # the rows whose episodes the next block continues
    entropy: float | None


@dataclass
class WorkerResult:
    resets: int = 0  # how many were carried out before its episodes ended
    fragments: dict[int, RolloutFragment] = field(default_factory=dict)  # by slot
    episodes: dict[BrainKey, Episodes] = field(default_factory=dict)
    stats: list[GameStat] = field(default_factory=list)
    log: list[tuple[int, str]] = field(default_factory=list)
    new_brains: Turn | None = None
    """A turn with brains that have no slot yet. Their players wait for the next request."""


class WorkerStopped(Exception):
    """The run has no more use for this worker."""


class WorkerQueues:
    """Carries requests to the thread that plays, and its results back."""

    def __init__(self) -> None:
        self.requests: SimpleQueue[WorkerRequest | None] = SimpleQueue()
        self.results: SimpleQueue[WorkerResult | None] = SimpleQueue()

    def take_request(self, wait: bool) -> WorkerRequest | None:
        with suppress(Empty):
            if request := self.requests.get(wait):
                return request
            raise WorkerStopped
        return None
