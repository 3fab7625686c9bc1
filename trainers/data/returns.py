"""The mean return of recent episodes."""

from collections import deque
from statistics import fmean

import numpy as np

Position = tuple[int, int]
"""How many episodes of agents, and how many of groups, a window has been given."""


class ReturnWindow:
    """Holds the rewards of the latest episodes: `size` of them, or all until they are dropped."""

    def __init__(self, size: int | None = None) -> None:
        self.position: Position = (0, 0)
        self._rewards = deque[float](maxlen=size)
        self._group_returns = deque[float](maxlen=size)

    def __len__(self) -> int:
        return len(self._rewards)

    def add(self, rewards: np.ndarray, group_returns: np.ndarray) -> None:
        self._rewards.extend(rewards.tolist())
        self._group_returns.extend(group_returns.tolist())
        self.position = self.position[0] + len(rewards), self.position[1] + len(group_returns)

    def drop_before(self, position: Position, keep: int = 0) -> None:
        """Drop what was added before an earlier `position`, but `keep` at least so many."""
        columns = self._rewards, self._group_returns
        for column, now, then in zip(columns, self.position, position, strict=True):
            for _ in range(len(column) - max(now - then, keep)):
                column.popleft()

    def clear(self) -> None:
        self.drop_before(self.position)

    @property
    def mean_reward(self) -> float | None:
        return fmean(self._rewards) if self._rewards else None

    @property
    def mean_group_return(self) -> float | None:
        return fmean(self._group_returns) if self._group_returns else None

    @property
    def score(self) -> float | None:
        """The agents' mean reward plus the groups' mean return, by which models are compared."""
        reward = self.mean_reward
        return None if reward is None else reward + (self.mean_group_return or 0.0)
