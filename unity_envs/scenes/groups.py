"""Supports scenes whose agents play in groups, as with Unity's SimpleMultiAgentGroup."""

from abc import abstractmethod

import numpy as np

from brainforge.unity_envs.scenes.academy import Academy
from brainforge.unity_envs.scenes.scene import Entries, Scene
from brainforge.unity_envs.steps import Actions


class GroupScene(Scene):
    """A member whose episode ends waits until its whole group is done, and then all restart.

    `act` and `observe` still have a row for every agent. Members that wait act with zeros.
    """

    def __init__(self, academy: Academy, agents: int | None = None) -> None:
        super().__init__(academy, agents)
        self.playing = np.ones(self.agents, bool)

    @abstractmethod
    def group_rewards(self) -> np.ndarray:
        """Return what each group earned in the last `act`."""

    def by_group(self, column: np.ndarray) -> np.ndarray:
        """Return a view [groups, members, ...] of a column [agents, ...]."""
        return column.reshape(-1, self.behavior.group_size, *column.shape[1:])

    def for_members(self, column: np.ndarray) -> np.ndarray:
        """Repeat a column [groups, ...] for each member, giving [agents, ...]."""
        return column.repeat(self.behavior.group_size, axis=0)

    def any_in_group(self, flags: np.ndarray) -> np.ndarray:
        """Return for each agent whether any member of its group has its flag set."""
        return self.for_members(self.by_group(flags).sum(axis=1) > 0)

    def step(self, actions: Actions) -> list[Entries]:
        rewards, ended = self.act(Actions(*map(self._for_everyone, actions)))
        shared = self.for_members(self.group_rewards())
        self.ages += 1
        is_over = self.playing & (ended | (self.ages >= self.step_limit))
        terminals = []
        if is_over.any():
            last = self._terminals(self.ids[is_over], rewards, ended)
            terminals.append(last._replace(group_rewards=shared[is_over]))
            self.playing &= ~is_over
            rewards, shared = rewards * self.playing, shared * self.playing
            if len(returning := self.ids[~self.any_in_group(self.playing)]):
                self._begin_episodes(returning)
        return [*terminals, self._decisions(rewards)._replace(group_rewards=shared[self.playing])]

    def _for_everyone(self, column: np.ndarray) -> np.ndarray:
        full = np.zeros((self.agents, column.shape[1]), column.dtype)
        full[self.playing] = column
        return full

    def _begin_episodes(self, ids: np.ndarray) -> None:
        self.playing[ids] = True
        super()._begin_episodes(ids)

    def _decisions(self, rewards: np.ndarray) -> Entries:
        ids = self.ids[self.playing]
        forbidden = self.forbidden()[ids] if self.behavior.masked else False
        return Entries(ids, self._seen_by(ids), rewards[ids], forbidden=forbidden)
