"""Runs the `brainforge` command: it parses the arguments, prints the result and reports errors."""

import argparse
import logging
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from importlib import import_module
from importlib.metadata import version

from brainforge.commands import NAMES
from brainforge.flags import add_flags
from brainforge.output import log_to_console, print_output
from brainforge.trainers.runtime.faults import explain

logger = logging.getLogger("brainforge")


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    log_to_console(options.debug)
    try:
        if "json" in options:
            with redirect_stdout(sys.stderr):  # Logs and a game's prints stay out of the result.
                output = options.run(options)
            print_output(output, as_json=options.json)
        else:
            options.run(options)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        logger.error("%s", explain(error), exc_info=logger.isEnabledFor(logging.DEBUG))
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("brainforge", description="Trains Unity ML-Agents.")
    parser.add_argument("--version", action="version", version=version("brainforge"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in NAMES:
        command = import_module(f"brainforge.commands.{name}")
        summary, epilog = command.SUMMARY, f"Example: brainforge {name} {command.EXAMPLE}"
        subparser = commands.add_parser(name, help=summary, description=summary, epilog=epilog)
        subparser.set_defaults(run=command.run)
        command.add_arguments(subparser)
        with suppress(argparse.ArgumentError):  # The training flags include it.
            add_flags(subparser, "debug")
    return parser
