"""Times brainforge and the official trainer on the same YAML and player. For Linux and macOS.

Speed is agent steps per second, as the player sees them, over the second half of a run. Reward is
per step: 0 untrained, 1 at best. Memory leaves the player out. Under self-play, only the learning
team counts. Algorithms that the official trainer lacks are compared with its SAC.
"""

import argparse
import math
import shutil
from pathlib import Path

from contenders import Contender, brainforge, official
from measure import Measurement, measure
from plan import make_plan
from workloads import WORKLOADS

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
]


def main() -> None:
    arguments = parse_arguments()
    official_results: dict[str, Measurement] = {}

    def run(trainer: Contender, workload: str, baseline: Measurement | None) -> Measurement:
        plan = make_plan(workload, arguments.configs, arguments.scale)
        result = measure(trainer, plan, arguments.seed, arguments.grpcio)
        print_row([workload, trainer.name, *figures(result, baseline)])
        return result

    print_row(HEADINGS)
    print_row(["---"] * len(HEADINGS))
    for workload in arguments.workloads:
        compared = WORKLOADS[workload].stand_in or workload
        if arguments.official and compared not in official_results:
            official_results[compared] = run(official(arguments.official), compared, None)
        run(brainforge(), workload, official_results.get(compared))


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


def figures(result: Measurement, baseline: Measurement | None) -> list[str]:
    return [
        f"{result.steps_per_second:,.0f}",
        f"{result.steps_per_second / baseline.steps_per_second:.1f}x" if baseline else "",
        f"{result.updates:,}",
        f"{result.first_reward:.3f}",
        f"{result.final_reward:.3f}",
        f"{result.seconds_to_first_step:.1f} s",
        f"{result.peak_bytes / 2**20:,.0f} MiB",
    ]


def print_row(cells: list[str]) -> None:
    """A line of a Markdown table, shown as soon as it is known."""
    widths = [max(map(len, WORKLOADS)), *(max(len(heading), 10) for heading in HEADINGS[1:])]
    padded = (cell.ljust(width) for cell, width in zip(cells, widths, strict=True))
    print("|", " | ".join(padded), "|", flush=True)


if __name__ == "__main__":
    main()
