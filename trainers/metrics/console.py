"""Shows a run's progress: as bars on a terminal, and as plain lines anywhere else."""

import logging
import sys
import time
from contextlib import suppress
from typing import Self

import numpy as np
from rich import progress
from rich.console import Console as Terminal

from brainforge.config.text import printable
from brainforge.trainers.metrics.tags import GROUP_REWARD, REWARD

logger = logging.getLogger(__name__)


class Console:
    def __init__(self) -> None:
        terminal = Terminal(soft_wrap=True)
        self._bars = progress.Progress(
            progress.TextColumn("{task.description}", style="bold", markup=False),
            progress.BarColumn(bar_width=12),  # In a full line, the echo of Ctrl-C would wrap.
            progress.TextColumn("{task.completed:,}{task.fields[goal]}"),
            progress.TextColumn("reward {task.fields[reward]}"),
            progress.TextColumn("{task.fields[speed]:,.0f} steps/s"),
            progress.TimeRemainingColumn(elapsed_when_finished=True),
            console=terminal,
            auto_refresh=False,
            redirect_stderr=sys.stderr.isatty(),
            disable=not terminal.is_terminal,
        )
        self._tasks: dict[str, progress.Task] = {}
        self._started = time.monotonic()

    def add_behavior(self, name: str, step: int, max_steps: int | None) -> None:
        goal = f"/{max_steps:,}" if max_steps else ""
        self._bars.add_task(
            printable(name), total=max_steps, completed=step, goal=goal, reward="-", speed=0
        )
        self._tasks[name] = self._bars.tasks[-1]

    def show_progress(self, name: str, step: int, reward: float | None) -> None:
        task = self._tasks[name]
        self._bars.update(
            task.id,
            completed=step,
            reward="-" if reward is None else f"{reward:.3f}",
            speed=task.speed or 0,
        )
        with suppress(OSError):  # A closed terminal must not cost the run.
            self._bars.refresh()

    def print_summary(
        self,
        name: str,
        step: int,
        samples: dict[str, np.ndarray],
        learning: bool,
        elo: float | None,
    ) -> None:
        """Print the line of ML-Agents, word for word, because users' scripts read it."""
        if (rewards := samples.get(REWARD)) is None:
            score = "No episode was completed since last summary."
        elif (shared := samples.get(GROUP_REWARD)) is None:
            score = f"Mean Reward: {rewards.mean():.3f}. Std of Reward: {rewards.std():.3f}."
        else:
            score = f"Mean Reward: {rewards.mean():.3f}. Mean Group Reward: {shared.mean():.3f}."
        elapsed = f"Time Elapsed: {time.monotonic() - self._started:.3f} s"
        status = "Training" if learning else "Not Training"
        rating = "" if elo is None else f" ELO: {elo:.3f}."
        logger.info("%s. Step: %d. %s. %s %s.%s", name, step, elapsed, score, status, rating)

    def __enter__(self) -> Self:
        if not self._bars.disable:
            self._bars.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._bars.disable:
            with suppress(OSError):
                self._bars.stop()
