"""Runs one trainer against the instant player, and measures it from outside."""

import pickle
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.harness.trainers import TrainerCommand, player_flags, temporary_run
from benchmarks.players import instant
from benchmarks.players.expert import record_expert
from benchmarks.timing.plan import DEMO, RunPlan

_SECONDS_BETWEEN_SAMPLES = 0.5
_REWARD_STEPS = 2000  # The first and the final reward are means over this many agent steps.


@dataclass(frozen=True)
class Measurement:
    """The figures of one run, which make a row of the speed table."""

    steps_per_second: float
    first_reward: float
    final_reward: float
    seconds_to_first_step: float
    peak_bytes: int
    updates: int


class Trace(NamedTuple):
    """What the player recorded during a run."""

    times: np.ndarray  # [exchanges], when each was answered
    rewards: np.ndarray  # [exchanges, learning agents]

    def span(self, steps: range) -> tuple[int, np.ndarray]:
        """Round `steps` to whole exchanges, and return their number and their start and end."""
        if self.rewards.size < steps.stop:
            taken = self.rewards.size
            raise SystemExit(f"The trainer stopped after {taken} of {steps.stop} steps.")
        agents = self.rewards.shape[1]
        first, last = max(steps.start // agents - 1, 0), steps.stop // agents - 1
        return (last - first) * agents, self.times[[first, last]]


def measure(trainer: TrainerCommand, plan: RunPlan, seed: int, grpcio: bool = False) -> Measurement:
    with temporary_run(plan.name) as run:
        flags = player_flags(run.parent, prepare_player(plan, run.parent, grpcio))
        launched = time.time()
        with trainer.start(run, plan.document, seed, flags) as process:
            peak_bytes = _watch_memory(process)
        updates = trainer.count_updates(run / plan.workload.behavior.name)
        return summarize(read_trace(run.parent), launched, plan.timed_steps, peak_bytes, updates)


def prepare_player(plan: RunPlan, folder: Path, grpcio: bool) -> list[str]:
    """Write the files that a run needs into `folder`, and return the player's command line."""
    (folder / instant.WORKLOAD).write_bytes(pickle.dumps(plan.workload))
    if plan.needs_demo:
        record_expert(plan.workload.behavior, folder / DEMO)
    return [sys.executable, "-m", instant.__name__, "--folder", str(folder), *["--grpcio"] * grpcio]


def read_trace(folder: Path) -> Trace:
    if not (file := folder / instant.TRACE).exists():
        raise SystemExit("The trainer has finished, but its player left no trace.")
    with np.load(file) as saved:
        return Trace(times=saved["times"], rewards=saved["rewards"])


def summarize(
    trace: Trace, launched: float, timed_steps: range, peak_bytes: int, updates: int
) -> Measurement:
    steps, (start, end) = trace.span(timed_steps)
    step_rewards = trace.rewards.ravel()[: timed_steps.stop]
    return Measurement(
        steps_per_second=steps / (end - start),
        first_reward=step_rewards[:_REWARD_STEPS].mean(),
        final_reward=step_rewards[-_REWARD_STEPS:].mean(),
        seconds_to_first_step=trace.times[0] - launched,
        peak_bytes=peak_bytes,
        updates=updates,
    )


def _watch_memory(trainer: psutil.Popen) -> int:
    """Wait for the trainer, and return the most memory that it and its workers held at once."""
    peak_bytes = 0
    while trainer.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = [trainer, *trainer.children(recursive=True)]
            peak_bytes = max(peak_bytes, sum(map(_held_bytes, family)))
        time.sleep(_SECONDS_BETWEEN_SAMPLES)
    return peak_bytes


def _held_bytes(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        if instant.__name__ not in process.cmdline():
            # A forked worker shares pages with its parent. Linux's PSS counts them only once.
            return process.memory_full_info().pss if psutil.LINUX else process.memory_info().rss
    return 0
