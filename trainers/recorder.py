"""Writes one behaviour's steps into blocks of `Experience`, and keeps each episode's score."""

from typing import NamedTuple

import numpy as np
import optree

from brainforge.trainers.agent_table import AgentTable
from brainforge.trainers.experience import NO_ROW, Experience, invert_links, take
from brainforge.trainers.policy import Decisions
from brainforge.unity_envs.steps import Steps, as_floats


class Episodes(NamedTuple):
    rewards: np.ndarray
    group_rewards: np.ndarray
    lengths: np.ndarray


class _Rows(NamedTuple):
    """Rows as they arrive: the reward and the link still point back in time."""

    decisions: Decisions
    rewards: np.ndarray
    previous_row: np.ndarray
    terminal: np.ndarray
    ages: np.ndarray


class Recorder:
    """
    recorder.add(steps, decisions)      # at every turn
    if recorder.pending_steps > 1000:
        experience = recorder.take_block()
    """

    def __init__(self, expected_steps: int) -> None:
        self.pending_steps = 0
        """Decisions in this block whose outcome has arrived."""
        self._agents = AgentTable(
            row=np.intp(NO_ROW),
            reward=np.float64(0),
            group_reward=np.float64(0),
            length=np.int64(0),
        )
        self._capacity = 2 * expected_steps  # Memory that is never written costs nothing.
        self._columns: list[np.ndarray] = []
        self._size = 0
        self._carried_from = np.zeros(0, np.intp)

    def add(self, steps: Steps, decisions: Decisions) -> Episodes | None:
        """Records the agents' entries, and returns the episodes that they end."""
        agents, slots = self._agents, self._agents.slots(steps.ids)
        previous = agents["row"][slots]
        # The reward that comes with an episode's first decision was earned by no action.
        has_acted = previous != NO_ROW
        terminal = ~steps.interrupted if steps.done else np.zeros(len(steps), bool)
        ages = agents["length"][slots] + has_acted
        rewards = steps.rewards + steps.group_rewards
        first = self._append(_Rows(decisions, rewards, previous, terminal, ages))
        self.pending_steps += int(np.count_nonzero(has_acted))
        agents["row"][slots] = np.arange(first, self._size)
        agents["reward"][slots] += steps.rewards * has_acted
        agents["group_reward"][slots] += steps.group_rewards * has_acted
        agents["length"][slots] = ages
        if not steps.done:
            return None
        scored = slots[has_acted & ~np.isnan(agents["reward"][slots])]
        agents.release(steps.ids)
        return Episodes(*(agents[name][scored] for name in ("reward", "group_reward", "length")))

    def spoil(self, steps: Steps) -> None:
        """Cuts these agents' episodes in place of recording them, and leaves them unscored."""
        slots = self._agents.slots(steps.ids)
        self._agents["row"][slots] = NO_ROW
        self._agents["reward"][slots] = np.nan
        if steps.done:
            self._agents.release(steps.ids)

    def abandon(self, round_: int) -> None:
        self._agents.release_round(round_)

    def forget(self, ids: np.ndarray) -> None:
        self._agents.release(ids)

    def take_block(self) -> Experience:
        """Hands over all steps so far. Decisions that still await their outcome stay, too."""
        rows = self._layout.unflatten([column[: self._size] for column in self._columns])
        assert isinstance(rows, _Rows)
        next_row = invert_links(rows.previous_row)
        rewards = np.where(next_row == NO_ROW, np.float32(0), rows.rewards[next_row])
        block = Experience(
            *rows.decisions, rewards, next_row, rows.terminal, rows.ages, self._carried_from
        )

        slots = self._agents.slots(self._agents.ids())
        slots = slots[self._agents["row"][slots] != NO_ROW]
        self._carried_from = self._agents["row"][slots]
        self._agents["row"][slots] = np.arange(len(slots))
        self._columns, self._size, self.pending_steps = [], 0, 0
        carried = take(rows, self._carried_from)
        self._append(carried._replace(previous_row=np.full(len(slots), NO_ROW)))
        return block

    def _append(self, rows: _Rows) -> int:
        arrays, self._layout = optree.tree_flatten(rows)
        start, stop = self._size, self._size + len(rows.rewards)
        if stop > self._capacity or not self._columns:
            self._allocate(self._columns or arrays, max(self._capacity, 2 * stop))
        for index, array in enumerate(arrays):
            if array.dtype != self._columns[index].dtype:  # a camera changed its compression
                self._columns[index], array = as_floats(self._columns[index]), as_floats(array)
            self._columns[index][start:stop] = array
        self._size = stop
        return start

    def _allocate(self, arrays: list[np.ndarray], capacity: int) -> None:
        self._capacity = capacity
        self._columns = [np.empty((capacity, *array.shape[1:]), array.dtype) for array in arrays]
        for column, array in zip(self._columns, arrays, strict=True):
            column[: self._size] = array[: self._size]
