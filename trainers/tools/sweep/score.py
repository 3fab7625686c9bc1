"""How well a trial is doing, as it goes."""

from collections import deque
from collections.abc import Callable
from statistics import fmean

from brainforge.config.settings import BehaviorSettings, RunSettings
from brainforge.trainers.callbacks import Callback, EndedEpisodes, Summary
from brainforge.trainers.metrics.tags import ELO

STAGES = 10
_FEWEST_EPISODES = 10


class _Record:
    """One behaviour's episodes in the last tenth of its steps or, with self-play, its rating."""

    def __init__(self, settings: BehaviorSettings) -> None:
        self.progress = 0.0
        self.elo: float | None = None
        self._settings, self._count = settings, 0
        self._agents: deque[tuple[float, float]] = deque()  # progress, and an episode's reward
        self._groups: deque[tuple[float, float]] = deque()

    def add(self, ended: EndedEpisodes) -> None:
        settings = self._settings
        self._count += len(ended.rewards)
        by_episodes = self._count / settings.max_episodes if settings.max_episodes else 0
        self.progress = max(ended.step / settings.max_steps, by_episodes)
        start = self.progress * (1 - 1 / STAGES)  # A trial may stop far short of its budget.
        for kept, rewards in ((self._agents, ended.rewards), (self._groups, ended.group_returns)):
            kept.extend((self.progress, reward) for reward in rewards.tolist())
            while len(kept) > _FEWEST_EPISODES and kept[0][0] <= start:
                kept.popleft()

    @property
    def score(self) -> float | None:
        if self._settings.self_play:
            return self.elo
        means = [fmean(r for _, r in kept) for kept in (self._agents, self._groups) if kept]
        return sum(means) if means else None


class Scorer(Callback):
    """Calls `report(stage, score)` as each tenth of the budget passes."""

    def __init__(
        self, settings: RunSettings, behavior: str | None, report: Callable[[int, float], None]
    ) -> None:
        self._settings, self._behavior, self._report = settings, behavior, report
        self._records: dict[str, _Record] = {}
        self._stage = 0

    @property
    def score(self) -> float | None:
        scores = [score for r in self._records.values() if (score := r.score) is not None]
        return fmean(scores) if scores else None

    def on_episodes(self, episodes: EndedEpisodes) -> None:
        if self._behavior not in (None, name := episodes.behavior):
            return
        if name not in self._records:
            self._records[name] = _Record(self._settings.for_behavior(name))
        self._records[name].add(episodes)
        stage = int(STAGES * min(record.progress for record in self._records.values()))
        if self._stage < stage < STAGES and (score := self.score) is not None:
            self._stage = stage
            self._report(stage, score)

    def on_summary(self, summary: Summary) -> None:
        if record := self._records.get(summary.behavior):
            record.elo = summary.figures.get(ELO)
