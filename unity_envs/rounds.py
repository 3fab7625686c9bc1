"""Numbers the rounds of a pool's players. Agents' ids and players' seeds derive from them.

A round is the time that one player runs between two resets or restarts.
"""

from itertools import count

from brainforge.unity_envs.steps import PLAYER_SHIFT

ROUNDS_PER_POOL = 1 << 16
"""Pools of one run share no id or seed if their first rounds are this far apart."""


class Rounds:
    """Counts rounds up from `first`, and reuses the ended ones once it runs out of numbers."""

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
