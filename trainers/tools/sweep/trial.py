"""Runs and scores a trial, in a process of its own so that its crash cannot harm the sweep."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from brainforge.config.errors import UserError
from brainforge.config.loading import PRESETS, load_settings
from brainforge.config.plugins import trusting
from brainforge.config.sections.behavior import BehaviorSettings
from brainforge.config.settings import RunSettings
from brainforge.trainers.callbacks import Callback, EndedEpisodes, Summary
from brainforge.trainers.data.outliers import return_limits
from brainforge.trainers.data.returns import ReturnTotals
from brainforge.trainers.learning.progress import budget_share
from brainforge.trainers.metrics.tags import ELO
from brainforge.trainers.run import train
from brainforge.trainers.runtime.faults import explain

logger = logging.getLogger(__name__)

STAGES = 10
_FEWEST_EPISODES = 10


class TrialSpec(NamedTuple):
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
    _print_to(spec.log)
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
        send(TrialEnd(error=explain(error)))


def _print_to(path: Path) -> None:
    """Send all of this process's output to a file, also what libraries write from C."""
    with path.open("wb") as log:
        for descriptor in (1, 2):
            os.dup2(log.fileno(), descriptor)
    # The old streams would still treat the file as a Windows console, or use the locale's encoding.
    sys.stdout, sys.stderr = (
        os.fdopen(descriptor, "w", 1, "utf-8", errors="backslashreplace", closefd=False)
        for descriptor in (1, 2)
    )


class _BehaviorScore:
    """Scores one behaviour by the episodes in the last tenth of its steps, or by its rating."""

    def __init__(self, settings: BehaviorSettings) -> None:
        self.progress = 0.0
        self.elo: float | None = None
        self._settings, self._limits = settings, return_limits()
        self._history = deque([(0.0, ReturnTotals())])  # the progress and the totals at each turn

    def add(self, ended: EndedEpisodes) -> None:
        own, shared = self._limits  # One freak reward must not win a sweep.
        usual = own.keep_usual(ended.rewards), shared.keep_usual(ended.group_returns)
        totals = self._history[-1][1].plus(*usual)
        self.progress = budget_share(self._settings, ended.step, totals.episodes)
        self._history.append((self.progress, totals))
        start = self.progress * (1 - 1 / STAGES)  # A trial may stop far short of its budget.
        while self._history[1][0] <= start:
            if totals.episodes - self._history[1][1].episodes < _FEWEST_EPISODES:
                break
            self._history.popleft()

    @property
    def score(self) -> float | None:
        (_, first), (_, last) = self._history[0], self._history[-1]
        if self._settings.self_play:
            return self.elo
        return last.score_since(first) if last.episodes > first.episodes else None


class Scorer(Callback):
    """Calls `report(stage, score)` as each tenth of the budget passes."""

    def __init__(
        self, settings: RunSettings, behavior: str | None, report: Callable[[int, float], None]
    ) -> None:
        self._settings, self._behavior, self._report = settings, behavior, report
        self._behaviors: dict[str, _BehaviorScore] = {}
        self._stage = 0

    @property
    def score(self) -> float | None:
        scores = [score for r in self._behaviors.values() if (score := r.score) is not None]
        return fmean(scores) if scores else None

    def on_episodes(self, episodes: EndedEpisodes) -> None:
        if self._behavior not in (None, name := episodes.behavior):
            return
        if name not in self._behaviors:
            self._behaviors[name] = _BehaviorScore(self._settings.for_behavior(name))
        self._behaviors[name].add(episodes)
        stage = int(STAGES * min(one.progress for one in self._behaviors.values()))
        if self._stage < stage < STAGES and (score := self.score) is not None:
            self._stage = stage
            self._report(stage, score)

    def on_summary(self, summary: Summary) -> None:
        if one := self._behaviors.get(summary.behavior):
            one.elo = summary.figures.get(ELO)
