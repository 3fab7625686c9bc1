"""Tells where a run's time went, from its timers.json or that of `mlagents-learn`."""

from collections.abc import Mapping
from typing import Any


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
    return ", ".join(
        f"{part} {describe_seconds(seconds)} ({seconds / whole:.0%})"
        for part, seconds in split.items()
    )


def describe_seconds(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def _total(node: Mapping[str, Any], name: str) -> float:
    return sum(
        child["total"] if key == name else _total(child, name)
        for key, child in node.get("children", {}).items()
    )
