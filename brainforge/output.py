"""What commands print: log lines, and results as text or JSON."""

import json
import logging
import os
import sys
from argparse import ArgumentParser, Namespace
from contextlib import AbstractContextManager, redirect_stdout, suppress
from typing import Any, TextIO

import yaml

from brainforge.config.text import printable

logger = logging.getLogger("brainforge")


def add_json_flag(parser: ArgumentParser) -> None:
    """A command with this flag keeps stdout for its result, and logs to stderr."""
    parser.add_argument("--json", action="store_true", help="Print the result as JSON.")


def prints_to_stderr() -> AbstractContextManager[Any]:
    """Around a game in this process, whose own prints would spoil the result."""
    return redirect_stdout(sys.stderr)


def print_result(options: Namespace, result: Any, text: str | None = None) -> None:
    """Prints JSON if `--json` is given, or else `text`, by default the result as YAML."""
    if options.json:
        text = json.dumps(result, indent=2)
    _print((as_yaml(result) if text is None else text).rstrip(), sys.stdout)


def as_yaml(result: Any, compact: bool = True) -> str:
    flow = None if compact else False
    return yaml.dump(result, sort_keys=False, default_flow_style=flow, allow_unicode=compact)


def show_debug_lines() -> None:
    logger.setLevel(logging.DEBUG)


def log_to_console(keep_stdout_clean: bool) -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    logger.handlers = [_ConsoleHandler(keep_stdout_clean)]
    logger.setLevel(logging.INFO)
    logger.propagate = False


class _ConsoleHandler(logging.Handler):
    """Looks the stream up for every line, because progress bars swap it while they show."""

    def __init__(self, keep_stdout_clean: bool) -> None:
        super().__init__()
        self._stderr_level = logging.NOTSET if keep_stdout_clean else logging.WARNING
        self.setFormatter(logging.Formatter("[%(levelname)s] %(message)s"))

    def emit(self, record: logging.LogRecord) -> None:
        stream = sys.stderr if record.levelno >= self._stderr_level else sys.stdout
        with suppress(OSError):  # A closed terminal or a full disk must not cost the run.
            _print(printable(self.format(record)), stream)


def _print(text: str, stream: TextIO) -> None:
    try:
        print(text, file=stream, flush=True)
    except BrokenPipeError:  # As when Ctrl-C ends `tee`. Python would try again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
