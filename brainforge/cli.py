"""The `brainforge` command."""

import argparse
import logging
import textwrap
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version

from brainforge.commands import NAMES
from brainforge.config.errors import UserError
from brainforge.output import log_to_console, show_debug_lines

logger = logging.getLogger("brainforge")


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    log_to_console(keep_stdout_clean="json" in options)
    if options.debug:
        show_debug_lines()
    try:
        options.command.run(options)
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
        subparser.set_defaults(command=command)
        command.add_arguments(subparser)
    return parser
