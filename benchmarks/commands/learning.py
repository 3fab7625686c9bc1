"""Train the reference player's scenes with mlagents-learn, brainforge and the preset `tuned`.

Steps do not depend on the machine's load. Seconds do, so they come from runs of their own, which
--timed makes on a quiet machine.
"""

from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np

from benchmarks.harness import flags
from benchmarks.harness.reference_player import SCENES, ReferencePlayer
from benchmarks.harness.table import MarkdownTable
from benchmarks.harness.trainers import brainforge
from benchmarks.learning.chart import draw
from benchmarks.learning.curves import Curves, LearningCurve, learning_curves, steps_to_reach

KEPT_OUT = ("errand", "visual")  # The preset was not tuned on these scenes.
NAME_WIDTH = 24


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_official(parser, required=True)
    flags.add_reference_player(parser)
    flags.add_seeds(parser, 5)
    flags.add_results(parser, "results/learning")
    parser.add_argument("--scenes", nargs="+", choices=SCENES, default=SCENES)
    parser.add_argument("--timed", action="store_true", help="also time the first seed")
    parser.add_argument("--chart", type=Path, help="an SVG to draw from the timed runs")


def run(options: Namespace) -> None:
    if len(options.seeds) < 2:
        raise SystemExit("Give at least two --seeds, so that the scores have a spread.")
    player = ReferencePlayer(options.player, options.configs)
    trainers = {"official": options.official, "brainforge": brainforge(), "tuned": brainforge()}

    def gather(seeds: list[int], results: Path) -> Curves:
        curves: Curves = defaultdict(lambda: defaultdict(list))
        for scene, name, seed in product(options.scenes, trainers, seeds):
            document = player.document(scene)
            document = for_preset(document) if name == "tuned" else document
            folder = results / f"{name}-{scene}-{seed}"
            trained = learning_curves(trainers[name], folder, document, seed, player.flags(scene))
            for behavior, curve in trained.items():
                curves[f"{scene} {behavior}"][name].append(curve)
        return curves

    curves = gather(options.seeds, options.results)
    print_scores(curves)
    print_steps(curves)
    if options.timed or options.chart:
        timed = gather(options.seeds[:1], options.results / "timed")
        print_seconds(curves, timed)
        if options.chart:
            draw(curves, timed, options.chart)


def for_preset(document: dict[str, Any]) -> dict[str, Any]:
    """Keep only what the preset cannot know of each behaviour: its budget and its memory."""
    behaviors = {}
    for name, behavior in document["behaviors"].items():
        behaviors[name] = {"max_steps": behavior["max_steps"]}
        if memory := behavior["network_settings"].get("memory"):
            behaviors[name]["network_settings"] = {"memory": memory}
    return document | {"preset": "tuned", "behaviors": behaviors}


def print_scores(curves: Curves) -> None:
    table = MarkdownTable(
        "Final score", "Official", "brainforge", "`tuned`", first_width=NAME_WIDTH
    )
    for task, by_trainer in curves.items():
        finals = ([curve.final_score for curve in seeds] for seeds in by_trainer.values())
        table.add(task, *(f"{fmean(scores):.3f} ± {stdev(scores):.3f}" for scores in finals))


def print_steps(curves: Curves) -> None:
    rows = {
        task: (by_trainer["official"][0].steps[-1], *reached(by_trainer))
        for task, by_trainer in curves.items()
    }
    print_costs("Steps", rows, ",.0f")


def print_seconds(curves: Curves, timed: Curves) -> None:
    """Print how long the steps of all seeds take at the speed of the timed seed."""
    paced, whole = {}, {}
    for task, by_trainer in curves.items():
        (theirs,), (ours,) = timed[task]["official"], timed[task]["tuned"]
        first, tuned = reached(by_trainer)
        marks = [(theirs, theirs.steps[-1]), (theirs, first), (ours, tuned)]
        paced[task] = [steps * run.pace for run, steps in marks]
        whole[task] = [
            np.interp(steps, run.steps, run.seconds, right=np.inf) for run, steps in marks
        ]
    print_costs("Seconds, start-up aside", paced, ".2f")
    print_costs("Seconds since the launch", whole, ".1f")


def reached(by_trainer: dict[str, list[LearningCurve]]) -> list[float]:
    """Return the steps that the official trainer and the preset need for the official score."""
    target = fmean(curve.final_score for curve in by_trainer["official"])
    return [steps_to_reach(target, by_trainer[name]) for name in ("official", "tuned")]


def print_costs(title: str, rows: Mapping[str, Sequence[float]], style: str) -> None:
    """Print the official run's end, where it reached its score, and where the preset did."""
    print()
    headings = ["Official, whole run", "Official, first", "`tuned`", "Of whole", "Of first"]
    table = MarkdownTable(title, *headings, first_width=NAME_WIDTH)
    shares = {task: (ours / whole, ours / first) for task, (whole, first, ours) in rows.items()}
    for task, row in rows.items():
        table.add(task, *(format(cell, style) for cell in row), *(f"{s:.2f}" for s in shares[task]))
    kept_out = {task for task in rows if task.startswith(KEPT_OUT)}
    groups = {"tuned on": set(rows) - kept_out, "kept out": kept_out, "all": set(rows)}
    for name, tasks in groups.items():
        if tasks:
            means = np.exp(np.log([shares[task] for task in tasks]).mean(axis=0))
            table.add(f"geometric mean, {name}", "", "", "", *(f"{mean:.2f}" for mean in means))
