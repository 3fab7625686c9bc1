"""Runs the `brainforge` command: it parses the arguments, prints the result and reports errors."""

import argparse
import logging
import sys
import textwrap
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from importlib import import_module
from importlib.metadata import version

from brainforge.commands import NAMES
from brainforge.config.errors import UserError
from brainforge.flags import add_flags
from brainforge.output import log_to_console, print_output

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
    except UserError as error:
        return _fail(str(error))
    except OSError as error:
        return _fail(f"{error}. Check the path, its permissions and the free space.")
    except MemoryError:
        return _fail("There is not enough memory. Lower buffer_size, or the number of agents.")
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        cause = f"{type(error).__name__}: {textwrap.shorten(str(error), 200)}"
        return _fail(
            f"brainforge met a fault ({cause}). If it was training, what was sound is saved for "
            "--resume. Unless the traceback that --debug prints ends in a plug-in or a Gymnasium "
            "game, the fault is its own: please report it."
        )
    return 0


def _fail(message: str) -> int:
    logger.error("%s", message, exc_info=logger.isEnabledFor(logging.DEBUG))
    return 1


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
