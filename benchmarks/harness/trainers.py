"""The two trainers: how to start each, and how to count the gradient updates that it made.

An update is a step of the optimiser that trains the critic, as the final checkpoint has counted
them. Reward signals and cloning have optimisers of their own, which are left out.
"""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

CRITIC_COUNTERS = ("value_adam/iteration", "adam/iteration")
COUNT_IN_TORCH = """
import sys, torch
modules = torch.load(sys.argv[1], map_location="cpu", weights_only=True)
optimizer = modules.get("Optimizer:value_optimizer") or modules["Optimizer:adam"]
print(max((int(weight["step"]) for weight in optimizer["state"].values()), default=0))
"""


@dataclass(frozen=True)
class Contender:
    name: str
    command: list[str]
    count_updates: Callable[[Path], int]  # From the behaviour's folder in a run.


def brainforge() -> Contender:
    return Contender("brainforge", [sys.executable, "-m", "brainforge", "train"], _count_ours)


def official(program: Path) -> Contender:
    """`program` is mlagents-learn, beside the Python of its environment."""
    python = program.resolve().with_name("python")
    return Contender("official", [str(program.absolute())], partial(_count_official, python))


def _count_ours(folder: Path) -> int:
    with np.load(folder / "checkpoint.npz") as arrays:
        return next(int(arrays[name]) for name in CRITIC_COUNTERS if name in arrays)


def _count_official(python: Path, folder: Path) -> int:
    return int(subprocess.check_output([python, "-c", COUNT_IN_TORCH, folder / "checkpoint.pt"]))
