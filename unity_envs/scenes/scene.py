"""Defines a scene: agents that are stepped together, as the rows of arrays."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from brainforge.unity_envs.scenes.academy import Academy
from brainforge.unity_envs.steps import Actions


@dataclass(frozen=True)
class Sensor:
    """Describes a vector [size], a buffer [entities, features] or an image [height, width, C]."""

    name: str
    shape: tuple[int, ...]
    png: bool = False  # For uint8 images of one or three channels. All else is sent as floats.
    goal: bool = False


@dataclass(frozen=True)
class Behavior:
    """Describes the sensors and actions of a scene's agents. Teams get equal ranges of ids."""

    name: str
    sensors: tuple[Sensor, ...]
    continuous_size: int = 0
    branch_sizes: tuple[int, ...] = ()
    masked: bool = False  # Whether to send `Scene.forbidden` with each decision.
    rivals: tuple[str, ...] = ()  # The behaviour names of teams 1, 2 and so on. `name` is team 0.
    group_size: int = 0  # For a `GroupScene`: this many agents in a row share their rewards.

    @property
    def teams(self) -> list[str]:
        """Return each team's name on the wire."""
        return [f"{name}?team={team}" for team, name in enumerate((self.name, *self.rivals))]


def vector(size: int) -> tuple[Sensor]:
    """Return the one sensor that Unity gives an agent for its vector observations."""
    return (Sensor(f"VectorSensor_size{size}", (size,)),)


class Entries(NamedTuple):
    """Holds agents that all ask for a decision or all end an episode, in order of their ids."""

    ids: np.ndarray
    observations: list[np.ndarray]
    rewards: np.ndarray
    done: bool = False
    interrupted: np.ndarray | bool = False
    forbidden: np.ndarray | bool = False
    group_rewards: np.ndarray | float = 0.0


class Scene(ABC):
    """Runs the episodes of a task. Subclasses give its rules: `restart`, `observe` and `act`.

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
        agents = agents or self.agents_per_area
        if agents % (match := len(self.behavior.teams) * max(self.behavior.group_size, 1)):
            raise ValueError(
                f"A match of {self.behavior.name} has {match} agents, so {agents} leave one "
                f"incomplete. Ask for a multiple of {match}."
            )
        self.agents = agents * academy.areas
        self.ids = np.arange(self.agents)
        self.ages = np.zeros(self.agents, int)  # Actions taken in the current episode.
        self.initialize()

    def initialize(self) -> None:  # noqa: B027
        """Allocate the task's own state, once the number of agents is known."""

    @abstractmethod
    def restart(self, ids: np.ndarray) -> None:
        """Start a new episode for these agents."""

    @abstractmethod
    def observe(self) -> list[np.ndarray]:
        """Return one array [agents, *shape] for each sensor."""

    @abstractmethod
    def act(self, actions: Actions) -> tuple[np.ndarray, np.ndarray]:
        """Move every agent, and return their rewards and whose episodes have ended."""

    def forbidden(self) -> np.ndarray:
        """Return bools [agents, sum of branch sizes], true for each choice that is masked."""
        return np.zeros((self.agents, sum(self.behavior.branch_sizes)), bool)

    def reset(self) -> Entries:
        """Restart every agent without ending its episode, and return the first decisions."""
        self._begin_episodes(self.ids)
        return self._decisions(np.zeros(self.agents))

    def step(self, actions: Actions) -> list[Entries]:
        """Apply the actions, and return the terminal entries, if any, then new decisions."""
        rewards, ended = self.act(actions)
        self.ages += 1
        is_over = ended | (self.ages >= self.step_limit)
        (ids,) = is_over.nonzero()
        if not len(ids):
            return [self._decisions(rewards)]

        terminals = self._terminals(ids, rewards, ended)
        self._begin_episodes(ids)
        return [terminals, self._decisions(np.where(is_over, 0.0, rewards))]

    def _begin_episodes(self, ids: np.ndarray) -> None:
        self.ages[ids] = 0
        self.restart(ids)

    def _seen_by(self, ids: np.ndarray) -> list[np.ndarray]:
        return [observation[ids] for observation in self.observe()]

    def _terminals(self, ids: np.ndarray, rewards: np.ndarray, ended: np.ndarray) -> Entries:
        return Entries(ids, self._seen_by(ids), rewards[ids], done=True, interrupted=~ended[ids])

    def _decisions(self, rewards: np.ndarray) -> Entries:
        forbidden = self.forbidden() if self.behavior.masked else False
        return Entries(self.ids, self.observe(), rewards, forbidden=forbidden)


class GroupScene(Scene):
    """A member whose episode ends waits until its whole group is done, and then all restart.

    `act` and `observe` still have a row for every agent. Members that wait act with zeros.
    """

    def __init__(self, academy: Academy, agents: int | None = None) -> None:
        super().__init__(academy, agents)
        self.playing = np.ones(self.agents, bool)

    @abstractmethod
    def group_rewards(self) -> np.ndarray:
        """Return what each group earned in the last `act`."""

    def by_group(self, column: np.ndarray) -> np.ndarray:
        """Return a view [groups, members, ...] of a column [agents, ...]."""
        return column.reshape(-1, self.behavior.group_size, *column.shape[1:])

    def for_members(self, column: np.ndarray) -> np.ndarray:
        """Repeat a column [groups, ...] for each member, giving [agents, ...]."""
        return column.repeat(self.behavior.group_size, axis=0)

    def any_in_group(self, flags: np.ndarray) -> np.ndarray:
        """Return for each agent whether any member of its group has its flag set."""
        return self.for_members(self.by_group(flags).sum(axis=1) > 0)

    def step(self, actions: Actions) -> list[Entries]:
        rewards, ended = self.act(Actions(*map(self._for_everyone, actions)))
        shared = self.for_members(self.group_rewards())
        self.ages += 1
        is_over = self.playing & (ended | (self.ages >= self.step_limit))
        terminals = []
        if is_over.any():
            last = self._terminals(self.ids[is_over], rewards, ended)
            terminals.append(last._replace(group_rewards=shared[is_over]))
            self.playing &= ~is_over
            rewards, shared = rewards * self.playing, shared * self.playing
            if len(returning := self.ids[~self.any_in_group(self.playing)]):
                self._begin_episodes(returning)
        return [*terminals, self._decisions(rewards)._replace(group_rewards=shared[self.playing])]

    def _for_everyone(self, column: np.ndarray) -> np.ndarray:
        full = np.zeros((self.agents, column.shape[1]), column.dtype)
        full[self.playing] = column
        return full

    def _begin_episodes(self, ids: np.ndarray) -> None:
        self.playing[ids] = True
        super()._begin_episodes(ids)

    def _decisions(self, rewards: np.ndarray) -> Entries:
        ids = self.ids[self.playing]
        forbidden = self.forbidden()[ids] if self.behavior.masked else False
        return Entries(ids, self._seen_by(ids), rewards[ids], forbidden=forbidden)
