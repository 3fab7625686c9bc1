"""Turns a model's episodes into means with confidence intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev

from brainforge.trainers.data.episodes import GroupEpisodes

Interval = tuple[float, float]


@dataclass(frozen=True)
class Score:
    """One model's result. Its intervals are at 95%, and are None after a single episode."""

    model: str
    episodes: int
    mean_reward: float
    interval: Interval | None
    mean_group_reward: float | None
    group_interval: Interval | None
    mean_length: float
    cut_episodes: int
    wins: int | None  # only against another model
    draws: int | None
    losses: int | None

    @property
    def total_reward(self) -> float:
        return self.mean_reward + (self.mean_group_reward or 0.0)


def score(model: Path, episodes: GroupEpisodes, is_match: bool) -> Score:
    rewards, shared = episodes.mean_rewards.tolist(), episodes.returns.tolist()
    has_groups, results = (episodes.ids > 0).any(), episodes.results.tolist()
    return Score(
        model=str(model),
        episodes=len(rewards),
        mean_reward=fmean(rewards),
        interval=interval(rewards),
        mean_group_reward=fmean(shared) if has_groups else None,
        group_interval=interval(shared) if has_groups else None,
        mean_length=float(episodes.lengths.mean()),
        cut_episodes=int(episodes.was_cut.sum()),
        wins=results.count(1) if is_match else None,
        draws=results.count(0) if is_match else None,
        losses=results.count(-1) if is_match else None,
    )


def interval(samples: Sequence[float]) -> Interval | None:
    """Return Student's 95% interval for the mean: mean ± t s / √n."""
    if len(samples) < 2:
        return None
    margin = _student_t(len(samples) - 1) * stdev(samples) / len(samples) ** 0.5
    return fmean(samples) - margin, fmean(samples) + margin


def _student_t(freedom: int) -> float:
    """Return the 97.5% quantile to within 0.2%, by a series. SciPy would slow the start down."""
    series = (1.95996, 2.37227, 2.82250, 2.55585, 1.58953)
    estimate = sum(term / freedom**power for power, term in enumerate(series))
    return {1: 12.706, 2: 4.303}.get(freedom, estimate)
