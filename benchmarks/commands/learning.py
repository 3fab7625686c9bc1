"""Trains the reference player's scenes with mlagents-learn, brainforge and the preset `tuned`.

Steps do not depend on the machine's load. Seconds do, so they come from runs of their own, which
--timed makes on a quiet machine.
"""

import argparse
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from statistics import fmean, stdev

import numpy as np

from benchmarks.harness.reference_player import SCENES, ReferencePlayer
from benchmarks.harness.trainers import brainforge, official
from benchmarks.learning.chart import draw
from benchmarks.learning.curves import Curve, Curves, Entrant, read_run, steps_to_reach, train

KEPT_OUT = ("errand", "visual")  # of the preset's tuning


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--official", type=Path, required=True, help="mlagents-learn")
    add("--player", type=Path, required=True, help="The reference player's program.")
    add("--configs", type=Path, required=True, help="The folder of its YAML files.")
    add("--scenes", nargs="+", choices=SCENES, default=list(SCENES))
    add("--seeds", nargs="+", type=int, default=[1, 2, 3, 4, 5], help="At least two.")
    add("--timed", action="store_true", help="Also time the first seed.")
    add("--chart", type=Path, help="An SVG to draw from the timed runs.")
    add("--results", type=Path, default=Path("results/learning"), help="Keeps finished runs.")
    options = parser.parse_args()

    player = ReferencePlayer(options.player, options.configs)
    entrants = [
        Entrant("official", official(options.official)),
        Entrant("brainforge", brainforge()),
        Entrant("tuned", brainforge(), is_tuned=True),
    ]

    def gather(seeds: list[int], results: Path) -> Curves:
        curves: Curves = defaultdict(lambda: defaultdict(list))
        for scene, entrant, seed in product(options.scenes, entrants, seeds):
            for behavior, curve in read_run(train(player, entrant, scene, seed, results)).items():
                curves[f"{scene} {behavior}"][entrant.name].append(curve)
        return curves

    curves = gather(options.seeds, options.results)
    print_scores(curves)
    print_steps(curves)
    if options.timed or options.chart:
        timed = gather(options.seeds[:1], options.results / "timed")
        print_seconds(curves, timed)
        if options.chart:
            draw(curves, timed, options.chart)


def print_scores(curves: Curves) -> None:
    print("| Final score | Official | brainforge | `tuned` |\n|---|---|---|---|")
    for task, entrants in curves.items():
        finals = ([curve.final_score for curve in seeds] for seeds in entrants.values())
        cells = (f"{fmean(scores):.3f} ± {stdev(scores):.3f}" for scores in finals)
        print(f"| {task} | {' | '.join(cells)} |")


def print_steps(curves: Curves) -> None:
    rows = {
        task: (entrants["official"][0].steps[-1], *reached(entrants))
        for task, entrants in curves.items()
    }
    print_race("Steps", rows, ",.0f")


def print_seconds(curves: Curves, timed: Curves) -> None:
    """The steps of all seeds, at the speed of the timed one."""
    paced, whole = {}, {}
    for task, entrants in curves.items():
        (theirs,), (ours,) = timed[task]["official"], timed[task]["tuned"]
        first, tuned = reached(entrants)
        marks = [(theirs, theirs.steps[-1]), (theirs, first), (ours, tuned)]
        paced[task] = [steps * run.pace for run, steps in marks]
        whole[task] = [
            np.interp(steps, run.steps, run.seconds, right=np.inf) for run, steps in marks
        ]
    print_race("Seconds, start-up aside", paced, ".2f")
    print_race("Seconds since the launch", whole, ".1f")


def reached(entrants: dict[str, list[Curve]]) -> list[float]:
    """The steps in which the official trainer, and the preset, reach the former's final score."""
    target = fmean(curve.final_score for curve in entrants["official"])
    return [steps_to_reach(target, entrants[name]) for name in ("official", "tuned")]


def print_race(title: str, rows: Mapping[str, Sequence[float]], style: str) -> None:
    """A row has the official run's end, where it reached its score, and where the preset did."""
    print(f"\n| {title} | Official, whole run | Official, first | `tuned` | Of whole | Of first |")
    print("|---" * 6 + "|")
    shares = {task: (ours / whole, ours / first) for task, (whole, first, ours) in rows.items()}
    for task, row in rows.items():
        cells = [*(format(cell, style) for cell in row), *(f"{s:.2f}" for s in shares[task])]
        print(f"| {task} | {' | '.join(cells)} |")
    kept_out = {task for task in rows if task.startswith(KEPT_OUT)}
    groups = {"tuned on": set(rows) - kept_out, "kept out": kept_out, "all": set(rows)}
    for name, tasks in groups.items():
        if tasks:
            means = np.exp(np.log([shares[task] for task in tasks]).mean(axis=0))
            print(f"| geometric mean, {name} | | | | {means[0]:.2f} | {means[1]:.2f} |")


if __name__ == "__main__":
    main()
