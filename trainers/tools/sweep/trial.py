"""Runs a trial in a process of its own, so that its crash or its memory cannot harm the sweep."""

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


class TrialSpec(NamedTuple):
    """Holds all that a process needs to run one trial."""

    config: Mapping[str, Any]
    flags: Mapping[str, Any]
    scene: str | None
    behavior: str | None  # whose score counts
    log: Path


class TrialProgress(NamedTuple):
    """Reports a trial's score after `stage` tenths of its budget."""

    stage: int
    score: float


class TrialEnd(NamedTuple):
    """Says how a trial ended. With neither a score nor an error, it was stopped."""

    score: float | None = None
    error: str | None = None


class LocalTrial:
    """Starts a trial on this machine, and receives its messages."""

    def __init__(self, spec: TrialSpec) -> None:
        spec.log.parent.mkdir(parents=True, exist_ok=True)
        context = multiprocessing.get_context("spawn")
        self._pipe, child_pipe = context.Pipe()
        self._process = context.Process(target=_run, args=(spec, child_pipe))
        self._process.start()
        child_pipe.close()
        self._is_stopping = False

    def receive(self, seconds: float) -> TrialProgress | TrialEnd | None:
        """Return the trial's next message, or None if none comes within `seconds`."""
        try:
            return self._pipe.recv() if self._pipe.poll(seconds) else None
        except (EOFError, OSError):
            self._process.join()
            return TrialEnd(error=f"Its process ended with code {self._process.exitcode}.")

    def stop(self) -> None:
        """Ask the trial to save, close its players and send its `TrialEnd`."""
        if not self._is_stopping:
            self._is_stopping = True
            with suppress(OSError):
                self._pipe.send(None)

    def close(self) -> None:
        self._pipe.close()
        self._process.join()


def _run(spec: TrialSpec, pipe: Connection) -> None:
    with spec.log.open("w") as log:
        for stream in (1, 2):
            os.dup2(log.fileno(), stream)
    logging.basicConfig(format="[%(levelname)s] %(message)s")
    logging.getLogger("brainforge").setLevel("DEBUG" if spec.config.get("debug") else "INFO")

    def stop_on_request() -> None:
        with suppress(EOFError, OSError):  # A killed sweep closes the pipe, which stops it too.
            pipe.recv()
        signal.raise_signal(signal.SIGTERM)

    def send(message: TrialProgress | TrialEnd) -> None:
        with suppress(OSError):  # The sweep is gone, and this trial is about to stop.
            pipe.send(message)

    def report(stage: int, score: float) -> None:
        send(TrialProgress(stage, score))

    threading.Thread(target=stop_on_request, daemon=True).start()
    try:
        with trusting():  # The configuration is the user's own.
            settings = load_settings(spec.config, spec.flags, preset=PRESETS.get(spec.scene or ""))
        scorer = Scorer(settings, spec.behavior, report)
        ending = train(settings, spec.scene, [scorer]).ending
        if ending == "closed":
            raise UserError("The game closed before the trial's last step.")
        if ending != "interrupted" and scorer.score is None:
            raise UserError(
                "It has no score. Check sweep.behavior, and that max_steps lets episodes end "
                "(and, with self_play, that it is above summary_freq)."
            )
        send(TrialEnd() if ending == "interrupted" else TrialEnd(scorer.score))
    except Exception as error:
        logger.exception("The trial failed.")
        send(TrialEnd(error=str(error) if isinstance(error, UserError) else repr(error)))
