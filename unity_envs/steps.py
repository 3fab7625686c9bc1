"""Holds what games send and receive, as columns with one row for each agent."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from mlagents_envs.base_env import BehaviorSpec

PLAYER_SHIFT = 32
"""An agent's id holds Unity's id in this many low bits, and its player's round above them."""


@dataclass(frozen=True, eq=False)
class Brain:
    """A brain is one team of one behaviour. Images in `spec` are [height, width, channels]."""

    name: str
    team: int
    spec: BehaviorSpec
    package_version: str

    @property
    def key(self) -> tuple[str, int]:
        """Return what identifies this brain, even in a copy from another process."""
        return self.name, self.team

    def is_shaped_like(self, other: Self) -> bool:
        mine, theirs = ([s.shape for s in brain.spec.observation_specs] for brain in (self, other))
        return mine == theirs and self.spec.action_spec == other.spec.action_spec


@dataclass(slots=True)
class Steps:
    """Holds agents of one brain that all ask for a decision or, if `done`, end an episode."""

    brain: Brain
    done: bool
    ids: np.ndarray
    observations: list[np.ndarray]  # float32, or uint8 (255 is 1.0) where that loses nothing
    allowed: np.ndarray  # bool [agents, sum of branch sizes]
    rewards: np.ndarray  # since the agent's previous entry
    interrupted: np.ndarray  # the episode was stopped from outside, and could have gone on
    group_ids: np.ndarray  # 0 is no group
    group_rewards: np.ndarray

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: np.ndarray) -> Self:
        plain = {name: getattr(self, name)[rows] for name in _PLAIN_COLUMNS}
        return replace(self, observations=[column[rows] for column in self.observations], **plain)


_PLAIN_COLUMNS = ("ids", "allowed", "rewards", "interrupted", "group_ids", "group_rewards")


class Actions(NamedTuple):
    """Holds the actions for a batch of decisions, with one row for each agent."""

    continuous: np.ndarray  # float32 [agents, continuous size], as the game receives them
    discrete: np.ndarray  # int32 [agents, branches]


def idle_actions(steps: Steps) -> Actions:
    """Return continuous actions of 0, and the first allowed choice of each branch."""
    size, branches = steps.brain.spec.action_spec
    return Actions(np.zeros((len(steps), size), np.float32), top_choices(steps.allowed, branches))


def top_choices(scores: np.ndarray, branches: Sequence[int]) -> np.ndarray:
    """Return the argmax of each branch: [agents, sum of sizes] -> [agents, branches]."""
    chosen = np.zeros((len(scores), len(branches)), np.int32)
    for branch, (start, end) in enumerate(pairwise(np.cumsum([0, *branches]))):
        chosen[:, branch] = scores[:, start:end].argmax(axis=1)
    return chosen


def join_steps(parts: Sequence[Steps]) -> Steps:
    if len(parts) == 1:
        return parts[0]
    sensors = zip(*(part.observations for part in parts), strict=True)
    plain = {name: np.concatenate([getattr(p, name) for p in parts]) for name in _PLAIN_COLUMNS}
    observations = [join_observations(columns) for columns in sensors]
    return Steps(parts[0].brain, parts[0].done, observations=observations, **plain)


def join_actions(parts: Sequence[Actions]) -> Actions:
    if len(parts) == 1:
        return parts[0]
    continuous = np.concatenate([part.continuous for part in parts])
    return Actions(continuous, discrete=np.concatenate([part.discrete for part in parts]))


def join_observations(columns: Sequence[np.ndarray]) -> np.ndarray:
    if len({column.dtype for column in columns}) > 1:
        columns = [as_floats(column) for column in columns]
    return np.concatenate(columns)


def as_floats(observations: np.ndarray) -> np.ndarray:
    return observations / np.float32(255) if observations.dtype == np.uint8 else observations
