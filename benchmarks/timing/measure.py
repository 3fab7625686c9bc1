"""Runs one trainer against the benchmark's player, and measures it from outside."""

import pickle
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import yaml

from benchmarks.harness.trainers import Contender
from benchmarks.players.expert import record_expert
from benchmarks.timing.plan import DEMO, Plan

PLAYER = Path(__file__).resolve().with_name("mimic.py")
TRACE = "trace.npz"
SECONDS_BETWEEN_SAMPLES = 0.5
REWARD_STEPS = 2000  # The first and the final reward are means over this many agent steps.


@dataclass(frozen=True)
class Measurement:
    steps_per_second: float
    first_reward: float
    final_reward: float
    seconds_to_first_step: float
    peak_bytes: int
    updates: int


def measure(trainer: Contender, plan: Plan, seed: int, grpcio: bool) -> Measurement:
    behavior = plan.workload.behavior
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        config, trace, log = folder / "config.yaml", folder / TRACE, folder / "trainer.log"
        config.write_text(yaml.safe_dump(plan.document), encoding="utf-8")
        if plan.needs_demo:
            record_expert(behavior, folder / DEMO)
        command = [
            *(
                *trainer.command,
                str(config),
                "--env",
                str(write_launcher(folder, [sys.executable, str(PLAYER)])),
            ),
            *("--run-id", plan.name, "--results-dir", str(folder / "results")),
            *("--base-port", str(free_port()), "--seed", str(seed)),
            *("--env-args", *player_arguments(plan, folder, grpcio)),
        ]
        launched = time.time()
        with (
            log.open("wb") as output,
            subprocess.Popen(command, cwd=folder, stdout=output, stderr=output) as process,
        ):
            peak_bytes = _watch_memory(process)
        if process.returncode or not trace.exists():
            ending = log.read_text(encoding="utf-8", errors="replace")[-2000:]
            raise SystemExit(f"{trainer.name} did not finish {plan.name}:\n{ending}")
        updates = trainer.count_updates(folder / "results" / plan.name / behavior.name)
        with np.load(trace) as saved:
            return summarize(
                saved["times"] - launched, saved["rewards"], plan.timed_steps, peak_bytes, updates
            )


def player_arguments(plan: Plan, folder: Path, grpcio: bool) -> list[str]:
    workload = folder / "workload.pickle"
    workload.write_bytes(pickle.dumps(plan.workload))
    return ["--workload", str(workload), "--trace", str(folder / TRACE), *["--grpcio"] * grpcio]


def summarize(
    seconds: np.ndarray, rewards: np.ndarray, timed_steps: range, peak_bytes: int, updates: int
) -> Measurement:
    """Shapes: seconds since launch [exchanges], rewards [exchanges, agents]."""
    agents = rewards.shape[1]
    if rewards.size < timed_steps.stop:
        raise SystemExit(f"The trainer stopped after {rewards.size} of {timed_steps.stop} steps.")
    first, last = max(timed_steps.start // agents - 1, 0), timed_steps.stop // agents - 1
    step_rewards = rewards.ravel()[: timed_steps.stop]
    return Measurement(
        steps_per_second=(last - first) * agents / (seconds[last] - seconds[first]),
        first_reward=step_rewards[:REWARD_STEPS].mean(),
        final_reward=step_rewards[-REWARD_STEPS:].mean(),
        seconds_to_first_step=seconds[0],
        peak_bytes=peak_bytes,
        updates=updates,
    )


def write_launcher(folder: Path, command: list[str]) -> Path:
    """Trainers start a player as one executable file."""
    launcher = folder / "player"
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    launcher.chmod(0o755)
    return launcher


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def _watch_memory(process: subprocess.Popen) -> int:
    """Waits for the trainer, and returns the most memory that it and its workers held at once."""
    trainer, peak_bytes = psutil.Process(process.pid), 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = [trainer, *trainer.children(recursive=True)]
            peak_bytes = max(peak_bytes, sum(map(_held_bytes, family)))
        time.sleep(SECONDS_BETWEEN_SAMPLES)
    return peak_bytes


def _held_bytes(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        if str(PLAYER) not in process.cmdline():
            # A forked worker shares pages with its parent. Linux's PSS counts them only once.
            return process.memory_full_info().pss if psutil.LINUX else process.memory_info().rss
    return 0
