"""Sends one behaviour's summaries to TensorBoard, the console and the timers."""

import logging
import textwrap
from collections.abc import Mapping
from pathlib import Path

import yaml

from brainforge.config.settings import BehaviorSettings
from brainforge.trainers.metrics.console import Console
from brainforge.trainers.metrics.stats import Stats
from brainforge.trainers.metrics.tags import ELO, LESSON, TOO_OLD
from brainforge.trainers.metrics.tensorboard import EventWriter
from brainforge.trainers.metrics.timers import Timers

logger = logging.getLogger(__name__)


class SummaryWriter:
    def __init__(self, name: str, stats: Stats, console: Console, timers: Timers) -> None:
        self._name, self._stats, self._console, self._timers = name, stats, console, timers
        self._events: EventWriter | None = None

    def start_training(self, folder: Path, step: int, settings: BehaviorSettings) -> None:
        """Open an event file. Summaries go to TensorBoard only until `stop_training`."""
        text = yaml.safe_dump(settings.model_dump(mode="json"), sort_keys=False)
        self._events = EventWriter(folder, step, textwrap.indent(text, "    "))

    def stop_training(self) -> None:
        self._events = None

    def write(self, step: int, lessons: Mapping[str, int], elo: float | None) -> dict[str, float]:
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
        self._console.print_summary(self._name, step, samples, bool(self._events), elo)
        return figures
