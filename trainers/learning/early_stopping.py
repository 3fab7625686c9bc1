"""Ends a behaviour's training before its budget: after a time, at a reward, or on a plateau."""

import time
from math import inf

from brainforge.config.sections.behavior import BehaviorSettings
from brainforge.trainers.learning.best_model import TrainingScore


class EarlyStopping:
    def __init__(self, settings: BehaviorSettings) -> None:
        self._settings = settings
        self._deadline = time.monotonic() + 60 * (settings.max_minutes or inf)
        self._last_gain: TrainingScore | None = None
        self._reason: str | None = None

    @property
    def reason(self) -> str | None:
        """Why training should stop now, or None if it should go on."""
        if time.monotonic() > self._deadline:
            return f"it has trained for {self._settings.max_minutes:g} minutes (max_minutes)"
        return self._reason

    def postpone(self, seconds: float) -> None:
        self._deadline += seconds

    def add_score(self, score: TrainingScore) -> None:
        """Consider a score from the last lesson of every curriculum."""
        settings = self._settings
        if not self._last_gain or score.value > self._last_gain.value + settings.plateau_gain:
            self._last_gain = score
        if settings.stop_at_reward is not None and score.reward >= settings.stop_at_reward:
            self._reason = f"its reward of {score.reward:.4g} reaches stop_at_reward"
        elif (flat := score.step - self._last_gain.step) >= (settings.stop_on_plateau or inf):
            self._reason = f"it has not improved in {flat} steps (stop_on_plateau)"
