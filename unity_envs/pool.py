"""A pool steps any number of players, and exchanges their agents' data in batches.

with find_game(settings, scene)(logs) as pool:
    while not pool.closed:
        turn = pool.wait()
        pool.reply({steps.brain: policy(steps) for steps in turn.steps if not steps.done})
"""

from abc import abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import count

from brainforge.config.sections.parameters import Sampler
from brainforge.unity_envs.steps import PLAYER_SHIFT, Actions, Brain, Steps
from brainforge.unity_envs.wire.side_channels import GameStat

ROUNDS_PER_POOL = 1 << 16
"""Pools of one run share no id or seed if their first rounds are this far apart."""


@dataclass
class Turn:
    """A turn holds all that the ready players sent. Terminal steps come before decisions."""

    steps: list[Steps] = field(default_factory=list)
    stats: list[GameStat] = field(default_factory=list)
    abandoned: list[int] = field(default_factory=list)
    """The rounds whose open episodes will never finish, because the player was reset or lost."""
    vanished: list[int] = field(default_factory=list)
    """The ids of agents that left in mid-episode without a terminal step."""
    is_paused: bool = False
    """True in the one turn that finds all players silent, as when the Editor is paused."""


class Pool(AbstractContextManager["Pool"]):
    """A pool is any source of steps. Each `wait` is followed by one `reply`."""

    closed = False
    """Whether the game was closed by its user."""
    players = 1
    """The number of games that step independently, each in a round of its own."""

    @abstractmethod
    def set_parameters(self, samplers: Mapping[str, Sampler]) -> None:
        """Change these environment parameters in every player, and leave the others as is."""

    @abstractmethod
    def reset(self) -> None:
        """Make every player abandon its episodes at its next request."""

    @abstractmethod
    def wait(self) -> Turn:
        """Return a turn as soon as a player is ready, or an empty one after a short timeout."""

    @abstractmethod
    def reply(self, actions: Mapping[Brain, Actions]) -> None:
        """Send the actions for the last turn's decisions, so that those players continue."""

    def resize(self, count: int) -> None:
        """Start or retire players until there are `count`, without waiting for them.

        The next turn reports the unfinished episodes of the retired players.
        """
        raise NotImplementedError

    @property
    def is_changing(self) -> bool:
        """Return whether a new player has yet to take its first step, or a retired one to exit."""
        return False

    @property
    def held_bytes(self) -> int:
        """Return the memory that the players' processes use."""
        return 0

    @abstractmethod
    def close(self) -> None: ...

    def __exit__(self, *exception: object) -> None:
        self.close()


class Rounds:
    """Numbers the rounds from `first` up, and reuses ended ones once it runs out of numbers.

    A round is one player's time between two resets or restarts. Ids and seeds derive from it.
    """

    def __init__(self, first: int = 0) -> None:
        assert 0 <= first <= (1 << 63 - PLAYER_SHIFT) - ROUNDS_PER_POOL  # Ids must fit in int64.
        self.first = first
        self._abandoned: list[int] = []
        self._numbers = (first + n % ROUNDS_PER_POOL for n in count())
        self._under_way: set[int] = set()

    def begin(self) -> int:
        round_ = next(n for n in self._numbers if n not in self._under_way)
        self._under_way.add(round_)
        return round_

    def abandon(self, round_: int) -> None:
        self._under_way.remove(round_)
        self._abandoned.append(round_)

    def take_abandoned(self) -> list[int]:
        abandoned, self._abandoned = self._abandoned, []
        return abandoned
