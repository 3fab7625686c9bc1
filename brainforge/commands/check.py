from argparse import ArgumentParser, Namespace

from brainforge.flags import add_training_flags, settings_from
from brainforge.output import CommandOutput, add_json_flag, as_yaml

SUMMARY = "Check a configuration and print it resolved."
EXAMPLE = "ball.yaml --json"


def add_arguments(parser: ArgumentParser) -> None:
    add_json_flag(parser)
    add_training_flags(parser)


def run(options: Namespace) -> CommandOutput:
    resolved = settings_from(options).resolved()
    return CommandOutput(resolved, as_yaml(resolved, compact=False))
