"""Writes one behaviour's steps into blocks of `Experience`, and keeps each episode's score."""

from typing import NamedTuple

import numpy as np
import optree

from brainforge.trainers.acting.network_policy import Decisions
from brainforge.trainers.data.agent_table import AgentTable
from brainforge.trainers.data.experience import NO_ROW, Experience, invert_links, take
from brainforge.unity_envs.steps import Steps, as_floats


class Episodes(NamedTuple):
    rewards: np.ndarray
    group_rewards: np.ndarray
    lengths: np.ndarray
    last_rewards: np.ndarray  # of the last step alone, group reward included
    interrupted: np.ndarray
    in_group: np.ndarray
    group_is_over: np.ndarray  # no team-mate plays on; true for an agent in no group
    speaks_for_group: np.ndarray  # of those, one for each group: the member that played longest

    @property
    def group_returns(self) -> np.ndarray:
        """One for each group that has ended, however many of its members were left."""
        return self.group_rewards[self.speaks_for_group]


class _Rows(NamedTuple):
    """Rows as they arrive: the rewards and the link still point back in time."""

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
    """
    recorder.add(steps, decisions, turn)
    if recorder.pending_steps > 1000:
        experience = recorder.take_block()
    """

    def __init__(self, expected_steps: int) -> None:
        self.expected_steps = expected_steps
        self.pending_steps = 0
        """Decisions in this block whose outcome has arrived."""
        self._agents = AgentTable(
            row=np.intp(NO_ROW),
            reward=np.float64(0),
            group_reward=np.float64(0),
            length=np.int64(0),
            cut_at=np.int64(0),  # its length when the block began
            group=np.int64(0),
        )
        self._capacity = 2 * expected_steps  # Memory that is never written costs nothing.
        self._columns: list[np.ndarray] = []
        self._size = self._next_turn = 0
        self.carried_from = np.zeros(0, np.intp)
        """The rows of the latest block whose episodes go on."""

    @property
    def agents(self) -> int:
        """Those that are in an episode."""
        return len(self._agents)

    @property
    def unfinished_steps(self) -> int:
        """Those of the episodes in progress."""
        slots = self._agents.slots(self._agents.ids())
        return int(self._agents["length"][slots].sum())

    def add(
        self, steps: Steps, decisions: Decisions, turn: int, version: int = 0
    ) -> Episodes | None:
        """Records the agents' entries, and returns the episodes that they end."""
        agents, slots = self._agents, self._agents.slots(steps.ids)
        previous = agents["row"][slots]
        # The reward that comes with an episode's first decision was earned by no action.
        has_acted = previous != NO_ROW
        ages = agents["length"][slots] + has_acted
        group_ids = agents["group"][slots] if steps.done else steps.group_ids
        first = self._append(
            _Rows(
                *(decisions, steps.rewards, steps.group_rewards, previous),
                *(np.full(len(steps), steps.done), steps.interrupted, steps.ids, group_ids),
                *(np.full(len(steps), turn), ages, np.full(len(steps), version)),
            )
        )
        self.pending_steps += int(np.count_nonzero(has_acted))
        agents["row"][slots] = np.arange(first, self._size)
        agents["reward"][slots] += steps.rewards * has_acted
        agents["group_reward"][slots] += steps.group_rewards * has_acted
        agents["length"][slots] = ages
        agents["group"][slots] = group_ids
        return self._end_episodes(steps, slots, has_acted) if steps.done else None

    def _end_episodes(self, steps: Steps, slots: np.ndarray, has_acted: np.ndarray) -> Episodes:
        agents = self._agents
        agents.release(steps.ids)
        group_ids = agents["group"][slots]
        in_group = plays_on = group_ids != 0
        scored = has_acted & ~np.isnan(agents["reward"][slots])
        speaks = ~in_group
        if in_group.any():
            plays_on = in_group & np.isin(group_ids, agents["group"][agents.slots(agents.ids())])
            rows = np.flatnonzero(scored & ~plays_on)
            rows = rows[np.argsort(-agents["length"][slots[rows]], kind="stable")]
            speaks[rows[np.unique(group_ids[rows], return_index=True)[1]]] = True
        episodes = Episodes(
            agents["reward"][slots],
            agents["group_reward"][slots],
            agents["length"][slots],
            last_rewards=steps.rewards + steps.group_rewards,
            interrupted=steps.interrupted,
            in_group=in_group,
            group_is_over=~plays_on,
            speaks_for_group=speaks,
        )
        return episodes if scored.all() else take(episodes, np.flatnonzero(scored))

    def extend(self, block: Experience, going_on: np.ndarray) -> None:
        """Takes in another recorder's block, and joins its episodes to their earlier pieces.

        `going_on` is that recorder's `carried_from`. Its agents and groups must be its own.
        """
        agents, carried = self._agents, len(block.carried_from)
        fresh = np.arange(carried, len(block.next_row))
        slots = agents.slots(block.agents[:carried])
        places = np.concatenate([agents["row"][slots], self._size + np.arange(len(fresh))])
        if len(fresh):
            previous = invert_links(block.next_row)[fresh]
            turns = block.turns[fresh] - block.turns[carried] + self._next_turn
            self._next_turn = turns[-1] + 1
            ids, groups, done = block.agents[fresh], block.groups[fresh], block.done[fresh]
            self._append(
                _Rows(
                    take(Decisions(*block[:3]), fresh),
                    (block.rewards - block.group_rewards)[previous],
                    block.group_rewards[previous],
                    np.where(previous == NO_ROW, NO_ROW, places[previous]),
                    *(
                        done,
                        done & ~block.terminal[fresh],
                        ids,
                        np.where(groups == ~ids, 0, groups),
                    ),
                    *(turns, block.ages[fresh], block.versions[fresh]),
                )
            )
        self.pending_steps += len(block.steps)
        agents.release(block.agents[block.done])
        agents.release(np.setdiff1d(block.agents[:carried], block.agents[going_on]))
        slots = agents.slots(block.agents[going_on])
        agents["row"][slots], agents["length"][slots] = places[going_on], block.ages[going_on]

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

    def steps_in_short_pieces(self, shortest: int) -> int:
        """Those of unfinished episodes that have fewer than `shortest` steps in this block."""
        agents, slots = self._agents, self._agents.slots(self._agents.ids())
        pieces = agents["length"][slots] - agents["cut_at"][slots]
        return int(pieces[pieces < shortest].sum())

    def take_block(self) -> Experience:
        """Hands over all steps so far. Decisions that still await their outcome stay, too."""
        rows = self._layout.unflatten([column[: self._size] for column in self._columns])
        assert isinstance(rows, _Rows)
        next_row = invert_links(rows.previous_row)
        own, shared = (
            np.where(next_row == NO_ROW, np.float32(0), rewards[next_row])
            for rewards in (rows.rewards, rows.group_rewards)
        )
        block = Experience(
            *rows.decisions,
            rewards=own + shared,
            group_rewards=shared,
            next_row=next_row,
            done=rows.done,
            terminal=rows.done & ~rows.interrupted,
            groups=np.where(rows.group_ids, rows.group_ids, ~rows.ids),
            turns=rows.turns,
            ages=rows.ages,
            agents=rows.ids,
            versions=rows.versions,
            importance=np.ones(self._size, np.float32),
            carried_from=self.carried_from,
        )

        slots = self._agents.slots(self._agents.ids())
        slots = slots[self._agents["row"][slots] != NO_ROW]
        self.carried_from = self._agents["row"][slots]
        self._agents["cut_at"][slots] = self._agents["length"][slots]
        self._agents["row"][slots] = np.arange(len(slots))
        self._columns, self._size, self.pending_steps = [], 0, 0
        carried = take(rows, self.carried_from)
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
