from argparse import ArgumentParser, Namespace
from pathlib import Path

from brainforge.flags import add_player_flags, settings_from
from brainforge.output import CommandOutput, add_json_flag

SUMMARY = "Play a game at random, say what looks wrong, and write a YAML to start from."
EXAMPLE = "--env Builds/Ball --output ball.yaml"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--steps", type=int, default=300, metavar="N", help="Of each player. Default: 300.")
    add("-o", "--output", type=Path, metavar="FILE", help="Default: tuned.yaml, or a free name.")
    add("--force", action="store_true", dest="replace", help="Replace the output if it exists.")
    add_json_flag(parser)
    add_player_flags(parser)


def run(options: Namespace) -> CommandOutput:
    settings = settings_from(options)
    from brainforge.trainers.tools.doctor.diagnosis import diagnose
    from brainforge.trainers.tools.doctor.text import describe_diagnosis

    output = options.output and options.output.expanduser()
    result = diagnose(settings, options.scene, options.steps, output, options.replace)
    return CommandOutput(result, describe_diagnosis(result))
