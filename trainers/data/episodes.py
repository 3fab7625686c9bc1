"""Adds up rewards into episodes. Every score that brainforge shows is read from here.

An agent's episode runs from its first decision to its terminal step, and its reward is all that
Unity's GetCumulativeReward holds by then. A group's episode lasts for as long as any member plays,
and an agent in no group is a group of one. A match is a group's episode, won or lost.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import optree

from brainforge.trainers.data.agent_table import AgentTable
from brainforge.trainers.data.experience import Columns, take
from brainforge.unity_envs.pool import Turn
from brainforge.unity_envs.steps import PLAYER_SHIFT, Steps

BrainKey = tuple[str, int]
"""A behaviour's name and a team."""


class AgentEpisodes(NamedTuple):
    """Finished episodes, with one row for each agent."""

    rewards: np.ndarray
    group_rewards: np.ndarray
    lengths: np.ndarray  # in decisions
    lessons: np.ndarray  # the lesson that it began in


class GroupEpisodes(NamedTuple):
    """Finished episodes, with one row for each group, however many members were left."""

    ids: np.ndarray  # below 0 for an agent in no group
    members: np.ndarray  # how many episodes of members it held
    mean_rewards: np.ndarray  # the mean of the members' own rewards
    returns: np.ndarray  # all group reward from its start to its end, whoever played then
    lengths: np.ndarray
    lessons: np.ndarray
    pairings: np.ndarray  # the pairing of opponents that it began with
    results: np.ndarray  # 1 for a win: the sign of the last own or group reward
    interrupted: np.ndarray  # It was stopped from outside, so its result is 0.
    was_cut: np.ndarray  # It reached the tracker's `max_length`.


class Episodes(NamedTuple):
    agents: AgentEpisodes
    groups: GroupEpisodes

    def of_lesson(self, lesson: int) -> "Episodes":
        """Return only the episodes that began since this lesson did."""
        if lesson == 0:
            return self
        return Episodes(
            agents=take(self.agents, np.flatnonzero(self.agents.lessons >= lesson)),
            groups=take(self.groups, np.flatnonzero(self.groups.lessons >= lesson)),
        )


class EpisodeTracker:
    """Follows every agent of a game. An episode longer than `max_length` is ended as it stands.

    for steps in turn.steps:
        episodes = tracker.add(steps)
    lost_ids = tracker.end_turn(turn)
    """

    def __init__(self, max_length: int | None = None) -> None:
        self.lesson = 0
        """The number of the lesson that is being sent to the players."""
        self.pairing = 0
        """The number of the opponents that self-play has chosen now."""
        self._brains: dict[BrainKey, _BrainTracker] = defaultdict(_BrainTracker)
        self._max_length = max_length
        self._lesson_of_round: dict[int, int] = {}

    def add(self, steps: Steps, invalid: np.ndarray | None = None) -> Episodes | None:
        """Return the episodes that these steps end. One with an `invalid` row is left out."""
        brain = self._brains[steps.brain.key]
        indices = brain.add_rewards(steps, invalid)
        if steps.done:
            return brain.end(steps)
        if len(new := brain.add_decisions(steps, indices)):
            rounds = [id_ >> PLAYER_SHIFT for id_ in steps.ids[new].tolist()]
            lessons = [self._lesson_of_round.setdefault(round_, self.lesson) for round_ in rounds]
            brain.begin(indices[new], lessons, self.pairing)
        return brain.cut(steps, self._max_length) if self._max_length else None

    def end_turn(self, turn: Turn) -> np.ndarray | None:
        """Drop the episodes that will never end, and return their agents' ids if there are any."""
        # A player hears of a new lesson only in the reply to this turn.
        if self.lesson and min(self._lesson_of_round.values(), default=0) < self.lesson:
            for steps in turn.steps:
                rounds = np.unique(steps.ids >> PLAYER_SHIFT).tolist()
                self._lesson_of_round |= dict.fromkeys(rounds, self.lesson)
        if not (turn.abandoned or turn.vanished):
            return None
        for round_ in turn.abandoned:
            self._lesson_of_round.pop(round_, None)
        lost = [brain.drop(turn) for brain in self._brains.values()]
        return np.concatenate(lost) if lost else None

    def open_groups(self, brain: BrainKey) -> list[int]:
        """Return the ids of the groups that are in an episode, as in `GroupEpisodes.ids`."""
        return self._brains[brain].open_groups()


@dataclass
class _FinishedMembers:
    """The members of one group whose own episodes are over."""

    lesson: int
    pairing: int
    count: int = 0
    total_reward: float = 0.0
    length: int = 0


