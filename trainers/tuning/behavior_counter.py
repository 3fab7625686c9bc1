"""Counts the agents, groups and teams of a game's behaviours."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from mlagents_envs.base_env import BehaviorSpec

from brainforge.unity_envs.pool import Turn
from brainforge.unity_envs.steps import PLAYER_SHIFT


class BehaviorInfo(NamedTuple):
    """What the fitter knows of a behaviour. Its name is left out on purpose."""

    spec: BehaviorSpec
    agents: int  # in all players together
    teams: tuple[int, ...] = (0,)
    has_groups: bool = False
    has_rivals: bool = False
    lacks_rewards: bool = False  # in a long stretch of random play


@dataclass
class _Count:
    live: set[int] = field(default_factory=set)
    most_in_a_player: int = 1
    teams: set[int] = field(default_factory=set)
    has_groups: bool = False


class BehaviorCounter:
    """Builds a `BehaviorInfo` for each behaviour from the turns that it is shown."""

    def __init__(self, players: int) -> None:
        self._players = players
        self._specs: dict[str, BehaviorSpec] = {}
        self._counts: dict[str, _Count] = defaultdict(_Count)

    def add(self, turn: Turn) -> None:
        for steps in turn.steps:
            self._specs[steps.brain.name] = steps.brain.spec
            count = self._counts[steps.brain.name]
            count.teams.add(steps.brain.team)
            count.has_groups |= bool(steps.group_ids.any())
            change = count.live.difference_update if steps.done else count.live.update
            change(steps.ids.tolist())
        for count in self._counts.values():
            count.live.difference_update(turn.vanished)
            # Agents are counted by player, so it does not matter which players were ready first.
            by_player = Counter(id_ >> PLAYER_SHIFT for id_ in count.live)
            count.most_in_a_player = max([count.most_in_a_player, *by_player.values()])

    def info(self, name: str) -> BehaviorInfo:
        count, counts = self._counts[name], self._counts.values()
        teams = [frozenset(other.teams) for other in counts]
        has_uneven_sides = all(len(own) == 1 for own in teams) and len(set(teams)) > 1
        return BehaviorInfo(
            self._specs[name],
            count.most_in_a_player * self._players,
            tuple(sorted(count.teams)),
            count.has_groups,
            has_rivals=len(count.teams) > 1 or has_uneven_sides,
        )
