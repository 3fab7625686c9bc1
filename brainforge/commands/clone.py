from argparse import ArgumentParser, Namespace
from pathlib import Path

from brainforge.flags import add_flags, settings_from

SUMMARY = "Learn from recordings, with no game."
EXAMPLE = "ball.yaml --run-id cloned"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("config", type=Path, help="The YAML file.")
    add("--package", metavar="VERSION", default="", help="The game's ML-Agents package.")
    add_flags(parser, "run_id", "results_dir", "force", "initialize_from")
    add_flags(parser, "seed", "raw_image_order", "device")


def run(options: Namespace) -> None:
    settings = settings_from(options)
    from brainforge.trainers.tools.clone import clone

    clone(settings, options.package)
