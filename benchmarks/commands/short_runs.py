"""Time each trainer's whole command, from launch to exit, on the reference player's configs."""

import time
from argparse import ArgumentParser, Namespace

from benchmarks.harness import flags
from benchmarks.harness.reference_player import SCENES, SELF_PLAY, ReferencePlayer
from benchmarks.harness.table import MarkdownTable
from benchmarks.harness.trainers import TrainerCommand, brainforge, temporary_run

NAMES = [*SCENES, SELF_PLAY]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", default=NAMES, help=f"of: {', '.join(NAMES)}")
    flags.add_reference_player(parser)
    flags.add_official(parser)


def run(options: Namespace) -> None:
    player = ReferencePlayer(options.player, options.configs)
    trainers = [brainforge(), options.official] if options.official else [brainforge()]
    table = MarkdownTable("Config", *(trainer.name for trainer in trainers), first_width=17)
    for name in options.names:
        table.add(f"`{name}`", *(f"{_seconds(each, player, name):.1f} s" for each in trainers))


def _seconds(trainer: TrainerCommand, player: ReferencePlayer, name: str) -> float:
    with temporary_run(name) as folder:
        launched = time.perf_counter()
        trainer.train(folder, player.document(name), seed=1, flags=player.flags(name))
        return time.perf_counter() - launched
