"""Time both trainers with more and more players that sleep for their engine time.

Each player has 12 agents, and the settings are the official ppo/3DBall.yaml with `threaded: true`.
A player's step time runs from receiving a reply to sending the next request, and includes its own
decoding and encoding. The ceiling is players x agents / step time: what a trainer would reach that
answered at once. A player that wakes late counts against the trainer, and the last column shows how
long steps really took. Speed is agent steps per second, as the players see them, over a whole
number of updates that follow the start and the first update. It runs on Linux and macOS.
"""

from argparse import ArgumentParser, Namespace
from itertools import product

from benchmarks.harness import flags
from benchmarks.harness.table import MarkdownTable
from benchmarks.harness.trainers import brainforge
from benchmarks.timing import scaling
from benchmarks.timing.scaling import ScaleCase, ScaleResult, measure_scale

HEADINGS = ["Step time", "Players", "Trainer", "Steps/s", "Of the ceiling", "Ratio", "Real step"]


def add_arguments(parser: ArgumentParser) -> None:
    add, count, duration = parser.add_argument, flags.positive(int), flags.positive(float)
    usual = f"{scaling.FEWEST_UPDATES} to {scaling.MOST_UPDATES}"
    add("--players", type=count, nargs="+", default=[1, 2, 4, 8, 16])
    add("--milliseconds", type=duration, nargs="+", default=[4, 20], help="step times")
    add("--updates", type=count, help=f"how many to time; without it, {usual}")
    add("--ray-address", help="for brainforge; its nodes must be on this machine")
    flags.add_official(parser)
    flags.add_official_configs(parser)


def run(options: Namespace) -> None:
    settings = scaling.threaded_settings(options.configs)
    table = MarkdownTable(*HEADINGS)
    for milliseconds, players in product(options.milliseconds, options.players):
        case, theirs = ScaleCase(players, milliseconds, settings, options.updates), None
        if options.official:
            theirs = measure_scale(options.official, case, ray_address=None)
            table.add(f"{milliseconds:g} ms", players, "official", *figures(theirs, case, None))
        ours = measure_scale(brainforge(), case, options.ray_address)
        table.add(f"{milliseconds:g} ms", players, "brainforge", *figures(ours, case, theirs))


def figures(result: ScaleResult, case: ScaleCase, baseline: ScaleResult | None) -> list[str]:
    return [
        f"{result.steps_per_second:,.0f}",
        f"{result.steps_per_second / case.ceiling:.1%}",
        f"{result.steps_per_second / baseline.steps_per_second:.1f}x" if baseline else "",
        f"{result.step_seconds * 1000:.2f} ms",
    ]
