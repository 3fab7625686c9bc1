"""Train for millions of steps while players are killed at random, and watch for drift."""

import random
import subprocess
import sys
import time
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.harness.trainers import SUMMARY_LINE, brainforge, temporary_run

PLAYERS, AGENTS = 3, 128
SUMMARIES = 100
WARM_UP = 15  # These summaries cover the first updates, checkpoint and export.
KILL_CHANCE = 0.25  # at each summary


class SoakSample(NamedTuple):
    """The state of the trainer when it printed a summary."""

    step: int
    seconds: float
    reward: float
    resident_bytes: int
    compilations: int


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--steps", type=int, default=5_000_000)
    parser.add_argument("--seed", type=int, default=0)


def run(options: Namespace) -> None:
    with temporary_run("soak") as folder:
        samples, kills, restarts = soak(folder, options.steps, options.seed)

    warm, last = samples[WARM_UP - 1], samples[-1]
    speed = (last.step - warm.step) / (last.seconds - warm.seconds)
    memory = [f"{s.resident_bytes >> 20} MiB at {s.step:,}" for s in samples[WARM_UP - 1 :: 17]]
    print(f"Players killed: {kills}; restarted: {restarts}")
    print(f"Steps/s after warm-up: {speed:,.0f}")
    print(f"Memory, from the end of warm-up: {'; '.join(memory)}")
    later = last.compilations - warm.compilations
    print(f"Compilations: {warm.compilations} in warm-up, {later} after it")
    print(f"Final reward: {last.reward}")


def soak(folder: Path, steps: int, seed: int) -> tuple[list[SoakSample], int, int]:
    """Return a sample for each summary, the number of kills and the number of restarts."""
    chance, samples, kills, restarts = random.Random(seed), [], 0, 0
    with _start_trainer(folder, steps, seed) as process:
        assert process.stdout
        trainer = psutil.Process(process.pid)
        for line in process.stdout:
            restarts += line.startswith("Starting another")
            if found := SUMMARY_LINE.search(line):
                compilations = len(list(folder.parent.glob("xla/*before_optimizations.txt")))
                sample = SoakSample(
                    step=int(found[1]),
                    seconds=time.monotonic(),
                    reward=float(found[2]),
                    resident_bytes=trainer.memory_info().rss,
                    compilations=compilations,
                )
                samples.append(sample)
                if 5 < len(samples) < SUMMARIES - 1 and chance.random() < KILL_CHANCE:
                    kills += _kill_a_player(trainer, chance)
            elif line.startswith("[ERROR]"):
                print(line, end="", file=sys.stderr)
    if process.returncode:
        raise SystemExit(f"The trainer exited with code {process.returncode}.")
    return samples, kills, restarts


def _start_trainer(folder: Path, steps: int, seed: int) -> subprocess.Popen[str]:
    settings = {
        "hyperparameters": {"batch_size": 1024, "buffer_size": 16384, "num_epoch": 3},
        "max_steps": steps,
        "summary_freq": steps // SUMMARIES,
        "checkpoint_interval": steps // 10,
    }
    trainer = brainforge()
    command = trainer.prepare(folder, {"behaviors": {"Ball": settings}}, seed)
    command += ["--max-lifetime-restarts", "-1", "--restarts-rate-limit-n", "-1"]
    command += ["--scene", "ball", "--num-envs", str(PLAYERS)]
    command += ["--env-args", "--agents", str(AGENTS)]
    # XLA writes down each program that it compiles, so they can be counted from outside.
    environment = trainer.environment | {"XLA_FLAGS": "--xla_dump_to=xla --xla_dump_hlo_as_text"}
    return subprocess.Popen(
        command,
        cwd=folder.parent,
        env=environment,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )


def _kill_a_player(trainer: psutil.Process, chance: random.Random) -> bool:
    """Kill one of this trainer's own players, whether it is playing or still starting."""
    with suppress(psutil.NoSuchProcess):
        players = [child for child in trainer.children() if "--scene" in child.cmdline()]
        chance.choice(players).kill()
        return True
    return False
