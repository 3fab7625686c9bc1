"""What the benchmark trains on: shapes for the player, and official settings for the trainers."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from brainforge.unity_envs.scenes.scene import Sensor


@dataclass(frozen=True)
class Workload:
    config: str  # A file among the official configs.
    agents: int
    sensors: tuple[Sensor, ...]
    updates: int  # The length of a run. Even, so that its second half holds whole updates.
    continuous_size: int = 0
    branch_sizes: tuple[int, ...] = ()
    overrides: dict[str, Any] = field(default_factory=dict)  # Under `hyperparameters`.


@dataclass(frozen=True)
class Plan:
    """One run of a workload, the same for both trainers."""

    workload: str
    behavior: str
    document: dict[str, Any]
    timed_steps: range


def vectors(*sizes: int) -> tuple[Sensor, ...]:
    return tuple(Sensor(f"Vector{index}", (size,)) for index, size in enumerate(sizes))


BALL = Workload("ppo/3DBall.yaml", agents=12, sensors=vectors(8), continuous_size=2, updates=12)

WORKLOADS = {
    "ball": BALL,
    "crowd": replace(
        BALL, agents=256, updates=20, overrides={"batch_size": 1024, "buffer_size": 20480}
    ),
}


def make_plan(name: str, configs: Path, scale: int = 1) -> Plan:
    """Reads the official YAML, and changes only `max_steps` and the workload's overrides."""
    workload = WORKLOADS[name]
    document = yaml.safe_load((configs / workload.config).read_text(encoding="utf-8"))
    ((behavior, settings),) = document["behaviors"].items()
    settings["hyperparameters"] |= workload.overrides

    # The official trainer counts a step only when its episode ends, so its updates come late.
    # With the run and the timed half both ending well between two updates, no trainer gains or
    # loses one by that.
    buffer_size = settings["hyperparameters"]["buffer_size"]
    updates = workload.updates * scale
    max_steps = settings["max_steps"] = int((updates + 0.75) * buffer_size)
    return Plan(name, behavior, document, range(max_steps - updates // 2 * buffer_size, max_steps))
