"""Times a run for timers.json, in the format of `mlagents-learn`."""

from contextlib import AbstractContextManager
from typing import Any

from mlagents_envs.timers import TimerStack, hierarchical_timer


class Timers:
    """Holds where the time went, and the range of each figure in the summaries."""

    def __init__(self) -> None:
        self._stack = TimerStack()

    def measure(self, activity: str) -> AbstractContextManager:
        return hierarchical_timer(activity, self._stack)

    def add(self, activity: str, seconds: float, count: int = 1) -> None:
        """Add time that is too frequent to `measure`, or was spent in another thread."""
        node = self._stack.root.get_child(activity)
        node.total += seconds
        node.count += count

    def add_summary(self, behavior: str, figures: dict[str, float]) -> None:
        for tag, figure in figures.items():
            name = f"{behavior}.{tag}.mean".replace("/", ".").replace(" ", "")
            self._stack.set_gauge(name, figure)

    def tree(self) -> dict[str, Any]:
        return self._stack.get_timing_tree()
