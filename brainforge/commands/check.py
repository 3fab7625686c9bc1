from argparse import ArgumentParser, Namespace

from brainforge.flags import add_config_argument, add_training_flags, settings_from
from brainforge.output import add_json_flag, as_yaml, print_result

SUMMARY = "Check a configuration and print it resolved."
EXAMPLE = "ball.yaml --json"


def add_arguments(parser: ArgumentParser) -> None:
    add_config_argument(parser)
    add_json_flag(parser)
    add_training_flags(parser)


def run(options: Namespace) -> None:
    resolved = settings_from(options).resolved()
    print_result(options, resolved, as_yaml(resolved, compact=False))
