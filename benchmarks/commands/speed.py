"""Time brainforge against the official trainer or another checkout, on the same YAML and player.

Speed is agent steps per second, as the player sees them, over the second half of a run. Reward is
per step: 0 untrained, 1 at best. Memory leaves the player out. Under self-play, only the learning
team counts. Algorithms that the official trainer lacks are compared with its SAC.

Two floors stand beside brainforge's time for an agent step: the wire alone, and the matrix products
of its gradient steps at the peak of this machine's cores.

With --against, the table has medians over the repeats, and a ratio above 1 means that this checkout
is the faster, or needs less CPU time. It all runs on Linux and macOS.
"""

import statistics
from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np

from benchmarks import ROOT
from benchmarks.harness import flags
from benchmarks.harness.table import MarkdownTable
from benchmarks.harness.trainers import brainforge
from benchmarks.timing.comparison import checked_trainer, compare
from benchmarks.timing.floors import operations_per_step, peak_operations, wire_seconds
from benchmarks.timing.measure import Measurement, measure
from benchmarks.timing.plan import RunPlan, make_plan
from benchmarks.workloads import HEADLINE, WORKLOADS

HEADINGS = ["Workload", "Trainer", "Steps/s", "Ratio", "Updates", "First reward", "Final reward"]
HEADINGS += ["First step", "Peak memory", "Step", "Wire", "Arithmetic"]
COMPARISON_HEADINGS = ["Workload", "Steps/s", "Other's", "Ratio", "Its range"]
COMPARISON_HEADINGS += ["CPU a step", "Other's", "CPU ratio"]
NAME_WIDTH = max(map(len, WORKLOADS))
COUNTING_SCALE = 0.1  # The work for a step does not depend on the length of the run.


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("workloads", nargs="*", default=list(WORKLOADS), help=f"of: {', '.join(WORKLOADS)}")
    flags.add_official(parser)
    flags.add_official_configs(parser)
    add("--against", type=Path, metavar="CHECKOUT", help="compare with this brainforge instead")
    add("--repeats", type=flags.positive(int), default=3, help="of each row, with --against")
    add("--scale", type=flags.positive(float), default=1, help="run this many times as long")
    add("--seed", type=int, default=1)
    add("--grpcio", action="store_true", help="give the player grpcio's client, which costs more")
    add("--no-floors", action="store_true", help="saves 10 seconds a row")


def run(options: Namespace) -> None:
    if options.against and options.official:
        raise SystemExit("Give either --against or --official.")
    plans = [make_plan(name, options.configs, options.scale) for name in options.workloads]
    (_compare_checkouts if options.against else _compare_trainers)(plans, options)


def _compare_trainers(plans: list[RunPlan], options: Namespace) -> None:
    baselines: dict[str, Measurement] = {}
    ratios: dict[str, float] = {}
    if not options.no_floors:
        print(f"The peak is {peak_operations() / 1e9:,.0f} GFLOP/s in float32.\n")
    table = MarkdownTable(*HEADINGS, first_width=NAME_WIDTH)
    for plan in plans:
        compared = plan.workload.official_row or plan.name
        if options.official and compared not in baselines:
            their_plan = make_plan(compared, options.configs, options.scale)
            theirs = measure(options.official, their_plan, options.seed, options.grpcio)
            baselines[compared] = theirs
            table.add(compared, "official", *_figures(theirs, None), "", "")
        ours = measure(brainforge(), plan, options.seed, options.grpcio)
        if options.official:
            ratios[plan.name] = ours.steps_per_second / baselines[compared].steps_per_second
        floors = ["", ""] if options.no_floors else _floors(plan.name, options)
        table.add(plan.name, "brainforge", *_figures(ours, ratios.get(plan.name)), *floors)
    if ratios.keys() >= set(HEADLINE):
        mean = statistics.geometric_mean(ratios[workload] for workload in HEADLINE)
        print(f"\nThe geometric mean of {', '.join(HEADLINE)} is {mean:.1f}x.")


def _compare_checkouts(plans: list[RunPlan], options: Namespace) -> None:
    trainers = [checked_trainer(ROOT), checked_trainer(options.against)]
    print(f"This checkout is {ROOT}, and the other is {options.against.resolve()}.\n")
    table = MarkdownTable(*COMPARISON_HEADINGS, first_width=NAME_WIDTH)
    for plan in plans:
        repeats = []
        for repeat in range(options.repeats):
            order = -1 if repeat % 2 else 1  # Each checkout goes first in turn.
            repeats.append(compare(trainers[::order], plan, options.seed, options.grpcio)[::order])
        wall = np.array([[cost.wall for cost in pair] for pair in repeats])
        cpu = np.array([[cost.cpu for cost in pair] for pair in repeats])
        table.add(plan.name, *comparison_figures(wall, cpu))


def comparison_figures(wall: np.ndarray, cpu: np.ndarray) -> list[str]:
    """Format the seconds for a step, each [repeats, 2] with this checkout's column first."""
    # Ratios are taken within each repeat, since only those two runs met the same noise.
    ratios, cpu_ratios = (seconds[:, 1] / seconds[:, 0] for seconds in (wall, cpu))
    return [
        *(f"{speed:,.0f}" for speed in np.median(1 / wall, axis=0)),
        f"{np.median(ratios):.3f}",
        f"{ratios.min():.2f}-{ratios.max():.2f}",
        *map(_microseconds, np.median(cpu, axis=0)),
        f"{np.median(cpu_ratios):.3f}",
    ]


def _floors(workload: str, options: Namespace) -> list[str]:
    plan = make_plan(workload, options.configs, COUNTING_SCALE)
    arithmetic = operations_per_step(plan) / peak_operations()
    return [_microseconds(wire_seconds(plan, options.grpcio)), _microseconds(arithmetic)]


def _figures(result: Measurement, ratio: float | None) -> list[str]:
    return [
        f"{result.steps_per_second:,.0f}",
        f"{ratio:.1f}x" if ratio else "",
        f"{result.updates:,}",
        f"{result.first_reward:.3f}",
        f"{result.final_reward:.3f}",
        f"{result.seconds_to_first_step:.1f} s",
        f"{result.peak_bytes / 2**20:,.0f} MiB",
        _microseconds(1 / result.steps_per_second),
    ]


def _microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.1f} µs"
