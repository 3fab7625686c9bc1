"""The `brainforge` command."""

import argparse
import json
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import TextIO

import yaml

from brainforge.config.errors import UserError
from brainforge.config.loading import PRESETS, load_settings
from brainforge.config.settings import RunSettings
from brainforge.config.text import printable
from brainforge.flags import add_export_flags, add_training_flags, overrides_from

logger = logging.getLogger("brainforge")


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    _log_to_console(keep_stdout_clean=options.run in (_check, _inspect))
    try:
        options.run(options)
    except UserError as error:
        return _fail(str(error))
    except OSError as error:
        return _fail(f"{error}. Check the path, its permissions and the free space.")
    except MemoryError:
        return _fail("There is not enough memory. Lower buffer_size, or the number of agents.")
    except KeyboardInterrupt:
        return 130
    return 0


def _fail(message: str) -> int:
    logger.error("%s", message, exc_info=logger.isEnabledFor(logging.DEBUG))
    return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("brainforge", description="Trains Unity ML-Agents.")
    parser.add_argument("--version", action="version", version=version("brainforge"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, summary: str, example: str) -> argparse.ArgumentParser:
        epilog = f"Example: brainforge {name} {example}"
        return commands.add_parser(name, help=summary, description=summary, epilog=epilog)

    train = command("train", "Train, as mlagents-learn does.", "ball.yaml --env Builds/Ball")
    train.set_defaults(run=_train)
    check = command("check", "Check a configuration and print it resolved.", "ball.yaml --json")
    check.set_defaults(run=_check)
    inspect = command("inspect", "Describe a recording, a model or a run.", "Demos/Ball.demo")
    inspect.set_defaults(run=_inspect)
    inspect.add_argument("path", type=Path, help="A .demo, .onnx or checkpoint, or a run's folder.")
    for printing in (check, inspect):
        printing.add_argument("--json", action="store_true", help="Print JSON in place of YAML.")
    for configured in (train, check):
        configured.add_argument("config", nargs="?", type=Path, help="The YAML file.")
        configured.add_argument(
            "--scene", choices=sorted(PRESETS), help="A built-in scene, with its preset."
        )
        add_training_flags(configured)
    export = command("export", "Write a run's policy as ONNX or JSON.", "results/ppo -o ball.json")
    export.set_defaults(run=_export)
    add_export_flags(export)
    return parser


def _settings(options: argparse.Namespace) -> RunSettings:
    if options.debug:
        logger.setLevel(logging.DEBUG)
    preset = PRESETS.get(options.scene)
    settings = load_settings(options.config, overrides_from(options), preset=preset)
    if settings.debug:
        logger.setLevel(logging.DEBUG)
    return settings


def _train(options: argparse.Namespace) -> None:
    settings = _settings(options)
    if not settings.debug:
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # We report a busy port ourselves.
    from brainforge.trainers.run import train

    train(settings, options.scene)


def _check(options: argparse.Namespace) -> None:
    resolved = _settings(options).resolved()
    text = json.dumps(resolved, indent=2) if options.json else yaml.dump(resolved, sort_keys=False)
    _print(text, sys.stdout)


def _inspect(options: argparse.Namespace) -> None:
    from brainforge.trainers.inspection import describe

    found = describe(options.path.expanduser())
    as_yaml = yaml.dump(found, sort_keys=False, default_flow_style=None, allow_unicode=True)
    print(json.dumps(found, indent=2) if options.json else as_yaml.rstrip())


def _export(options: argparse.Namespace) -> None:
    from brainforge.trainers.export import export

    export(**{key: value for key, value in vars(options).items() if key != "run"})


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


def _log_to_console(keep_stdout_clean: bool) -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    logger.handlers = [_ConsoleHandler(keep_stdout_clean)]
    logger.setLevel(logging.INFO)
    logger.propagate = False
