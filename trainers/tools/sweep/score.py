"""Scores a trial while it trains."""

from collections import deque
from collections.abc import Callable
from statistics import fmean

from brainforge.config.settings import BehaviorSettings, RunSettings
from brainforge.trainers.callbacks import Callback, EndedEpisodes, Summary
from brainforge.trainers.data.returns import Position, ReturnWindow
from brainforge.trainers.learning.progress import budget_share
from brainforge.trainers.metrics.tags import ELO

STAGES = 10
_FEWEST_EPISODES = 10


class _BehaviorScore:
    """Scores one behaviour by the episodes in the last tenth of its steps, or by its rating."""

    def __init__(self, settings: BehaviorSettings) -> None:
        self.progress = 0.0
        self.elo: float | None = None
        self._settings, self._returns = settings, ReturnWindow()
        self._positions: deque[tuple[float, Position]] = deque()  # by progress

    def add(self, ended: EndedEpisodes) -> None:
        self._returns.add(ended.rewards, ended.group_returns)
        position = self._returns.position
        self.progress = budget_share(self._settings, ended.step, episodes=position[0])
        self._positions.append((self.progress, position))
        start = self.progress * (1 - 1 / STAGES)  # A trial may stop far short of its budget.
        while len(self._positions) > 1 and self._positions[1][0] <= start:
            self._positions.popleft()
        if self._positions[0][0] <= start:
            self._returns.drop_before(self._positions[0][1], keep=_FEWEST_EPISODES)

    @property
    def score(self) -> float | None:
        return self.elo if self._settings.self_play else self._returns.score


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
