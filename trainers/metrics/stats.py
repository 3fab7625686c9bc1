"""Gathers a behaviour's statistics between two summaries."""

from collections import defaultdict
from typing import Any

import numpy as np

from brainforge.trainers.data.episodes import Episodes
from brainforge.trainers.data.returns import ReturnWindow
from brainforge.trainers.metrics.tags import EPISODE_LENGTH, GROUP_RETURN, GROUP_REWARD, REWARD
from brainforge.unity_envs.wire.side_channels import Aggregation

_RECENT_EPISODES = 100
_NOT_AVERAGED = (Aggregation.MOST_RECENT, Aggregation.SUM)


class Stats:
    def __init__(self) -> None:
        self.recent = ReturnWindow(_RECENT_EPISODES)
        self._totals: dict[str, list[float]] = defaultdict(lambda: [0.0, 0])  # sum and count
        self._samples: dict[str, list[float]] = defaultdict(list)

    def add(self, tag: str, values: Any, how: Aggregation = Aggregation.AVERAGE) -> None:
        """Add a number, or an array of them."""
        values, total = np.asarray(values).ravel().tolist(), self._totals[tag]
        total[0] = sum(values, 0.0 if how is Aggregation.MOST_RECENT else total[0])
        total[1] = 1 if how in _NOT_AVERAGED else total[1] + len(values)
        if how is Aggregation.HISTOGRAM:
            self._samples[tag] += values

    def add_episodes(self, episodes: Episodes) -> None:
        agents, groups = episodes
        self.recent.add(agents.rewards, groups.returns)
        self.add(REWARD, agents.rewards, Aggregation.HISTOGRAM)
        self.add("Policy/Extrinsic Reward", agents.rewards + agents.group_rewards)
        self.add(EPISODE_LENGTH, agents.lengths - 1)  # ML-Agents counts one fewer.
        if np.count_nonzero(groups.ids > 0):
            self.add(GROUP_REWARD, groups.returns, Aggregation.HISTOGRAM)
            self.add(GROUP_RETURN, groups.returns)

    def take_summary(self) -> tuple[dict[str, float], dict[str, np.ndarray]]:
        """Return each tag's figure and each histogram's samples, and start afresh."""
        figures = {tag: total / count for tag, (total, count) in self._totals.items() if count}
        samples = {tag: np.array(values) for tag, values in self._samples.items() if values}
        self._totals.clear()
        self._samples.clear()
        return figures, samples
