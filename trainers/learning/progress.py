"""Counts how much of its budget a behaviour has used."""

from math import inf
from typing import Any

from brainforge.config.sections.behavior import BehaviorSettings
from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from brainforge.trainers.data.rollout_buffer import RolloutBuffer


def budget_share(settings: BehaviorSettings, step: int, episodes: int) -> float:
    """Return the share of the budget that is used, from 0 to 1."""
    share = step / settings.max_steps if settings.max_steps else 1.0
    return max(share, episodes / (settings.max_episodes or inf))


class Progress:
    def __init__(self, settings: BehaviorSettings, buffer: RolloutBuffer) -> None:
        self.episodes = self._first_step = 0
        self._settings, self._buffer = settings, buffer

    @property
    def step(self) -> int:
        return self._first_step + self._buffer.taken_steps + self._buffer.pending_steps

    @property
    def share(self) -> float:
        return budget_share(self._settings, self.step, self.episodes)

    @property
    def spent_budget(self) -> str | None:
        """The budget that has run out: "steps", "episodes" or None."""
        if self.step > self._settings.max_steps or not self._settings.max_steps:
            return "steps"
        return "episodes" if self.episodes >= (self._settings.max_episodes or inf) else None

    def state(self) -> dict[str, Any]:
        return {"episodes": self.episodes}

    def restore(self, checkpoint: Checkpoint) -> None:
        self._first_step, self.episodes = checkpoint.step, checkpoint.state.get("episodes", 0)
