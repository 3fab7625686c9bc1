"""Starts brainforge or the official trainer, and counts the gradient updates that it made.

An update is a step of the optimiser that trains the critic, as the final checkpoint has counted
them. Reward signals and cloning have optimisers of their own, which are left out.
"""

import os
import re
import shlex
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import yaml

from benchmarks import ROOT
from brainforge.unity_envs.players.watchdog import kill_with_descendants

SUMMARY_LINE = re.compile(r"Step: (\d+)\..*Mean Reward: (\S+)\. ")
_CRITIC_COUNTERS = ("value_adam/iteration", "adam/iteration")
_COUNT_IN_TORCH = """
import sys, torch
modules = torch.load(sys.argv[1], map_location="cpu", weights_only=True)
optimizer = modules.get("Optimizer:value_optimizer") or modules["Optimizer:adam"]
print(max((int(weight["step"]) for weight in optimizer["state"].values()), default=0))
"""


@dataclass(frozen=True)
class TrainerCommand:
    """Trains into a folder `run`, with the YAML file and the log beside that folder."""

    name: str
    program: list[str]
    count_updates: Callable[[Path], int]  # It is given the behaviour's folder in a run.
    choose_port: Callable[[], int] = lambda: 0
    environment: dict[str, str] = field(default_factory=os.environ.copy)

    def prepare(self, run: Path, document: dict[str, Any], seed: int) -> list[str]:
        """Write the YAML file, and return the command line to run in the folder above `run`."""
        run.parent.mkdir(parents=True, exist_ok=True)
        config = run.with_suffix(".yaml")
        config.write_text(yaml.safe_dump(document), encoding="utf-8")
        flags = ["--results-dir", str(run.parent.absolute()), "--run-id", run.name, "--force"]
        flags += ["--seed", str(seed), "--base-port", str(self.choose_port())]
        return [*self.program, config.name, *flags]

    @contextmanager
    def start(
        self, run: Path, document: dict[str, Any], seed: int, flags: Sequence[str]
    ) -> Iterator[psutil.Popen]:
        """Yield the trainer's process, then wait for it, and exit with its log if it failed."""
        command, log = [*self.prepare(run, document, seed), *flags], run.with_suffix(".log")
        with log.open("wb") as output:
            process = psutil.Popen(
                command, cwd=run.parent, env=self.environment, stdout=output, stderr=output
            )
        try:
            yield process
            exit_code = process.wait()
        finally:
            kill_with_descendants([process])
        if exit_code:
            ending = log.read_text(encoding="utf-8", errors="replace")[-2000:]
            raise SystemExit(f"{self.name} did not finish {run.name}:\n{ending}")

    def train(self, run: Path, document: dict[str, Any], seed: int, flags: Sequence[str]) -> None:
        with self.start(run, document, seed, flags):
            pass


def brainforge(checkout: Path = ROOT) -> TrainerCommand:
    """Return the trainer in `checkout`, whichever brainforge this Python has installed."""
    program = [sys.executable, "-m", "brainforge", "train"]
    name = "brainforge" if checkout == ROOT else str(checkout)
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    return TrainerCommand(name, program, _count_ours, environment=environment)


def official(program: Path) -> TrainerCommand:
    """Return the trainer `program`, which is mlagents-learn beside its environment's Python."""
    count = partial(_count_official, program.resolve().with_name("python"))
    return TrainerCommand("official", [str(program)], count, choose_port=_free_port)


@contextmanager
def temporary_run(name: str) -> Iterator[Path]:
    """Yield the path for a run, in a folder that is deleted afterwards."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, name)


def player_flags(folder: Path, command: list[str]) -> list[str]:
    """Wrap a player from this checkout in an executable file, and return `--env` for it."""
    launcher = folder / "player"
    path = shlex.quote(str(ROOT))
    launcher.write_text(f'#!/bin/sh\nexport PYTHONPATH={path}\nexec {shlex.join(command)} "$@"\n')
    launcher.chmod(0o755)
    return ["--env", str(launcher)]


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def _count_ours(folder: Path) -> int:
    with np.load(folder / "checkpoint.npz") as arrays:
        return next(int(arrays[name]) for name in _CRITIC_COUNTERS if name in arrays)


def _count_official(python: Path, folder: Path) -> int:
    return int(subprocess.check_output([python, "-c", _COUNT_IN_TORCH, folder / "checkpoint.pt"]))