class _BrainTracker:
    """The episodes of one team of one behaviour."""

    def __init__(self) -> None:
        self._agents = AgentTable(
            reward=0.0,
            group_reward=0.0,
            decisions=0,
            group=0,
            joined_at=0,  # the length of its group's episode when its own began
            group_reward_before=0.0,  # what its group had earned by then
            lesson=0,
            pairing=0,
            is_valid=True,
        )
        self._finished: dict[int, _FinishedMembers] = {}  # by group

    def add_rewards(self, steps: Steps, invalid: np.ndarray | None) -> np.ndarray:
        agents, indices = self._agents, self._agents.indices(steps.ids)
        agents["reward"][indices] += steps.rewards
        agents["group_reward"][indices] += steps.group_rewards
        if invalid is not None:
            agents["is_valid"][indices[invalid]] = False
        return indices

    def add_decisions(self, steps: Steps, indices: np.ndarray) -> np.ndarray:
        """Count a decision for each agent, and return the rows of those that are the first."""
        decisions = self._agents["decisions"][indices]
        self._agents["decisions"][indices] = decisions + 1
        self._agents["group"][indices] = steps.group_ids
        return (decisions == 0).nonzero()[0]

    def begin(self, indices: np.ndarray, lessons: list[int], pairing: int) -> None:
        agents = self._agents
        agents["lesson"][indices], agents["pairing"][indices] = lessons, pairing
        if np.count_nonzero(agents["group"][indices]):
            self._join_groups(indices.tolist())

    def _join_groups(self, newcomers: list[int]) -> None:
        """Tell each newcomer how far its group's episode has come, from a member that plays."""
        agents = self._agents
        others = sorted(set(agents.all_indices().tolist()).difference(newcomers))
        elders = dict(zip(agents["group"][others].tolist(), others, strict=True))
        for index, group in zip(newcomers, agents["group"][newcomers].tolist(), strict=True):
            if group and (elder := elders.get(group)) is not None:
                earned = agents["group_reward_before"][elder] + agents["group_reward"][elder]
                agents["group_reward_before"][index] = earned - agents["group_reward"][index]
                length = agents["joined_at"][elder] + agents["decisions"][elder]
                agents["joined_at"][index] = length - 1

    def cut(self, steps: Steps, max_length: int) -> Episodes | None:
        """End the episodes of the groups that have played for too long."""
        agents, indices = self._agents, self._agents.indices(steps.ids)
        is_long = agents["joined_at"][indices] + agents["decisions"][indices] > max_length
        if not is_long.any():
            return None
        groups = group_keys(steps.group_ids, steps.ids)
        rows = np.flatnonzero(np.isin(groups, groups[is_long]))
        agents["decisions"][indices[rows]] -= 1  # The last one has no outcome yet.
        return self.end(steps.take(rows))

    def end(self, steps: Steps) -> Episodes:
        agents, indices = self._agents, self._agents.indices(steps.ids)
        agents.release(steps.ids)
        # An agent that ends before its first decision has had no episode.
        counts = agents["is_valid"][indices] & (agents["decisions"][indices] > 0)
        if np.count_nonzero(counts) < len(counts):
            steps, indices = steps.take(np.flatnonzero(counts)), indices[counts]
        decisions, interrupted = agents["decisions"][indices], steps.interrupted | (not steps.done)
        members = AgentEpisodes(
            rewards=agents["reward"][indices],
            group_rewards=agents["group_reward"][indices],
            lengths=decisions,
            lessons=agents["lesson"][indices],
        )
        # The larger of the two decides a match, since the other may be a small penalty for time.
        is_own = abs(steps.rewards) > abs(steps.group_rewards)
        last_rewards = np.where(is_own, steps.rewards, steps.group_rewards)
        groups = GroupEpisodes(
            ids=group_keys(agents["group"][indices], steps.ids),
            members=np.ones(len(indices), int),
            mean_rewards=members.rewards,
            returns=agents["group_reward_before"][indices] + members.group_rewards,
            lengths=agents["joined_at"][indices] + decisions,
            lessons=members.lessons,
            pairings=agents["pairing"][indices],
            results=np.where(interrupted, 0, np.sign(last_rewards)),
            interrupted=interrupted,
            was_cut=interrupted & (not steps.done),
        )
        if self._finished or np.count_nonzero(groups.ids > 0):
            groups = self._merge_members(groups, steps)
        return Episodes(members, groups)

    def _merge_members(self, members: GroupEpisodes, last: Steps) -> GroupEpisodes:
        """Merge the members' rows into one for each group that has nobody left playing."""
        playing, last_rows = set(self.open_groups()), {}
        # A member that left just before the end is in the same turn, but has missed the result.
        sizes = abs(last.rewards), members.interrupted, abs(last.group_rewards)
        for row in np.lexsort(sizes).tolist():
            group, began = int(members.ids[row]), (members.lessons[row], members.pairings[row])
            finished = self._finished.setdefault(group, _FinishedMembers(*began))
            finished.lesson = min(finished.lesson, members.lessons[row])
            finished.pairing = min(finished.pairing, members.pairings[row])
            finished.count += 1
            finished.total_reward += members.mean_rewards[row]
            finished.length = max(finished.length, members.lengths[row])
            if group not in playing:
                last_rows[group] = row
        rows = np.array(sorted(last_rows.values()), np.intp)
        ended = [self._finished[group] for group in members.ids[rows].tolist()]
        self._forget_groups_except(playing)
        return take(members, rows)._replace(
            members=np.array([group.count for group in ended], np.int64),
            pairings=np.array([group.pairing for group in ended], np.int64),
            mean_rewards=np.array([group.total_reward / group.count for group in ended]),
            lengths=np.array([group.length for group in ended], np.int64),
            lessons=np.array([group.lesson for group in ended], np.int64),
        )

    def drop(self, turn: Turn) -> np.ndarray:
        ids = self._agents.ids()
        lost = ids[np.isin(ids >> PLAYER_SHIFT, turn.abandoned) | np.isin(ids, turn.vanished)]
        self._agents.release(lost)
        self._forget_groups_except(set(self.open_groups()))
        return lost

    def open_groups(self) -> list[int]:
        agents = self._agents
        groups = group_keys(agents["group"][agents.all_indices()], agents.ids())
        return list(dict.fromkeys(groups.tolist()))

    def _forget_groups_except(self, playing: set[int]) -> None:
        self._finished = {id_: group for id_, group in self._finished.items() if id_ in playing}


def join_rows(parts: Sequence[Columns]) -> Columns:
    """Concatenate tuples of columns, such as `Episodes`."""
    return optree.tree_map(lambda *columns: np.concatenate(columns), *parts)


def group_keys(groups: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Return each agent's group id, or a negative id of its own if it is in no group."""
    return np.where(groups, groups, ~ids)
