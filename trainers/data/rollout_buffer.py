"""Records one behaviour's steps as they are played, and hands them over as `Experience`."""

from typing import Any, NamedTuple

import numpy as np
import optree

from brainforge.models.columns import Choices, Inputs
from brainforge.trainers.data.agent_table import AgentTable
from brainforge.trainers.data.episodes import group_keys
from brainforge.trainers.data.experience import NO_ROW, Experience, invert_links, take
from brainforge.unity_envs.steps import Steps, as_floats


class Decisions(NamedTuple):
    """What a policy saw and chose, with one row for each agent."""

    inputs: Inputs
    choices: Choices
    log_probs: np.ndarray


class _Rows(NamedTuple):
    """Rows as they arrive, with rewards and links that point back. A scalar fills its column."""

    decisions: Decisions
    rewards: np.ndarray
    group_rewards: np.ndarray
    previous_row: np.ndarray
    done: np.ndarray
    interrupted: np.ndarray
    ids: np.ndarray
    group_ids: np.ndarray
    turns: np.ndarray
    ages: np.ndarray
    versions: np.ndarray


class RolloutBuffer:
    """Grows by a row for each decision and each terminal step, until its block is taken.

    buffer.add(steps, decisions, turn)
    if buffer.pending_steps > 1000:
        experience = buffer.take_block()
    """

    def __init__(self, expected_steps: int) -> None:
        self.expected_steps = expected_steps
        self.pending_steps = 0
        """The number of decisions in this block whose outcome has arrived."""
        self.taken_steps = 0
        """The number of steps in all earlier blocks."""
        self.carried_from = np.zeros(0, np.intp)
        """The rows of the previous block whose episodes go on in this one."""
        self._agents = AgentTable(row=NO_ROW, age=0, age_at_block_start=0, group=0)
        self._capacity = 2 * expected_steps  # Memory that is never written costs nothing.
        self._columns: list[np.ndarray] = []
        self._size = self._next_turn = 0

    @property
    def agents(self) -> int:
        """The number of agents that are in an episode."""
        return len(self._agents)

    @property
    def unfinished_steps(self) -> int:
        """The number of steps that the episodes in progress have had so far."""
        return int(self._agents["age"][self._agents.all_indices()].sum())

    @property
    def row_bytes(self) -> int:
        return sum(column.nbytes for column in self._columns) // self._capacity

    def steps_in_short_pieces(self, shortest: int) -> int:
        """Count the steps of unfinished episodes that have fewer than `shortest` in this block."""
        agents, indices = self._agents, self._agents.all_indices()
        pieces = agents["age"][indices] - agents["age_at_block_start"][indices]
        return int(pieces[pieces < shortest].sum())

    def add(
        self, steps: Steps, decisions: Decisions, turn: int, version: int = 0, invalid: Any = None
    ) -> None:
        """Append a row for each agent that is not `invalid`, linked to its previous row."""
        if invalid is not None:
            self._invalidate(steps.take(np.flatnonzero(invalid)))
            valid = np.flatnonzero(~invalid)
            steps, decisions = steps.take(valid), take(decisions, valid)
        agents, indices = self._agents, self._agents.indices(steps.ids)
        previous = agents["row"][indices]
        has_acted = previous != NO_ROW
        ages = agents["age"][indices] + has_acted
        group_ids = agents["group"][indices] if steps.done else steps.group_ids
        rows = _Rows(
            decisions=decisions,
            rewards=steps.rewards,
            group_rewards=steps.group_rewards,
            previous_row=previous,
            done=np.asarray(steps.done),
            interrupted=steps.interrupted,
            ids=steps.ids,
            group_ids=group_ids,
            turns=np.asarray(turn),
            ages=ages,
            versions=np.asarray(version),
        )
        first = self._append(rows)
        self.pending_steps += int(np.count_nonzero(has_acted))
        if steps.done:
            agents.release(steps.ids)
        else:
            agents["row"][indices] = np.arange(first, self._size)
            agents["age"][indices] = ages
            agents["group"][indices] = group_ids

    def extend(self, block: Experience, going_on: np.ndarray) -> None:
        """Append another buffer's block, and join its episodes to their earlier pieces.

        `going_on` is that buffer's `carried_from`. No other buffer may have its agents or groups.
        """
        agents, carried = self._agents, len(block.carried_from)
        new = np.arange(carried, len(block.next_row))
        indices = agents.indices(block.agents[:carried])
        places = np.concatenate([agents["row"][indices], self._size + np.arange(len(new))])
        if len(new):
            previous = invert_links(block.next_row)[new]
            turns = block.turns[new] - block.turns[carried] + self._next_turn
            self._next_turn = turns[-1] + 1
            rows = _Rows(
                decisions=take(Decisions(block.inputs, block.choices, block.log_probs), new),
                rewards=(block.rewards - block.group_rewards)[previous],
                group_rewards=block.group_rewards[previous],
                previous_row=np.where(previous == NO_ROW, NO_ROW, places[previous]),
                done=block.done[new],
                interrupted=block.done[new] & ~block.terminal[new],
                ids=block.agents[new],
                group_ids=np.where(block.groups == ~block.agents, 0, block.groups)[new],
                turns=turns,
                ages=block.ages[new],
                versions=block.versions[new],
            )
            self._append(rows)
        self.pending_steps += len(block.steps)
        agents.release(block.agents[block.done])
        agents.release(np.setdiff1d(block.agents[:carried], block.agents[going_on]))
        indices = agents.indices(block.agents[going_on])
        agents["row"][indices], agents["age"][indices] = places[going_on], block.ages[going_on]

    def _invalidate(self, steps: Steps) -> None:
        """Cut these agents' trajectories where their rows would have been."""
        indices = self._agents.indices(steps.ids)
        self._agents["row"][indices] = NO_ROW
        if steps.done:
            self._agents.release(steps.ids)

    def forget(self, ids: np.ndarray) -> None:
        self._agents.release(ids)

    def take_block(self) -> Experience:
        """Hand over all steps so far. Decisions that await their outcome begin the next block."""
        rows = self._layout.unflatten([column[: self._size] for column in self._columns])
        assert isinstance(rows, _Rows)
        next_row = invert_links(rows.previous_row)
        own = np.where(next_row == NO_ROW, np.float32(0), rows.rewards[next_row])
        shared = np.where(next_row == NO_ROW, np.float32(0), rows.group_rewards[next_row])
        block = Experience(
            **rows.decisions._asdict(),
            rewards=own + shared,
            group_rewards=shared,
            next_row=next_row,
            done=rows.done,
            terminal=rows.done & ~rows.interrupted,
            groups=group_keys(rows.group_ids, rows.ids),
            turns=rows.turns,
            ages=rows.ages,
            agents=rows.ids,
            versions=rows.versions,
            importance=np.ones(self._size, np.float32),
            carried_from=self.carried_from,
        )

        agents, indices = self._agents, self._agents.all_indices()
        indices = indices[agents["row"][indices] != NO_ROW]
        self.carried_from = agents["row"][indices]
        agents["age_at_block_start"][indices] = agents["age"][indices]
        agents["row"][indices] = np.arange(len(indices))
        self.taken_steps += self.pending_steps
        self._columns, self._size, self.pending_steps = [], 0, 0
        carried = take(rows, self.carried_from)
        self._append(carried._replace(previous_row=np.full(len(indices), NO_ROW)))
        return block

    def _append(self, rows: _Rows) -> int:
        arrays, self._layout = optree.tree_flatten(rows)
        start, stop = self._size, self._size + len(rows.rewards)
        if stop > self._capacity or not self._columns:
            self._allocate(self._columns or arrays, max(self._capacity, 2 * stop))
        for index, array in enumerate(arrays):
            if array.dtype != self._columns[index].dtype:  # A camera changed its compression.
                self._columns[index], array = as_floats(self._columns[index]), as_floats(array)
            self._columns[index][start:stop] = array
        self._size = stop
        return start

    def _allocate(self, arrays: list[np.ndarray], capacity: int) -> None:
        self._capacity, earlier = capacity, self._columns
        self._columns = [np.empty((capacity, *array.shape[1:]), array.dtype) for array in arrays]
        for column, filled in zip(self._columns, earlier, strict=False):
            column[: self._size] = filled[: self._size]
