"""Times brainforge and the official trainer on the same YAML and player. For Linux and macOS.

Speed is agent steps per second, as the player sees them, over the second half of a run. Reward is
per step: 0 untrained, 1 at best. Memory leaves the player out.
"""

import argparse
import shutil
import sys
from pathlib import Path

from measure import Measurement, measure
from workloads import WORKLOADS, make_plan

CONFIGS = Path(__file__).resolve().parents[2] / "shared" / "samples" / "configs" / "official"
BRAINFORGE = [str(Path(sys.executable).with_name("brainforge")), "train"]
HEADINGS = [
    "Workload",
    "Trainer",
    "Steps/s",
    "Ratio",
    "First reward",
    "Final reward",
    "First step",
    "Peak memory",
]


def main() -> None:
    arguments = parse_arguments()
    trainers = {"official": [arguments.official]} if arguments.official else {}
    trainers["brainforge"] = BRAINFORGE

    print_row(HEADINGS)
    print_row(["---"] * len(HEADINGS))
    for workload in arguments.workloads:
        plan = make_plan(workload, arguments.configs, arguments.scale)
        results: dict[str, Measurement] = {}
        for trainer, command in trainers.items():
            result = results[trainer] = measure(command, plan, arguments.seed)
            print_row([workload, trainer, *figures(result, results.get("official"))])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", default=list(WORKLOADS), help=f"of: {', '.join(WORKLOADS)}"
    )
    parser.add_argument("--official", help="path of mlagents-learn; without it, only ours runs")
    parser.add_argument("--configs", type=Path, default=CONFIGS, help="the official config folder")
    parser.add_argument("--scale", type=int, default=1, help="run this many times as long")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()

    if arguments.official and not shutil.which(arguments.official):
        parser.error(f"{arguments.official} is not a program. Give the path of mlagents-learn.")
    if arguments.scale < 1:
        parser.error(f"--scale is {arguments.scale}, but must be at least 1.")
    for name in arguments.workloads:
        if name not in WORKLOADS:
            parser.error(f"There is no workload {name}. Choose from {', '.join(WORKLOADS)}.")
        if not (config := arguments.configs / WORKLOADS[name].config).is_file():
            parser.error(f"{config} is missing. Point --configs at ML-Agents' config folder.")
    return arguments


def figures(result: Measurement, official: Measurement | None) -> list[str]:
    return [
        f"{result.steps_per_second:,.0f}",
        f"{result.steps_per_second / official.steps_per_second:.1f}x" if official else "",
        f"{result.first_reward:.3f}",
        f"{result.final_reward:.3f}",
        f"{result.seconds_to_first_step:.1f} s",
        f"{result.peak_bytes / 2**20:,.0f} MiB",
    ]


def print_row(cells: list[str]) -> None:
    """A line of a Markdown table, shown as soon as it is known."""
    padded = (
        cell.ljust(max(len(heading), 10)) for cell, heading in zip(cells, HEADINGS, strict=True)
    )
    print("|", " | ".join(padded), "|", flush=True)


if __name__ == "__main__":
    main()
