"""Works out each row's team-mates, though they join, leave and decide at different turns."""

import numpy as np

from brainforge.trainers.data.experience import NO_ROW, Experience


class Groups:
    """Finds the members and the shared rewards of the groups in a block.

    A tick is a turn at which some member of a group sent an entry. A row represents its agent from
    its own tick until the agent's next entry.
    """

    def __init__(self, experience: Experience) -> None:
        self._experience = experience
        self._turns = turns = experience.turns - experience.turns.min()
        carried = len(experience.carried_from)
        turns[:carried] = turns[:carried].max(initial=0)  # They all apply from the block's start.
        span = turns.max() + 2
        _, group = np.unique(experience.groups, return_inverse=True)
        ticks, self._first = np.unique(group * span + turns, return_inverse=True)
        until = np.where(experience.next_row == NO_ROW, span - 1, turns[experience.next_row])
        self._after = np.searchsorted(ticks, group * span + until)
        self._tick_count = len(ticks)

    def members(self, places: int) -> np.ndarray:
        """Return each row's group [rows, at least `places`]: itself, its team-mates, then NO_ROW.

        At an episode's last row, they are those whose future counts: whoever plays on or was only
        interrupted. An agent that has truly ended is not among them, even in its own row.
        """
        block = self._experience
        rows = np.arange(len(block.done))
        others = self._rows_by_tick()[self._first]
        is_newcomer = (block.ages[others] == 0) & (self._turns[others] == self._turns[:, None])
        is_apart = np.where(block.done[:, np.newaxis], is_newcomer, block.done[others])
        others = np.where(is_apart | (others == rows[:, np.newaxis]), NO_ROW, others)
        others = -np.sort(-others, axis=1)
        mates = max(places - 1, (others != NO_ROW).sum(axis=1).max())
        others = np.pad(others, ((0, 0), (0, mates)), constant_values=NO_ROW)[:, :mates]
        return np.column_stack([np.where(block.terminal, NO_ROW, rows), others])

    def rewards(self) -> np.ndarray:
        """Return the group reward plus the own rewards of all steps that began during each step."""
        block = self._experience
        own = np.bincount(self._first, block.rewards - block.group_rewards, self._tick_count)
        before = np.concatenate([[0], np.cumsum(own)])
        return (block.group_rewards + before[self._after] - before[self._first]).astype(np.float32)

    def _rows_by_tick(self) -> np.ndarray:
        """Return the rows that apply at each tick, [ticks, most members], padded with NO_ROW."""
        block = self._experience
        spans = np.where(block.done, ~block.terminal, self._after - self._first)
        rows = np.repeat(np.arange(len(spans)), spans)
        ticks = self._first[rows] + _count_within(rows)
        order = np.argsort(ticks, kind="stable")
        rows, ticks = rows[order], ticks[order]
        places = _count_within(ticks)
        table = np.full((self._tick_count, places.max(initial=0) + 1), NO_ROW)
        table[ticks, places] = rows
        return table


def _count_within(sorted_keys: np.ndarray) -> np.ndarray:
    """Count 0, 1, 2, ... along each run of equal keys."""
    return np.arange(len(sorted_keys)) - np.searchsorted(sorted_keys, sorted_keys)
