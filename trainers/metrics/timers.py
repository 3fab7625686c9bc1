"""Times a run for timers.json, in the format of `mlagents-learn`, and sums such a file up."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

from mlagents_envs.timers import TimerStack, hierarchical_timer


class Timers:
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


def time_split(timers: Mapping[str, Any]) -> dict[str, float]:
    """Return the seconds of the game, acting and learning. Start-up and saving are left out."""
    if stepping := _total(timers, "env_step"):  # mlagents-learn, which acts inside that step
        acting = _total(timers, "SubprocessEnvManager._take_step")
        learning = _total(timers, "trainer_advance") or (
            _total(timers, "process_trajectory") + _total(timers, "_update_policy")  # if threaded
        )
        return {"game": stepping - acting, "acting": acting, "learning": learning}
    names = {"game": "game", "acting": "acting", "learning": "update"}
    return {part: _total(timers, name) for part, name in names.items()}


def describe_split(split: Mapping[str, float]) -> str:
    whole = sum(split.values()) or 1.0
    return ", ".join(f"{part} {describe_seconds(s)} ({s / whole:.0%})" for part, s in split.items())


def describe_seconds(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def _total(node: Mapping[str, Any], name: str) -> float:
    children = node.get("children", {}).items()
    return sum(child["total"] if key == name else _total(child, name) for key, child in children)
