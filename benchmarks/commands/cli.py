"""Time each brainforge command on a small and a large input, in wall seconds."""

import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness.table import MarkdownTable
from benchmarks.harness.trainers import brainforge
from benchmarks.timing.cli_inputs import SUMMARY_STEPS, write_behaviors, write_recording, write_runs

GAME = "--scene ball --base-port 0 --seed 1"


class InputSize(NamedTuple):
    """The size of every command's input. The defaults are the small inputs."""

    behaviors: int = 1
    agents: int = 12
    units: int = 64
    runs: int = 1
    summaries: int = 10
    recorded_bytes: int = 1_000_000
    cloned_records: int = 2000
    episodes: int = 100
    trials: int = 1
    trial_steps: int = 10_000


LARGE = InputSize(
    behaviors=1000,
    agents=1024,
    units=2048,
    runs=20,
    summaries=1000,
    recorded_bytes=500_000_000,
    cloned_records=100_000,
    episodes=10_000,
    trials=6,
    trial_steps=60_000,
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--small", action="store_true", help="leave out the large inputs")


def run(options: Namespace) -> None:
    sizes = [InputSize()] if options.small else [InputSize(), LARGE]
    rows = [list(time_commands(size)) for size in sizes]
    table = MarkdownTable("Command", "Input", "Seconds", first_width=10)
    for same_command in zip(*rows, strict=True):
        for row in same_command:
            table.add(*row)


def time_commands(size: InputSize) -> Iterator[tuple[str, str, str]]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for command, what in cases(size):
            yield f"`{command.split()[0]}`", what, f"{wall_seconds(command):.2f}"


def cases(size: InputSize) -> Iterator[tuple[str, str]]:
    """Yield each command with a description of its input, which is made just before."""
    settings = {
        "hyperparameters": {"batch_size": 256, "buffer_size": 2048, "learning_rate": 0.001},
        "network_settings": {"normalize": True, "hidden_units": size.units, "num_layers": 3},
    }
    write_behaviors(Path("many.yaml"), settings, size.behaviors)
    yield "check many.yaml", f"{len(Path('many.yaml').read_text().splitlines()):,} lines of YAML"

    crowd = f"--env-args --agents {size.agents}"
    yield f"doctor {GAME} {crowd}", f"{size.agents:,} agents"

    write_behaviors(Path("wide.yaml"), settings)
    yield f"train wide.yaml {GAME} --max-steps 2500", f"2,500 steps, 3 layers of {size.units:,}"
    checkpoint = f"a run with a checkpoint of {_megabytes('results/ppo/Ball/checkpoint.npz')}"
    yield "inspect results/ppo", checkpoint
    yield "inspect results/ppo/Ball.onnx", f"a model of {_megabytes('results/ppo/Ball.onnx')}"

    write_recording(Path("long.demo"), 1000, size.recorded_bytes)
    yield "inspect long.demo", f"a recording of {_megabytes('long.demo')}"

    yield "export results/ppo", checkpoint

    write_runs(Path("curves"), size.runs, size.summaries)
    yield "report curves", f"{size.runs} x {size.summaries * SUMMARY_STEPS:,} steps, 17 curves"

    budget = f"--trials {size.trials} --max-steps {size.trial_steps}"
    yield f"sweep {GAME} {budget}", f"{size.trials} x {size.trial_steps:,} steps"
    yield (
        f"evaluate results/sweep/trial-0 --episodes {size.episodes} {GAME} {crowd}",
        f"{size.episodes:,} episodes, {size.agents:,} agents",
    )

    write_recording(Path("expert.demo"), size.cloned_records)
    write_behaviors(Path("clone.yaml"), {"behavioral_cloning": {"demo_path": "expert.demo"}})
    yield "clone clone.yaml --run-id clone --seed 1", f"{size.cloned_records:,} records"


def wall_seconds(command: str) -> float:
    print("brainforge", command, file=sys.stderr)
    began = time.perf_counter()
    arguments = [sys.executable, "-m", "brainforge", *command.split()]
    subprocess.run(arguments, env=brainforge().environment, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began


def _megabytes(path: str) -> str:
    return f"{Path(path).stat().st_size / 1e6:,.2f} MB"
