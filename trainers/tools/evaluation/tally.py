"""Chooses the episodes that count, and follows them to their ends.

The first episodes to end are the short ones. So an episode is chosen as it begins, before anything
is known of it, and each agent gets an equal share however fast it plays.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

import numpy as np

from brainforge.trainers.data.agent_table import AgentTable
from brainforge.unity_envs.steps import PLAYER_SHIFT, Steps


class Outcome(NamedTuple):
    """One episode. A group's has its members' mean reward, and the rest from the last to end."""

    reward: float
    group_reward: float
    length: int
    in_group: bool
    result: int  # 1 for a win, 0 for a draw and -1 for a loss
    was_cut: bool


@dataclass
class _Episode:
    """Of one agent, or of the members of a group that began together."""

    party: int
    members: list[int]
    ended: list[Outcome] = field(default_factory=list)


class Tally:
    """One behaviour's episodes."""

    def __init__(self, wanted: int, longest: int, seed: int) -> None:
        self.outcomes: list[Outcome] = []
        self._wanted, self._longest, self._random = wanted, longest, np.random.default_rng(seed)
        self._agents = AgentTable(
            reward=np.float64(0),
            group_reward=np.float64(0),
            entries=np.int64(0),
            party=np.int64(0),  # its group's id or, below 0, its own
        )
        self._chosen: dict[int, _Episode] = {}  # by each member that plays on
        self._shares = Counter[int]()  # the episodes chosen of each party

    @property
    def is_full(self) -> bool:
        return len(self.outcomes) >= self._wanted

    def add(self, turn: Sequence[Steps]) -> None:
        """Takes one turn's steps, of all teams."""
        agents, beginners = self._agents, defaultdict(list)
        for steps in turn:
            slots = agents.slots(steps.ids)
            agents["reward"][slots] += steps.rewards
            agents["group_reward"][slots] += steps.group_rewards
            agents["entries"][slots] += 1
            if steps.done:
                self._end(steps)
                continue
            parties = np.where(steps.group_ids, steps.group_ids, ~steps.ids)
            agents["party"][slots], entries = parties, agents["entries"][slots]
            for row in np.flatnonzero(entries == 1):
                beginners[int(parties[row])].append(int(steps.ids[row]))
            if entries.max() > self._longest:
                self._end(steps.take(np.flatnonzero(entries > self._longest)))
        if beginners and self._shares.total() < self._wanted:
            self._choose(beginners)

    def forget(self, ids: Sequence[int], rounds: Sequence[int]) -> None:
        """For agents and players that left in mid-episode. Later episodes take their places."""
        lost = [i for i in self._agents.ids().tolist() if i in ids or i >> PLAYER_SHIFT in rounds]
        self._agents.release(np.array(lost))
        for id_ in lost:
            if episode := self._chosen.get(id_):
                self._shares[episode.party] -= 1
                self._chosen = {i: one for i, one in self._chosen.items() if one is not episode}

    def _choose(self, beginners: dict[int, list[int]]) -> None:
        slots = self._agents.slots(self._agents.ids())
        share = math.ceil(self._wanted / len(set(self._agents["party"][slots].tolist())))
        due = [party for party in beginners if self._shares[party] < share]
        self._random.shuffle(due)  # or the last places would always go to one team
        for party in due[: self._wanted - self._shares.total()]:
            self._shares[party] += 1
            self._chosen |= dict.fromkeys(beginners[party], _Episode(party, beginners[party]))

    def _end(self, steps: Steps) -> None:
        agents = self._agents
        results = np.sign(steps.rewards + steps.group_rewards) * (steps.done & ~steps.interrupted)
        for id_, slot, result in zip(
            steps.ids.tolist(), agents.slots(steps.ids), results, strict=True
        ):
            if not (episode := self._chosen.pop(id_, None)):
                continue
            outcome = Outcome(
                reward=float(agents["reward"][slot]),
                group_reward=float(agents["group_reward"][slot]),
                length=int(agents["entries"][slot]) - 1,
                in_group=episode.party > 0,
                result=int(result),
                was_cut=not steps.done,
            )
            episode.ended.append(outcome)
            if len(episode.ended) == len(episode.members):
                mean = fmean(member.reward for member in episode.ended)
                self.outcomes.append(outcome._replace(reward=mean))
        agents.release(steps.ids)
