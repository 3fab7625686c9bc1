"""Trains against many players that sleep, and finds the speed that they saw together."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.harness.trainers import TrainerCommand, player_flags, temporary_run
from benchmarks.players import sleeping
from benchmarks.timing.plan import read_config
from benchmarks.workloads import BALL

FEWEST_UPDATES, MOST_UPDATES = 2, 6
_TIMED_SECONDS = 8
_COMPILING_SECONDS = 8  # The first update takes at most this long.


class ScaleResult(NamedTuple):
    """The speed of all players together, over the timed steps."""

    steps_per_second: float
    step_seconds: float  # the mean, as the players measured it
    period: tuple[float, float]  # when the timing began and ended


@dataclass(frozen=True)
class ScaleCase:
    """A number of players, the time that each takes for a step, and one behaviour's settings."""

    players: int
    milliseconds: float
    settings: dict[str, Any]
    updates: int | None = None

    @property
    def ceiling(self) -> float:
        """Return the steps a second that a trainer would reach if it answered at once."""
        return self.players * BALL.agents / (self.milliseconds / 1000)

    @property
    def timed_steps(self) -> range:
        """Return steps that begin and end between updates, so no trainer gains or loses one."""
        buffer_size = self.settings["hyperparameters"]["buffer_size"]
        buffer_seconds = buffer_size / self.ceiling
        # Quick players fill a second buffer while the first update compiles, and then wait.
        skipped = 1.5 if buffer_seconds / 2 > _COMPILING_SECONDS else 2.5
        fitting = min(max(round(_TIMED_SECONDS / buffer_seconds), FEWEST_UPDATES), MOST_UPDATES)
        start = int(skipped * buffer_size)
        return range(start, start + (self.updates or fitting) * buffer_size)


def threaded_settings(configs: Path) -> dict[str, Any]:
    _, settings = read_config(configs / BALL.config)
    return settings | {"threaded": True}


def measure_scale(trainer: TrainerCommand, case: ScaleCase, ray_address: str | None) -> ScaleResult:
    settings = case.settings | {"max_steps": case.timed_steps.stop}
    with temporary_run(f"{case.players}-players") as run:
        player = [sys.executable, "-m", sleeping.__name__, "--folder", str(run.parent)]
        flags = player_flags(run.parent, [*player, "--milliseconds", str(case.milliseconds)])
        flags += ["--num-envs", str(case.players)]
        flags += ["--ray-address", ray_address] if ray_address else []
        trainer.train(run, {"behaviors": {BALL.behavior.name: settings}}, seed=1, flags=flags)
        return summarize([np.load(file) for file in run.parent.glob("*.npy")], case)


def summarize(traces: list[np.ndarray], case: ScaleCase) -> ScaleResult:
    """Merge the players' traces: [exchanges, 2], the time of each answer and its step's seconds."""
    traces = [trace for trace in traces if len(trace)]
    first, last = (
        steps // BALL.agents - 1 for steps in (case.timed_steps.start, case.timed_steps.stop)
    )
    if (count := sum(map(len, traces))) <= last:
        raise SystemExit(f"The trainer stopped after {count * BALL.agents} steps.")
    exchanges = np.concatenate(traces)
    times, step_seconds = exchanges[exchanges[:, 0].argsort()].T
    if sum(trace[0, 0] <= times[first] for trace in traces) < case.players:
        raise SystemExit("Not all players had started when the timing began. Run it again.")
    return ScaleResult(
        steps_per_second=(last - first) * BALL.agents / (times[last] - times[first]),
        step_seconds=step_seconds[first:last].mean(),
        period=(times[first], times[last]),
    )
