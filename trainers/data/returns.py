"""The mean return of recent episodes: of a fixed number of them, or of all since some moment."""

from collections import deque
from operator import add, sub
from statistics import fmean
from typing import NamedTuple

import numpy as np


class ReturnWindow:
    """Holds the returns of the latest `size` episodes of agents, and of as many of groups."""

    def __init__(self, size: int) -> None:
        self._rewards, self._group_returns = deque[float](maxlen=size), deque[float](maxlen=size)

    def __len__(self) -> int:
        return len(self._rewards)

    def add(self, rewards: np.ndarray, group_returns: np.ndarray) -> None:
        self._rewards.extend(rewards.tolist())
        self._group_returns.extend(group_returns.tolist())

    @property
    def mean_reward(self) -> float | None:
        return fmean(self._rewards) if self._rewards else None

    @property
    def mean_group_return(self) -> float | None:
        return fmean(self._group_returns) if self._group_returns else None


class ReturnTotals(NamedTuple):
    """Sums over all episodes so far, so that a mean over any stretch of them needs no memory."""

    episodes: int = 0
    reward: float = 0.0
    reward_squares: float = 0.0
    groups: int = 0
    group_return: float = 0.0
    group_squares: float = 0.0

    def plus(self, rewards: np.ndarray, group_returns: np.ndarray) -> "ReturnTotals":
        return ReturnTotals(*map(add, self, (*_sums(rewards), *_sums(group_returns))))

    def score_since(self, earlier: "ReturnTotals") -> float:
        """Return the agents' mean reward plus the groups' mean return, by which models compare."""
        since = ReturnTotals(*map(sub, self, earlier))
        return since.reward / since.episodes + since.group_return / max(1, since.groups)

    def error_since(self, earlier: "ReturnTotals") -> float:
        """Return the standard error of that score, as if its two parts always moved together."""
        since = ReturnTotals(*map(sub, self, earlier))
        own = _standard_error(since.episodes, since.reward, since.reward_squares)
        return own + _standard_error(since.groups, since.group_return, since.group_squares)


def _sums(returns: np.ndarray) -> tuple[int, float, float]:
    values = returns.tolist()
    return len(values), sum(values), sum(value * value for value in values)


def _standard_error(count: int, total: float, squares: float) -> float:
    return max(0.0, squares - total**2 / count) ** 0.5 / count if count else 0.0
