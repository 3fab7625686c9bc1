"""Measure brainforge's speed and learning. Run this from the root of the repository."""

import argparse
from importlib import import_module

COMMANDS = {
    "speed": "steps a second, against mlagents-learn or another checkout",
    "shapes": "the same on random shapes, at two sizes",
    "short-runs": "whole runs on the reference player, from launch to exit",
    "cli": "each brainforge command, on a small and a large input",
    "scale": "steps a second with more and more slow players",
    "cluster": "what a step costs each part of a cluster",
    "lag": "what policy lag costs in steps",
    "learning": "scores on the reference player, against mlagents-learn",
    "published": "scores on Gymnasium's tasks, against published figures",
    "exploration": "curiosity and RND against plain PPO",
    "soak": "a long run whose players are killed at random",
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    commands = parser.add_subparsers(dest="name", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary, add_help=False)
    chosen, arguments = parser.parse_known_args()

    # Only one command is imported, because libraries loaded here would share their pages with the
    # trainer, and so make its memory seem smaller.
    command = import_module(f"benchmarks.commands.{chosen.name.replace('-', '_')}")
    parser = argparse.ArgumentParser(
        f"{parser.prog} {chosen.name}",
        description=command.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    command.add_arguments(parser)
    command.run(parser.parse_args(arguments))


if __name__ == "__main__":
    main()
