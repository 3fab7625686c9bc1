"""Builds the one YAML file that both trainers get, from a workload and the official configs."""

from dataclasses import dataclass
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import yaml

from benchmarks.workloads import WORKLOADS, Workload

DEMO = "expert.demo"  # In the folder that the trainer runs in.


@dataclass(frozen=True)
class RunPlan:
    """The settings for one run of a workload, and the steps of it that are timed."""

    name: str
    workload: Workload
    document: dict[str, Any]
    timed_steps: range
    needs_demo: bool


def make_plan(name: str, configs: Path, scale: float = 1) -> RunPlan:
    if name not in WORKLOADS:
        raise SystemExit(f"There is no workload {name}. Choose from {', '.join(WORKLOADS)}.")
    return plan_for(name, WORKLOADS[name], configs, scale)


def plan_for(name: str, workload: Workload, configs: Path, scale: float = 1) -> RunPlan:
    """Change only `max_steps`, the demonstration's path, and what the workload states."""
    document, settings = read_config(configs / workload.config)
    changes = dict(workload.overrides)
    if workload.borrowed:
        _, source = read_config(configs / workload.borrowed.config)
        changes |= {key: _get(source, key.split(".")) for key in workload.borrowed.keys}
    for key, value in changes.items():
        _put(settings, key, value)
    if needs_demo := "behavioral_cloning" in settings:
        _put(settings, "behavioral_cloning.demo_path", DEMO)
        _put(settings, "reward_signals.gail.demo_path", DEMO)

    timed_steps = _timed_steps(settings, round(workload.steps * scale))
    settings["max_steps"] = timed_steps.stop
    return RunPlan(name, workload, document, timed_steps, needs_demo)


def _timed_steps(settings: dict[str, Any], steps: int) -> range:
    """Return the second half of a run of about `steps` steps."""
    if settings["trainer_type"] not in ("ppo", "poca"):
        return range(steps // 2, steps)
    # The official trainer counts a step only when its episode ends, so its updates come late.
    # With the run and the timed half both ending well between two updates, no trainer gains or
    # loses one by that.
    buffer_size = settings["hyperparameters"]["buffer_size"]
    timed_updates = max(round(steps / buffer_size / 2), 1)
    end = int((2 * timed_updates + 0.75) * buffer_size)
    return range(end - timed_updates * buffer_size, end)


def read_config(config: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return a whole official config, and the section of its only behaviour."""
    if not config.is_file():
        raise SystemExit(f"{config} is missing. Point --configs at ML-Agents' config folder.")
    document = yaml.safe_load(config.read_text(encoding="utf-8"))
    (settings,) = document["behaviors"].values()
    return document, settings


def _get(settings: dict[str, Any], path: list[str]) -> Any:
    return reduce(getitem, path, settings)


def _put(settings: dict[str, Any], dotted_key: str, value: Any) -> None:
    *path, key = dotted_key.split(".")
    if value is None:
        del _get(settings, path)[key]
    else:
        _get(settings, path)[key] = value
