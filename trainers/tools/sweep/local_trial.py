"""One trial as a process of its own, so that its crash or its memory is not the sweep's."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from brainforge.config.errors import UserError
from brainforge.config.loading import PRESETS, load_settings
from brainforge.config.plugins import trusting
from brainforge.trainers.run import train
from brainforge.trainers.tools.sweep.score import Scorer

logger = logging.getLogger(__name__)


class Task(NamedTuple):
    config: Mapping[str, Any]
    flags: Mapping[str, Any]
    scene: str | None
    behavior: str | None
    log: Path


class Progress(NamedTuple):
    stage: int
    score: float


class Outcome(NamedTuple):
    """With neither a score nor an error, the trial was stopped."""

    score: float | None = None
    error: str | None = None


class Worker:
    def __init__(self, task: Task) -> None:
        task.log.parent.mkdir(parents=True, exist_ok=True)
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_run, args=(task, theirs))
        self._process.start()
        theirs.close()
        self._is_told = False

    def receive(self, seconds: float) -> Progress | Outcome | None:
        """None if there is no news within that time."""
        try:
            return self._pipe.recv() if self._pipe.poll(seconds) else None
        except (EOFError, OSError):
            self._process.join()
            return Outcome(error=f"Its process ended with code {self._process.exitcode}.")

    def stop(self) -> None:
        """The trial saves, closes its players and sends its outcome."""
        if not self._is_told:
            self._is_told = True
            with suppress(OSError):
                self._pipe.send(None)

    def close(self) -> None:
        self._pipe.close()
        self._process.join()


def _run(task: Task, pipe: Connection) -> None:
    with task.log.open("w") as log:
        for stream in (1, 2):
            os.dup2(log.fileno(), stream)
    logging.basicConfig(format="[%(levelname)s] %(message)s")
    logging.getLogger("brainforge").setLevel("DEBUG" if task.config.get("debug") else "INFO")
    threading.Thread(target=_stop_when_told, args=(pipe,), daemon=True).start()

    def send(message: Progress | Outcome) -> None:
        with suppress(OSError):  # The sweep is gone, and this trial is about to stop.
            pipe.send(message)

    try:
        with trusting():  # The configuration is the user's own.
            settings = load_settings(task.config, task.flags, preset=PRESETS.get(task.scene or ""))
        scorer = Scorer(settings, task.behavior, lambda *progress: send(Progress(*progress)))
        ending = train(settings, task.scene, [scorer]).ending
        send(Outcome() if ending == "interrupted" else Outcome(_final(scorer, ending)))
    except Exception as error:
        logger.exception("The trial failed.")
        send(Outcome(error=str(error) if isinstance(error, UserError) else repr(error)))


def _final(scorer: Scorer, ending: str) -> float:
    if ending == "closed":
        raise UserError("The game closed before the trial's last step.")
    if scorer.score is None:
        raise UserError(
            "It has no score. Check sweep.behavior, and that max_steps lets episodes end "
            "(and, with self_play, that it is above summary_freq)."
        )
    return scorer.score


def _stop_when_told(pipe: Connection) -> None:
    """Also when the sweep is killed, which closes the pipe."""
    with suppress(EOFError, OSError):
        pipe.recv()
    signal.raise_signal(signal.SIGTERM)
