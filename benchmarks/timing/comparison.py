"""Times two checkouts of brainforge on one workload, so that both meet the same noise.

A shared machine's speed drifts by a tenth within seconds, which hides small differences between
runs made one after the other. So both trainers warm up together, and then take short turns while
the other is suspended. Each is charged only for its own turns.
"""

import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.harness.trainers import TrainerCommand, brainforge, player_flags, temporary_run
from benchmarks.players.instant import step_counter
from benchmarks.timing.measure import Trace, prepare_player, read_trace
from benchmarks.timing.plan import RunPlan

_TURN_SECONDS = 0.05
_POLL_SECONDS = 0.005
_PRINT_ORIGINS = """
from brainforge import cli, config, models, trainers, unity_envs
print(*(part.__file__ for part in (cli, config, models, trainers, unity_envs)), sep="\\n")
"""


class StepCost(NamedTuple):
    """The seconds that a trainer took for one agent step."""

    wall: float
    cpu: float  # of all the trainer's threads, without the player


class ClockReading(NamedTuple):
    """What one run had used by the moment `time`."""

    time: float
    running_seconds: float
    cpu_seconds: float


def checked_trainer(checkout: Path) -> TrainerCommand:
    """Return the trainer in `checkout`, and exit if it would import code from anywhere else."""
    trainer = brainforge(checkout := checkout.resolve())
    with temporary_run("imports") as run:
        command = [sys.executable, "-c", _PRINT_ORIGINS]
        found = subprocess.check_output(command, cwd=run.parent, env=trainer.environment, text=True)
    for file in found.splitlines():
        if Path(file).resolve().parents[1] != checkout:
            raise SystemExit(f"{checkout} is not a checkout of brainforge: Python found {file}.")
    return trainer


def compare(
    trainers: list[TrainerCommand], plan: RunPlan, seed: int, grpcio: bool
) -> list[StepCost]:
    """Train once with each trainer, in turns, and return their costs over the timed steps."""
    with ExitStack() as folders:
        runs = [folders.enter_context(temporary_run(plan.name)) for _ in trainers]
        with ExitStack() as processes:
            sides = []
            for trainer, run in zip(trainers, runs, strict=True):
                flags = player_flags(run.parent, prepare_player(plan, run.parent, grpcio))
                steps = step_counter(run.parent)
                process = processes.enter_context(trainer.start(run, plan.document, seed, flags))
                sides.append(_SuspendableRun(process, steps))
            _take_turns(sides, plan.timed_steps)
        return [
            step_cost(read_trace(run.parent), side.readings, plan.timed_steps)
            for run, side in zip(runs, sides, strict=True)
        ]


def step_cost(trace: Trace, readings: list[ClockReading], timed_steps: range) -> StepCost:
    """Convert the player's times, which include the suspensions, to the run's own clocks."""
    steps, moments = trace.span(timed_steps)
    times, *clocks = np.transpose(readings)
    wall, cpu = (np.ptp(np.interp(moments, times, clock)) / steps for clock in clocks)
    return StepCost(wall=wall, cpu=cpu)


class _SuspendableRun:
    """A trainer and its player, with clocks that stand still while they are suspended."""

    def __init__(self, trainer: psutil.Popen, steps: np.ndarray) -> None:
        self._trainer, self._steps = trainer, steps
        self._children: list[psutil.Process] = []
        self.readings = [ClockReading(time.time(), running_seconds=0, cpu_seconds=0)]

    def has_reached(self, step: int) -> bool:
        """Say whether the player has taken so many steps, or never will."""
        return self._steps[0] >= step or self._trainer.poll() is not None

    def suspend(self) -> None:
        last = self.readings[-1]
        with suppress(psutil.NoSuchProcess):
            self._children = self._children or self._trainer.children(recursive=True)
            self._trainer.suspend()
            now, cpu = time.time(), self._trainer.cpu_times()
            running = last.running_seconds + now - last.time
            self.readings.append(ClockReading(now, running, cpu_seconds=cpu.user + cpu.system))
        for child in self._children:
            with suppress(psutil.NoSuchProcess):
                child.suspend()

    def resume(self) -> None:
        self.readings.append(self.readings[-1]._replace(time=time.time()))
        for process in (*self._children, self._trainer):
            with suppress(psutil.NoSuchProcess):
                process.resume()


def _take_turns(runs: list[_SuspendableRun], timed_steps: range) -> None:
    warming_up = set(runs)
    while warming_up:
        time.sleep(_POLL_SECONDS)
        for run in [run for run in warming_up if run.has_reached(timed_steps.start)]:
            run.suspend()
            warming_up.remove(run)
    while unfinished := [run for run in runs if not run.has_reached(timed_steps.stop)]:
        for run in unfinished:
            run.resume()
            time.sleep(_TURN_SECONDS)
            run.suspend()
    for run in runs:  # They save and export together, since that is not timed.
        run.resume()
