"""Times brainforge and the official trainer on the same YAML and player. For Linux and macOS.

Speed is agent steps per second, as the player sees them, over the second half of a run. Reward is
per step: 0 untrained, 1 at best. Memory leaves the player out. Under self-play, only the learning
team counts. Algorithms that the official trainer lacks are compared with its SAC.

Two floors stand beside brainforge's time for an agent step: the wire alone, and the matrix products
of its gradient steps at the peak of this machine's cores.
"""

import argparse
import math
import shutil
import statistics
from pathlib import Path

from benchmarks.harness.trainers import Contender, brainforge, official
from benchmarks.timing.floors import operations_per_step, peak_operations, wire_seconds
from benchmarks.timing.measure import Measurement, measure
from benchmarks.timing.plan import make_plan
from benchmarks.workloads import HEADLINE, WORKLOADS

CONFIGS = Path(__file__).resolve().parents[2] / "shared" / "samples" / "configs" / "official"
HEADINGS = [
    "Workload",
    "Trainer",
    "Steps/s",
    "Ratio",
    "Updates",
    "First reward",
    "Final reward",
    "First step",
    "Peak memory",
    "Step",
    "Wire",
    "Arithmetic",
]
COUNTING_SCALE = 0.1  # The work for a step does not depend on the length of the run.


class Table:
    """In Markdown, with each line shown as soon as it is known."""

    def __init__(self, headings: list[str], first_width: int) -> None:
        self._widths = [first_width, *(max(len(heading), 10) for heading in headings[1:])]
        self.add(headings)
        self.add(["---"] * len(headings))

    def add(self, cells: list[str]) -> None:
        padded = (cell.ljust(width) for cell, width in zip(cells, self._widths, strict=True))
        print("|", " | ".join(padded), "|", flush=True)


def main() -> None:
    arguments = parse_arguments()
    baselines: dict[str, Measurement] = {}
    ratios: dict[str, float] = {}

    def run(trainer: Contender, workload: str) -> Measurement:
        plan = make_plan(workload, arguments.configs, arguments.scale)
        return measure(trainer, plan, arguments.seed, arguments.grpcio)

    def floors(workload: str) -> list[str]:
        plan = make_plan(workload, arguments.configs, COUNTING_SCALE)
        arithmetic = operations_per_step(plan) / peak_operations()
        return [microseconds(wire_seconds(plan, arguments.grpcio)), microseconds(arithmetic)]

    if not arguments.no_floors:
        print(f"The peak is {peak_operations() / 1e9:,.0f} GFLOP/s in float32.\n")
    table, no_floors = Table(HEADINGS, max(map(len, WORKLOADS))), ["", ""]
    for workload in arguments.workloads:
        compared = WORKLOADS[workload].stand_in or workload
        if arguments.official and compared not in baselines:
            baselines[compared] = theirs = run(official(arguments.official), compared)
            table.add([compared, "official", *figures(theirs, None), *no_floors])
        ours = run(brainforge(), workload)
        if arguments.official:
            ratios[workload] = ours.steps_per_second / baselines[compared].steps_per_second
        cells = [workload, "brainforge", *figures(ours, ratios.get(workload))]
        table.add(cells + (no_floors if arguments.no_floors else floors(workload)))
    if ratios.keys() >= set(HEADLINE):
        mean = statistics.geometric_mean(ratios[workload] for workload in HEADLINE)
        print(f"\nThe geometric mean of {', '.join(HEADLINE)} is {mean:.1f}x.")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", default=list(WORKLOADS), help=f"of: {', '.join(WORKLOADS)}"
    )
    parser.add_argument(
        "--official", type=Path, help="path of mlagents-learn; without it, only ours runs"
    )
    parser.add_argument("--configs", type=Path, default=CONFIGS, help="the official config folder")
    parser.add_argument("--scale", type=float, default=1, help="run this many times as long")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--grpcio", action="store_true", help="give the player grpcio's client, which costs more"
    )
    parser.add_argument("--no-floors", action="store_true", help="saves 10 seconds a row")
    arguments = parser.parse_args()

    if arguments.official and not shutil.which(arguments.official.absolute()):
        parser.error(f"{arguments.official} is not a program. Give the path of mlagents-learn.")
    if not 0 < arguments.scale < math.inf:
        parser.error(f"--scale is {arguments.scale}, but must be above 0.")
    for name in arguments.workloads:
        if name not in WORKLOADS:
            parser.error(f"There is no workload {name}. Choose from {', '.join(WORKLOADS)}.")
        workload = WORKLOADS[name]
        for file in (workload.config, (workload.borrowed or workload).config):
            if not (config := arguments.configs / file).is_file():
                parser.error(f"{config} is missing. Point --configs at ML-Agents' config folder.")
    return arguments


def figures(result: Measurement, ratio: float | None) -> list[str]:
    return [
        f"{result.steps_per_second:,.0f}",
        f"{ratio:.1f}x" if ratio else "",
        f"{result.updates:,}",
        f"{result.first_reward:.3f}",
        f"{result.final_reward:.3f}",
        f"{result.seconds_to_first_step:.1f} s",
        f"{result.peak_bytes / 2**20:,.0f} MiB",
        microseconds(1 / result.steps_per_second),
    ]


def microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.1f} µs"


if __name__ == "__main__":
    main()
