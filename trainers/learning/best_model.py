"""Tells from training's own episodes which weights are the best so far, and when to stop."""

import time
from typing import NamedTuple

import numpy as np

from brainforge.config.settings import BehaviorSettings
from brainforge.trainers.data.rollout_buffer import Episodes, RolloutBuffer
from brainforge.trainers.learning.curriculum import Curriculum

_SPACING = 0.01  # of the steps so far, between two verdicts: each may copy all weights
_IMBALANCE = 0.2


class TrainingScore(NamedTuple):
    step: int
    reward: float  # an episode's mean, with its group's
    elo: float | None
    episodes: int
    lessons: dict[str, int]
    is_sound: bool = True  # A run may end before it has had enough episodes.

    @property
    def score(self) -> float:
        return self.reward if self.elo is None else self.elo


class _Mark(NamedTuple):
    """The running totals at one moment."""

    step: int
    unfinished_steps: int
    totals: np.ndarray  # episodes, their reward, groups' episodes, their group reward


class BestModelTracker:
    def __init__(
        self,
        settings: BehaviorSettings,
        recorder: RolloutBuffer,
        curriculum: Curriculum,
        step: int,
        best: TrainingScore | None,
    ) -> None:
        """`best` is a resumed run's."""
        self.best = best
        self._reason: str | None = None
        self._settings, self._recorder, self._curriculum = settings, recorder, curriculum
        self._deadline = time.monotonic() + 60 * (settings.max_minutes or np.inf)
        self._totals = np.zeros(4)
        self._begin_lesson(step)

    @property
    def reason_to_stop(self) -> str | None:
        return "it has had its max_minutes" if time.monotonic() > self._deadline else self._reason

    def note(self, episodes: Episodes) -> None:
        whole = episodes.group_returns
        self._totals += len(episodes.rewards), episodes.rewards.sum(), len(whole), whole.sum()

    def new_best(self, step: int, elo: float | None, is_last: bool = False) -> TrainingScore | None:
        """The verdict on the present weights, if one is due and they are the best yet."""
        if self._curriculum.lessons != self._judged_lessons:
            self._begin_lesson(step)
        latest = self._marks[-1]
        is_due = is_last or step >= (1 + _SPACING) * latest.step
        if not (is_due and self._totals[0] > latest.totals[0]):
            return None
        self._marks.append(self._mark(step))
        start = self._start_of_window()
        if start is None and (not is_last or (self.best and self.best.is_sound)):
            return None
        del self._marks[: start or 0]
        episodes, reward, groups, group_reward = (self._totals - self._marks[0].totals).tolist()
        mean = reward / episodes + group_reward / max(groups, 1)
        verdict = TrainingScore(
            step, mean, elo, int(episodes), self._judged_lessons, start is not None
        )
        self._consider_stopping(verdict)
        if self.best and _are_comparable(self.best, verdict) and verdict.score < self.best.score:
            return None
        self.best = verdict
        return verdict

    def _begin_lesson(self, step: int) -> None:
        self._judged_lessons = dict(self._curriculum.lessons)
        self._marks = [self._mark(step)]
        self._plateau = TrainingScore(step, -np.inf, None, 0, self._judged_lessons)

    def _start_of_window(self) -> int | None:
        """The latest mark since which enough episodes have ended, and a fair choice of them.

        While steps pile up in unfinished episodes, only short ones end; as they drain, long ones.
        """
        now = self._marks[-1]
        for index, then in reversed(list(enumerate(self._marks))):
            imbalance = abs(now.unfinished_steps - then.unfinished_steps)
            is_enough = now.totals[0] - then.totals[0] >= self._settings.judged_episodes
            if is_enough and imbalance <= _IMBALANCE * (now.step - then.step):
                return index
        return None

    def _consider_stopping(self, verdict: TrainingScore) -> None:
        settings = self._settings
        if not self._curriculum.is_in_last_lessons:
            return
        if verdict.score > self._plateau.score + settings.plateau_gain:
            self._plateau = verdict
        if settings.stop_at_reward is not None and verdict.reward >= settings.stop_at_reward:
            self._reason = f"its reward of {verdict.reward:.4g} reaches stop_at_reward"
        elif (flat := verdict.step - self._plateau.step) >= (settings.stop_on_plateau or np.inf):
            self._reason = f"it has not improved in {flat} steps (stop_on_plateau)"

    def _mark(self, step: int) -> _Mark:
        return _Mark(step, self._recorder.unfinished_steps, self._totals.copy())


def _are_comparable(old: TrainingScore, new: TrainingScore) -> bool:
    is_same_measure = (old.elo is None) == (new.elo is None)
    return old.is_sound and old.lessons == new.lessons and is_same_measure
