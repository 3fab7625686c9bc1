"""The flags that several commands take."""

import math
import shutil
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path

from benchmarks import ROOT
from benchmarks.harness.trainers import TrainerCommand, official

_SHARED = ROOT.parent / "shared"


def add_official(parser: ArgumentParser, required: bool = False) -> None:
    purpose = "the path of mlagents-learn" + ("" if required else "; without it, only ours runs")
    parser.add_argument("--official", type=_official, required=required, help=purpose)


def add_official_configs(parser: ArgumentParser) -> None:
    default = _SHARED / "samples/configs/official"
    parser.add_argument("--configs", type=Path, default=default, help="ML-Agents' config folder")


def add_reference_player(parser: ArgumentParser) -> None:
    default = _SHARED / "reference-player/configs"
    parser.add_argument("--player", type=Path, required=True, help="the reference player")
    parser.add_argument("--configs", type=Path, default=default, help="its folder of YAML files")


def add_seeds(parser: ArgumentParser, count: int) -> None:
    default = list(range(1, count + 1))
    parser.add_argument("--seeds", nargs="+", type=int, default=default, help=f"1 to {count}")


def add_results(parser: ArgumentParser, default: str) -> None:
    parser.add_argument("--results", type=Path, default=Path(default), help="keeps finished runs")


def positive(kind: type[float]) -> Callable[[str], float]:
    """Return a converter for argparse that accepts only an `int` or a `float` above 0."""

    def number(text: str) -> float:
        if not 0 < (value := kind(text)) < math.inf:
            raise ArgumentTypeError(f"It is {text}, but must be above 0.")
        return value

    return number


def _official(path: str) -> TrainerCommand:
    if not shutil.which(program := Path(path).absolute()):
        raise ArgumentTypeError(f"{path} is not a program. Give the path of mlagents-learn.")
    return official(program)
