"""Times both trainers with more and more players that sleep for their engine time.

Each player has 12 agents, and the settings are the official ppo/3DBall.yaml with `threaded: true`.
A player's step time runs from receiving a reply to sending the next request, and includes its own
decoding and encoding. The ceiling is players x agents / step time: what a trainer would reach that
answered at once. A player that wakes late counts against the trainer, and the last column shows how
long steps really took. Speed is agent steps per second, as the players see them, over a whole
number of updates that follow the start and the first update. For Linux and macOS.
"""

import argparse
import math
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from benchmarks.commands.speed import CONFIGS, Table
from benchmarks.harness.trainers import Contender, brainforge, official
from benchmarks.timing.measure import free_port, write_launcher
from benchmarks.workloads import BALL

PLAYER = Path(__file__).resolve().with_name("sleeper.py")
COMPILING_SECONDS = 8  # at most, for the first update
TIMED_SECONDS, FEWEST_UPDATES, MOST_UPDATES = 8, 2, 6
HEADINGS = ["Step time", "Players", "Trainer", "Steps/s", "Of the ceiling", "Ratio", "Real step"]


class Speed(NamedTuple):
    steps_per_second: float
    step_seconds: float  # the mean, as the players measured it
    period: tuple[float, float]  # when the timing began and ended


@dataclass(frozen=True)
class Case:
    players: int
    milliseconds: float
    buffer_size: int
    updates: int | None = None

    @property
    def ceiling(self) -> float:
        return self.players * BALL.agents / (self.milliseconds / 1000)

    @property
    def timed_steps(self) -> range:
        """From one point between two updates to another, so that no trainer gains or loses one."""
        buffer_seconds = self.buffer_size / self.ceiling
        # Quick players fill a second buffer while the first update compiles, and then wait.
        skipped = 1.5 if buffer_seconds / 2 > COMPILING_SECONDS else 2.5
        fitting = min(max(round(TIMED_SECONDS / buffer_seconds), FEWEST_UPDATES), MOST_UPDATES)
        start = int(skipped * self.buffer_size)
        return range(start, start + (self.updates or fitting) * self.buffer_size)


def main() -> None:
    arguments = parse_arguments()
    settings = threaded_settings(arguments.configs)
    cluster = ["--ray-address", arguments.ray_address] if arguments.ray_address else []

    def run(trainer: Contender, case: Case, flags: list[str], baseline: Speed | None) -> Speed:
        speed = summarize(play(trainer, case, settings, flags), case)
        table.add(
            [
                f"{case.milliseconds:g} ms",
                str(case.players),
                trainer.name,
                *figures(speed, case, baseline),
            ]
        )
        return speed

    table = Table(HEADINGS, first_width=len(HEADINGS[0]))
    buffer_size = settings["hyperparameters"]["buffer_size"]
    for milliseconds in arguments.milliseconds:
        for players in arguments.players:
            case, baseline = Case(players, milliseconds, buffer_size, arguments.updates), None
            if arguments.official:
                ports = ["--base-port", str(free_port())]
                baseline = run(official(arguments.official), case, ports, None)
            run(brainforge(), case, ["--base-port", "0", *cluster], baseline)


def threaded_settings(configs: Path) -> dict[str, Any]:
    document = yaml.safe_load((configs / BALL.config).read_text(encoding="utf-8"))
    return document["behaviors"][BALL.behavior.name] | {"threaded": True}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--players", type=int, nargs="+", default=[1, 2, 4, 8, 16])
    parser.add_argument("--milliseconds", type=float, nargs="+", default=[4, 20], help="step times")
    parser.add_argument(
        "--updates", type=int, help=f"to time; without it, {FEWEST_UPDATES} to {MOST_UPDATES}"
    )
    parser.add_argument(
        "--official", type=Path, help="path of mlagents-learn; without it, only ours runs"
    )
    parser.add_argument("--ray-address", help="for brainforge; its nodes must be on this machine")
    parser.add_argument("--configs", type=Path, default=CONFIGS, help="the official config folder")
    arguments = parser.parse_args()

    updates = [] if arguments.updates is None else [arguments.updates]
    if not all(0 < n < math.inf for n in [*arguments.players, *arguments.milliseconds, *updates]):
        parser.error("--players, --milliseconds and --updates must be above 0.")
    if arguments.official and not shutil.which(arguments.official.absolute()):
        parser.error(f"{arguments.official} is not a program. Give the path of mlagents-learn.")
    if not (config := arguments.configs / BALL.config).is_file():
        parser.error(f"{config} is missing. Point --configs at ML-Agents' config folder.")
    return arguments


def play(
    trainer: Contender, case: Case, settings: dict[str, Any], flags: list[str]
) -> list[np.ndarray]:
    """Trains, and returns each player's trace."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        document = {
            "behaviors": {BALL.behavior.name: settings | {"max_steps": case.timed_steps.stop}}
        }
        (folder / "config.yaml").write_text(yaml.safe_dump(document), encoding="utf-8")
        command = [
            *(*trainer.command, "config.yaml", *flags),
            *("--env", str(write_launcher(folder, [sys.executable, str(PLAYER)]))),
            *("--num-envs", str(case.players), "--seed", "1"),
            *("--env-args", "--milliseconds", str(case.milliseconds), "--traces", name),
        ]
        done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        traces = [np.load(file) for file in folder.glob("*.npy")]
    if done.returncode or not traces:
        ending = done.stdout.decode(errors="replace")[-2000:]
        raise SystemExit(f"{trainer.name} did not finish with {case.players} players:\n{ending}")
    return traces


def summarize(traces: list[np.ndarray], case: Case) -> Speed:
    """Shapes: each trace [exchanges, 2], of the time of the answer and the step's seconds."""
    traces = [trace for trace in traces if len(trace)]
    exchanges = np.concatenate(traces)
    times, step_seconds = exchanges[exchanges[:, 0].argsort()].T
    first, last = (
        steps // BALL.agents - 1 for steps in (case.timed_steps.start, case.timed_steps.stop)
    )
    if len(times) <= last:
        raise SystemExit(f"The trainer stopped after {len(times) * BALL.agents} steps.")
    if sum(trace[0, 0] <= times[first] for trace in traces) < case.players:
        raise SystemExit("Not all players had started when the timing began. Run it again.")
    rate = (last - first) * BALL.agents / (times[last] - times[first])
    return Speed(rate, step_seconds[first:last].mean(), (times[first], times[last]))


def figures(speed: Speed, case: Case, baseline: Speed | None) -> list[str]:
    return [
        f"{speed.steps_per_second:,.0f}",
        f"{speed.steps_per_second / case.ceiling:.1%}",
        f"{speed.steps_per_second / baseline.steps_per_second:.1f}x" if baseline else "",
        f"{speed.step_seconds * 1000:.2f} ms",
    ]


if __name__ == "__main__":
    main()
