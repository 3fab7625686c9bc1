"""Shows a run's progress: as bars on a terminal, and as summaries there and in TensorBoard."""

import logging
import sys
import textwrap
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import numpy as np
import yaml
from rich import progress
from rich.console import Console as Terminal

from brainforge.config.sections.behavior import BehaviorSettings
from brainforge.config.text import printable
from brainforge.trainers.metrics.stats import Stats
from brainforge.trainers.metrics.tags import ELO, GROUP_REWARD, LESSON, REWARD, TOO_OLD
from brainforge.trainers.metrics.tensorboard import EventWriter
from brainforge.trainers.metrics.timers import Timers

logger = logging.getLogger(__name__)


class SummaryWriter:
    def __init__(self, name: str, stats: Stats, timers: Timers, started: float) -> None:
        self._name, self._stats, self._timers, self._started = name, stats, timers, started
        self._events: EventWriter | None = None

    def open(self, folder: Path, step: int, settings: BehaviorSettings) -> None:
        """Open an event file. Summaries go to TensorBoard only until `close`."""
        text = yaml.safe_dump(settings.model_dump(mode="json"), sort_keys=False)
        self._events = EventWriter(folder, step, textwrap.indent(text, "    "))

    def close(self) -> None:
        self._events = None

    def write(
        self, step: int, lessons: Mapping[str, int], elo: float | None, is_learning: bool
    ) -> dict[str, float]:
        """Write the statistics since the last summary, and return them by tag."""
        for name, lesson in lessons.items():
            self._stats.add(LESSON + name, lesson)
        if elo is not None:
            self._stats.add(ELO, elo)
        figures, samples = self._stats.take_summary()
        if figures.get(TOO_OLD, 0) > 0.5:
            logger.warning(
                "%s: most steps are too old to learn from, since so many agents fill a buffer "
                "before new weights reach them. Raise buffer_size, or use fewer players.",
                self._name,
            )
        self._timers.add_summary(self._name, figures)
        if self._events:
            self._events.write(step, figures, samples)
        # This is the line of ML-Agents, word for word, because users' scripts read it.
        elapsed = f"Time Elapsed: {time.monotonic() - self._started:.3f} s"
        status = "Training." if is_learning else "Not Training."
        status += "" if elo is None else f" ELO: {elo:.3f}."
        logger.info("%s. Step: %d. %s. %s %s", self._name, step, elapsed, _score(samples), status)
        return figures


def _score(samples: Mapping[str, np.ndarray]) -> str:
    if (rewards := samples.get(REWARD)) is None:
        return "No episode was completed since last summary."
    if (shared := samples.get(GROUP_REWARD)) is None:
        return f"Mean Reward: {rewards.mean():.3f}. Std of Reward: {rewards.std():.3f}."
    return f"Mean Reward: {rewards.mean():.3f}. Mean Group Reward: {shared.mean():.3f}."


class Console:
    def __init__(self) -> None:
        terminal = Terminal(soft_wrap=True)
        self._bars = progress.Progress(
            progress.TextColumn("{task.description}", style="bold", markup=False),
            progress.BarColumn(bar_width=12),  # In a full line, the echo of Ctrl-C would wrap.
            progress.TextColumn("{task.completed:,}{task.fields[goal]}"),
            progress.TextColumn("last 100: {task.fields[reward]}"),
            progress.TextColumn("{task.fields[speed]:,.0f} steps/s"),
            progress.TimeRemainingColumn(elapsed_when_finished=True),
            console=terminal,
            auto_refresh=False,
            redirect_stderr=sys.stderr.isatty(),
            disable=not terminal.is_terminal,
        )
        self._tasks: dict[str, progress.Task] = {}
        self.started = time.monotonic()

    def add_behavior(self, name: str, step: int, max_steps: int | None) -> None:
        fields: Any = {"goal": f"/{max_steps:,}" if max_steps else "", "reward": "-", "speed": 0}
        self._bars.add_task(printable(name), total=max_steps, completed=step, **fields)
        self._tasks[name] = self._bars.tasks[-1]

    def show_progress(self, name: str, step: int, reward: float | None) -> None:
        task = self._tasks[name]
        shown = "-" if reward is None else f"{reward:.3f}"
        self._bars.update(task.id, completed=step, reward=shown, speed=task.speed or 0)
        with suppress(OSError):  # A closed terminal must not cost the run.
            self._bars.refresh()

    def __enter__(self) -> Self:
        logger.info(
            "Each Mean Reward is of the episodes since the line before."
            + ("" if self._bars.disable else " A bar shows the mean reward of the last 100.")
        )
        self._bars.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._bars.disable:
            with suppress(OSError):
                self._bars.stop()
