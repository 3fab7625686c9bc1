"""The events and the result that a run gives to the program that started it."""

from collections.abc import Sequence
from pathlib import Path
from threading import Event
from typing import Literal, NamedTuple

import numpy as np


class Summary(NamedTuple):
    behavior: str
    step: int
    mean_reward: float | None  # of the episodes since the last summary, if there were any
    figures: dict[str, float]  # by TensorBoard tag


class EndedEpisodes(NamedTuple):
    """The episodes that ended in one turn, with one entry for each agent."""

    behavior: str
    step: int
    rewards: np.ndarray
    group_rewards: np.ndarray
    lengths: np.ndarray  # in decisions
    group_returns: np.ndarray  # one for each group that ended, or agent that is in none


class Saved(NamedTuple):
    behavior: str
    step: int
    mean_reward: float | None  # of the last 100 episodes
    checkpoint: Path
    model: Path


class StopTraining(Exception):
    """Raised by a callback. The run finishes its turn, saves, exports and returns."""


class Callback:
    """Receives a run's events. Override what you need; the run waits for each call."""

    def on_summary(self, summary: Summary) -> None:
        """Called every `summary_freq` steps."""

    def on_episodes(self, episodes: EndedEpisodes) -> None:
        """Called whenever episodes of a learning team end."""

    def on_checkpoint(self, saved: Saved) -> None:
        """Called every `checkpoint_interval` steps and at the end, once the files are written."""


_METHODS = {Summary: "on_summary", EndedEpisodes: "on_episodes", Saved: "on_checkpoint"}


class Callbacks:
    """Passes each event to all callbacks, even after one has asked to stop."""

    def __init__(self, callbacks: Sequence[Callback], stop: Event) -> None:
        self._callbacks, self._stop = list(callbacks), stop
        self.are_listening, self.have_stopped_run = bool(callbacks), False

    def send(self, event: Summary | EndedEpisodes | Saved) -> None:
        for callback in self._callbacks:
            try:
                getattr(callback, _METHODS[type(event)])(event)
            except StopTraining:
                self.have_stopped_run |= not self._stop.is_set()
                self._stop.set()


class BehaviorResult(NamedTuple):
    step: int
    mean_reward: float | None  # of the last 100 episodes of this call, if there were any
    model: Path | None  # None after inference, which writes nothing
    best_reward: float | None = None  # with the group's; these three are None if no episode ended
    best_step: int | None = None
    best_model: Path | None = None


Ending = Literal["finished", "stopped", "interrupted", "closed"]
"""All behaviours are trained, a callback stopped the run, a signal did, or the game was closed."""


class TrainingResult(NamedTuple):
    folder: Path
    ending: Ending
    behaviors: dict[str, BehaviorResult]
