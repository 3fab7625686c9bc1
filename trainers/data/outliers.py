"""Tells a freak value from a large one that is real, by whether it comes again."""

import numpy as np

from brainforge.trainers.data.episodes import Episodes
from brainforge.trainers.data.experience import take


class OutlierLimit:
    """Allows values up to `factor` times the largest that it has allowed, or times 1.

    Each event that goes beyond is clipped, and raises the limit by that factor. So one freak value
    has little weight, while a rare large value or a new scale soon passes whole.
    """

    def __init__(self, factor: float = 10.0) -> None:
        self.factor = factor
        self.largest = 0.0  # 0 until it has seen values

    def clip(self, values: np.ndarray, events: np.ndarray | None = None) -> np.ndarray:
        """Return `values` itself, or a clipped copy. Rows of equal `events` happened together."""
        if not values.size:
            return values
        peak = float(max(values.max(), -values.min()))
        if self.largest and peak <= self.factor * self.largest:
            self.largest = max(self.largest, peak)
            return values
        sizes = abs(values).reshape(len(values), -1).max(axis=1)
        self.largest = self.largest or max(1.0, float(np.quantile(sizes, 0.9, method="lower")))
        events, clipped = np.zeros(len(values)) if events is None else events, values
        while (is_beyond := sizes > self.factor * self.largest).any():
            self.largest *= self.factor
            rows = is_beyond & (events == events[is_beyond].min())
            clipped = values.copy() if clipped is values else clipped
            clipped[rows], sizes[rows] = values[rows].clip(-self.largest, self.largest), 0
        self.largest = max(self.largest, float(sizes.max()))
        return clipped

    def keep_usual(self, values: np.ndarray) -> np.ndarray:
        return values[self.clip(values) == values]


def return_limits() -> tuple[OutlierLimit, OutlierLimit]:
    """Return limits for the episodes of agents and of groups, which vary more than single steps."""
    return OutlierLimit(factor=100), OutlierLimit(factor=100)


def without_outliers(episodes: Episodes, own: OutlierLimit, shared: OutlierLimit) -> Episodes:
    """Leave out the episodes whose returns are beyond these limits."""
    agents, groups = episodes
    if (usual := own.clip(agents.rewards)) is not agents.rewards:
        agents = take(agents, np.flatnonzero(usual == agents.rewards))
    if (usual := shared.clip(groups.returns)) is not groups.returns:
        groups = take(groups, np.flatnonzero(usual == groups.returns))
    return Episodes(agents, groups)
