"""Runs the `brainforge` command in a folder, and reads what it leaves there."""

import io
import logging
import re
import signal
import subprocess
import sys
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from typing import NamedTuple

from tensorboard.backend.event_processing.event_accumulator import (
    STORE_EVERYTHING_SIZE_GUIDANCE,
    EventAccumulator,
)

from brainforge.cli import main

COMMAND = [sys.executable, "-m", "brainforge"]


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    def rewards(self, behavior):
        """The mean reward of each summary line, by step."""
        lines = re.findall(rf"{behavior}\. Step: (\d+)\..*Mean Reward: (\S+)\. ", self.out)
        return {int(step): float(reward) for step, reward in lines}


def scene(name, *more):
    """The arguments that train a built-in scene on a free port, the same way every time."""
    return ["train", "--scene", name, "--base-port", 0, "--seed", 1, *more]


def run(folder, *arguments):
    """In a process of its own, which takes some seconds to load TensorFlow."""
    command = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    return Outcome(done.returncode, done.stdout, done.stderr)


@contextmanager
def started(folder, *arguments, **options):
    with subprocess.Popen([*COMMAND, *map(str, arguments)], cwd=folder, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def call(folder, *arguments, interrupt_at=None):
    """In this process. Presses Ctrl-C once a line that holds `interrupt_at` is printed."""
    logger = logging.getLogger("brainforge")
    before = logger.handlers, logger.propagate, logger.level
    out, err = _Screen(interrupt_at), _Screen(None)
    try:
        with chdir(folder), redirect_stdout(out), redirect_stderr(err):
            code = main(list(map(str, arguments)))
    finally:
        logger.handlers, logger.propagate = before[:2]
        logger.setLevel(before[2])
    return Outcome(code, out.getvalue(), err.getvalue())


class _Screen(io.StringIO):
    def __init__(self, interrupt_at):
        super().__init__()
        self._interrupt_at = interrupt_at

    def write(self, text):
        if self._interrupt_at and self._interrupt_at in text:
            self._interrupt_at = None
            signal.raise_signal(signal.SIGINT)
        return super().write(text)

    def reconfigure(self, **options):
        """Holds any character already."""


def read_board(folder):
    return EventAccumulator(str(folder), STORE_EVERYTHING_SIZE_GUIDANCE).Reload()


def read_files(folder):
    """Every file's bytes, apart from the players' logs and the empty lock."""
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and path.suffix != ".log" and path.name != "lock"
    }
