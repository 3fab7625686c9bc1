"""Scores the weights by training's own episodes, and remembers which did best."""

import logging
import math
from pathlib import Path
from typing import Any, NamedTuple

from brainforge.trainers.checkpoints.checkpoint import Checkpoint, DamagedCheckpoint
from brainforge.trainers.checkpoints.saved_settings import Fingerprint
from brainforge.trainers.data.episodes import Episodes
from brainforge.trainers.data.returns import ReturnTotals
from brainforge.trainers.data.rollout_buffer import RolloutBuffer
from brainforge.trainers.learning.curriculum import Curriculum

logger = logging.getLogger(__name__)

_SPACING = 0.01  # The run grows by this share between two scores, since each may copy all weights.
_IMBALANCE = 0.2  # the largest change in unfinished steps over a window, as a share of its steps
# The best of many scores is a little lucky, so a clear lead needs three standard errors.
_CLEAR_ERRORS, _CLEAR_SHARE, _CLEAR_ELO = 3.0, 0.02, 50.0
_UNKNOWN_GAME = Fingerprint()


class TrainingScore(NamedTuple):
    """The best checkpoint holds these fields, under the key "verdict"."""

    step: int
    reward: float  # the mean of an episode, with its group's
    elo: float | None
    episodes: int
    lessons: dict[str, int]
    is_sound: bool = True  # False if the run ended before it had enough episodes
    error: float = 0.0  # the standard error of `reward`

    @property
    def value(self) -> float:
        return self.reward if self.elo is None else self.elo

    def beats(self, later: "TrainingScore", margin: float = 0.0) -> bool:
        is_comparable = self.lessons == later.lessons and (self.elo is None) == (later.elo is None)
        return self.is_sound and is_comparable and later.value < self.value - margin

    def clearly_beats(self, later: "TrainingScore") -> bool:
        noise = _CLEAR_ERRORS * math.hypot(self.error, later.error)
        margin = max(noise, _CLEAR_SHARE * abs(self.reward)) if self.elo is None else _CLEAR_ELO
        return self.beats(later, margin)

    def describe(self) -> str:
        if self.elo is not None:
            return f"from step {self.step} with an ELO of {self.elo:.0f}"
        mean = f"a mean reward of {self.reward:.3f} over the {self.episodes} episodes before it"
        return f"from step {self.step} with {mean}"


class _WindowStart(NamedTuple):
    step: int
    unfinished_steps: int
    totals: ReturnTotals


class BestModelTracker:
    """Scores a window of at least `min_episodes` recent episodes. Each lesson starts anew.

    So does a resumed run whose `game` has another fingerprint. Where that cannot tell, as in the
    Editor, the game counts as changed if the run's first score is clearly below its last.
    """

    def __init__(
        self,
        min_episodes: int,
        buffer: RolloutBuffer,
        curriculum: Curriculum,
        step: int,
        game: Fingerprint = _UNKNOWN_GAME,
    ) -> None:
        self.best: TrainingScore | None = None
        self.latest: TrainingScore | None = None
        self.outdated: TrainingScore | None = None
        """A best score from another game, until `Trainer` has set its model aside."""
        self._game, self._is_in_doubt = game, False
        self._min_episodes, self._buffer, self._curriculum = min_episodes, buffer, curriculum
        self._totals = ReturnTotals()
        self._begin_lesson(step)

    @property
    def has_fallen(self) -> bool:
        """Whether the latest weights are clearly worse than the best."""
        return bool(self.best and self.latest and self.best.clearly_beats(self.latest))

    def state(self) -> dict[str, Any]:
        return {"score": self.latest and self.latest._asdict(), "game": self._game.checksum}

    def restore(self, checkpoint: Checkpoint, best_file: Path, has_gone_back: bool) -> None:
        """Take a resumed run's last score, and the one to beat."""
        try:
            if best_file.exists():
                self.best = TrainingScore(**Checkpoint.load(best_file).state["verdict"])
        except (DamagedCheckpoint, KeyError):
            logger.warning("%s is damaged, so the best model is sought anew.", best_file)
        if self.best and self.best.step > checkpoint.step and has_gone_back:
            self.best = None  # It belongs to the steps that are given up, and moves with them.
        if "game" not in checkpoint.state:  # The first release did not say which game it was.
            self.latest, self._is_in_doubt = self.best, True
        elif checkpoint.state["game"] != self._game.checksum:
            self.best, self.outdated = None, self.best
        elif score := checkpoint.state.get("score"):
            self.latest, self._is_in_doubt = TrainingScore(**score), not self._game.is_complete

    def add_episodes(self, episodes: Episodes) -> None:
        agents, groups = episodes.of_lesson(self._curriculum.lesson)
        self._totals = self._totals.plus(agents.rewards, groups.returns)

    def update(self, step: int, elo: float | None, is_last: bool = False) -> TrainingScore | None:
        """Score the current weights if that is due. A score that wins becomes `best`."""
        if self._curriculum.lessons != self._lessons:
            self._begin_lesson(step)
        latest = self._starts[-1]
        is_due = is_last or step >= (1 + _SPACING) * latest.step
        if not is_due or self._totals.episodes == latest.totals.episodes:
            return None
        self._starts.append(self._window_start(step))
        start = self._find_window()
        if start is None and (not is_last or (self.best and self.best.is_sound)):
            return None
        del self._starts[: start or 0]
        score = TrainingScore(
            step=step,
            reward=self._totals.score_since(self._starts[0].totals),
            elo=elo,
            episodes=self._totals.episodes - self._starts[0].totals.episodes,
            lessons=self._lessons,
            is_sound=start is not None,
            error=self._totals.error_since(self._starts[0].totals),
        )
        if self._is_in_doubt and self.latest and self.latest.clearly_beats(score):
            self.best, self.outdated = None, self.best
        self.latest, self._is_in_doubt = score, False
        if not (self.best and self.best.beats(score)):
            self.best = score
        return score

    def _begin_lesson(self, step: int) -> None:
        self._lessons = dict(self._curriculum.lessons)
        self._starts = [self._window_start(step)]

    def _find_window(self) -> int | None:
        """Return the index of the latest start that gives enough episodes, fairly chosen.

        Short episodes finish first, which would bias the mean. So the window is extended until
        unfinished episodes hold about as many steps at its start as they do now.
        """
        now = self._starts[-1]
        for index, then in reversed(list(enumerate(self._starts))):
            imbalance = abs(now.unfinished_steps - then.unfinished_steps)
            is_enough = now.totals.episodes - then.totals.episodes >= self._min_episodes
            if is_enough and imbalance <= _IMBALANCE * (now.step - then.step):
                return index
        return None

    def _window_start(self, step: int) -> _WindowStart:
        return _WindowStart(step, self._buffer.unfinished_steps, self._totals)
