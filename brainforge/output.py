"""Prints the commands' log lines, and their results as text or JSON."""

import errno
import json
import logging
import os
import sys
from argparse import ArgumentParser
from contextlib import suppress
from typing import Any, NamedTuple, TextIO

import yaml

from brainforge.config.text import printable


class CommandOutput(NamedTuple):
    """Holds a command's result, as plain data for `--json` and as text."""

    data: Any
    text: str


def add_json_flag(parser: ArgumentParser) -> None:
    """Add `--json`. The command must then return a `CommandOutput`, and it logs to stderr."""
    parser.add_argument("--json", action="store_true", help="Print the result as JSON.")


def print_output(output: CommandOutput, as_json: bool) -> None:
    _print(json.dumps(output.data, indent=2) if as_json else output.text.rstrip(), sys.stdout)


def as_yaml(result: Any, compact: bool = True) -> str:
    flow = None if compact else False
    return yaml.dump(result, sort_keys=False, default_flow_style=flow, allow_unicode=compact)


def log_to_console(debug: bool) -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    logger = logging.getLogger("brainforge")
    logger.handlers = [_ConsoleHandler()]
    logger.setLevel(logging.DEBUG if debug else logging.INFO)
    logger.propagate = False


class _ConsoleHandler(logging.Handler):
    """Looks the stream up for every line, because progress bars and `cli.py` redirect it."""

    def emit(self, record: logging.LogRecord) -> None:
        stream = sys.stderr if record.levelno >= logging.WARNING else sys.stdout
        with suppress(OSError):  # A closed terminal or a full disk must not end the run.
            _print(f"[{record.levelname}] {self.format(record)}", stream)


def _print(text: str, stream: TextIO) -> None:
    try:
        print(printable(text), file=stream, flush=True)
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EINVAL):  # Windows has EINVAL for a closed pipe.
            raise
        # Ctrl-C has ended `tee`, for example. Python would try again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
