import logging
from argparse import ArgumentParser, Namespace
from contextlib import nullcontext

from brainforge.config.plugins import without_importing
from brainforge.flags import add_training_flags, settings_from
from brainforge.output import CommandOutput, add_json_flag, as_yaml

logger = logging.getLogger(__name__)

SUMMARY = "Check a configuration and print it resolved."
EXAMPLE = "ball.yaml --json"


def add_arguments(parser: ArgumentParser) -> None:
    add_json_flag(parser)
    parser.add_argument(
        "--trust-code", action="store_true", help="Import the plug-ins that the file names."
    )
    add_training_flags(parser)


def run(options: Namespace) -> CommandOutput:
    with nullcontext(set[str]()) if options.trust_code else without_importing() as not_imported:
        resolved = settings_from(options).resolved()
    if not_imported:
        logger.warning(
            "Did not import %s, since that would run code. A plug-in's own keys are unchecked, and "
            "its defaults are not shown. If you trust the code, give --trust-code.",
            ", ".join(sorted(not_imported)),
        )
    return CommandOutput(resolved, as_yaml(resolved, compact=False))
