from argparse import ArgumentParser, Namespace
from pathlib import Path

from brainforge.flags import add_flags, add_player_flags, settings_from
from brainforge.output import CommandOutput, add_json_flag

SUMMARY = "Play models without learning, and rank them."
EXAMPLE = "results/ppo --env Builds/Ball --episodes 200"

_OPTIONS = ("episodes", "deterministic", "checkpoints", "against", "behavior", "max_episode_steps")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("targets", nargs="+", type=Path, metavar="RUN|MODEL", help="Runs or .onnx files.")
    add("--episodes", type=int, metavar="N", help="For each behaviour and model. Default: 100.")
    add("--checkpoints", action="store_true", help="Rank every model that the runs have kept.")
    add("--against", type=Path, metavar="RUN|MODEL", help="Who plays the other team.")
    add("--behavior", metavar="NAME", help="Score only this one.")
    add("--config", type=Path, metavar="YAML", help="For environment parameters and players.")
    add(
        "--max-episode-steps",
        type=int,
        metavar="N",
        help="Score an episode that goes on after N decisions as if it ended. Default: 10000.",
    )
    add_flags(parser, "deterministic")
    add_json_flag(parser)
    add_player_flags(parser)


def run(options: Namespace) -> CommandOutput:
    settings = settings_from(options)
    from brainforge.api import evaluate
    from brainforge.trainers.tools.evaluation.scores import as_text

    given = {key: value for key in _OPTIONS if (value := getattr(options, key)) is not None}
    evaluation = evaluate(*options.targets, config=settings, scene=options.scene, **given)
    return CommandOutput(evaluation.as_dict(), as_text(evaluation))
