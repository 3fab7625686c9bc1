"""What a scene is: one behaviour's agents, stepped together as rows of arrays."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from brainforge.unity_envs.scenes.academy import Academy


@dataclass(frozen=True)
class Sensor:
    """A vector [size], a buffer [entities, features] or an image [height, width, channels]."""

    name: str
    shape: tuple[int, ...]
    png: bool = False  # For uint8 images of one or three channels. All else is sent as floats.
    goal: bool = False


@dataclass(frozen=True)
class Behavior:
    name: str
    sensors: tuple[Sensor, ...]
    continuous_size: int = 0
    branch_sizes: tuple[int, ...] = ()
    masked: bool = False  # Whether to send `Scene.forbidden` with each decision.


class Actions(NamedTuple):
    continuous: np.ndarray  # float32 [agents, continuous_size]
    discrete: np.ndarray  # int32 [agents, branches]


class Entries(NamedTuple):
    """Agents that all ask for a decision, or all end an episode. Every array has a row for each."""

    ids: np.ndarray
    observations: list[np.ndarray]
    rewards: np.ndarray
    done: bool = False
    interrupted: np.ndarray | bool = False
    forbidden: np.ndarray | bool = False


class Scene(ABC):
    """A task. Subclasses give the rules (`restart`, `observe`, `act`); episodes are kept here.

    scene = Ball(Academy(seed=0))
    decisions = scene.reset()
    while True:
        *terminals, decisions = scene.step(policy(decisions))
    """

    behavior: Behavior
    step_limit: int
    agents_per_area = 12

    def __init__(self, academy: Academy, agents: int | None = None) -> None:
        self.academy = academy
        self.random = academy.random
        self.agents = (agents or self.agents_per_area) * academy.areas
        self.ids = np.arange(self.agents)
        self.ages = np.zeros(self.agents, int)  # Actions taken in the current episode.

    @abstractmethod
    def restart(self, ids: np.ndarray) -> None:
        """Starts a new episode for these agents."""

    @abstractmethod
    def observe(self) -> list[np.ndarray]:
        """One array [agents, *shape] for each sensor."""

    @abstractmethod
    def act(self, actions: Actions) -> tuple[np.ndarray, np.ndarray]:
        """Moves every agent. Returns their rewards, and whose episodes have ended."""

    def forbidden(self) -> np.ndarray:
        """Bools [agents, sum of branch sizes], true for each choice that is not allowed."""
        return np.zeros((self.agents, sum(self.behavior.branch_sizes)), bool)

    def reset(self) -> Entries:
        """Restarts every agent without ending its episode, and returns the first decisions."""
        self._begin_episodes(self.ids)
        return self._decisions(np.zeros(self.agents))

    def step(self, actions: Actions) -> list[Entries]:
        """Returns the terminal entries, if there are any, and then every agent's decision."""
        rewards, ended = self.act(actions)
        self.ages += 1
        is_over = ended | (self.ages >= self.step_limit)
        (ids,) = is_over.nonzero()
        if not len(ids):
            return [self._decisions(rewards)]

        last_seen = [observation[ids] for observation in self.observe()]
        terminals = Entries(ids, last_seen, rewards[ids], done=True, interrupted=~ended[ids])
        self._begin_episodes(ids)
        return [terminals, self._decisions(np.where(is_over, 0.0, rewards))]

    def _begin_episodes(self, ids: np.ndarray) -> None:
        self.ages[ids] = 0
        self.restart(ids)

    def _decisions(self, rewards: np.ndarray) -> Entries:
        forbidden = self.forbidden() if self.behavior.masked else False
        return Entries(self.ids, self.observe(), rewards, forbidden=forbidden)
