"""Any number of players behind one interface that deals in batches.

with find_game(settings, scene)(logs) as pool:
    while not pool.closed:
        turn = pool.wait()
        pool.reply({steps.brain: policy(steps) for steps in turn.steps if not steps.done})
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from brainforge.config.settings import Sampler
from brainforge.unity_envs.steps import Actions, Brain, Steps
from brainforge.unity_envs.wire.side_channels import GameStat


@dataclass
class Turn:
    """All that the ready players sent. Terminal steps come before decisions."""

    steps: list[Steps] = field(default_factory=list)
    stats: list[GameStat] = field(default_factory=list)
    abandoned: list[int] = field(default_factory=list)
    """Rounds whose unfinished episodes will never go on: their player was reset or lost."""
    vanished: list[int] = field(default_factory=list)
    """Single agents that have left in mid-episode, with no terminal step."""


class Pool(ABC):
    """Any source of steps. Each `wait` is followed by one `reply`."""

    closed = False
    """Whether the game was closed by its user."""
    players = 1
    """The games that step apart from each other, each in a round of its own."""

    @abstractmethod
    def set_parameters(self, samplers: Mapping[str, Sampler]) -> None:
        """Changes these parameters in every player, and leaves the others as they are."""

    @abstractmethod
    def reset(self) -> None:
        """Has every player abandon its episodes at its next request."""

    @abstractmethod
    def wait(self) -> Turn:
        """Returns as soon as a player is ready, or empty-handed after a moment."""

    @abstractmethod
    def reply(self, actions: Mapping[Brain, Actions]) -> None:
        """Takes the actions for the last turn's decisions, and lets their players go on."""

    def resize(self, count: int) -> None:
        """Starts or retires players until there are `count`, and waits for none of them.

        The next turn reports the unfinished episodes of those that were retired.
        """
        raise NotImplementedError

    @property
    def is_changing(self) -> bool:
        """Whether a player has yet to take its first step, or to leave."""
        return False

    @property
    def held_bytes(self) -> int:
        """The memory of the players' own processes."""
        return 0

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
