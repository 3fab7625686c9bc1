"""What a model's episodes say of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev

from brainforge.trainers.tools.evaluation.tally import Outcome

Interval = tuple[float, float]


@dataclass(frozen=True)
class Score:
    """An interval holds the true mean 95 times in 100. One episode gives none."""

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


def score(model: Path, outcomes: Sequence[Outcome], is_match: bool) -> Score:
    rewards = [outcome.reward for outcome in outcomes]
    shared = [outcome.group_reward for outcome in outcomes]
    has_groups = any(outcome.in_group for outcome in outcomes)
    results = [outcome.result for outcome in outcomes]
    return Score(
        model=str(model),
        episodes=len(outcomes),
        mean_reward=fmean(rewards),
        interval=interval(rewards),
        mean_group_reward=fmean(shared) if has_groups else None,
        group_interval=interval(shared) if has_groups else None,
        mean_length=fmean(outcome.length for outcome in outcomes),
        cut_episodes=sum(outcome.was_cut for outcome in outcomes),
        wins=results.count(1) if is_match else None,
        draws=results.count(0) if is_match else None,
        losses=results.count(-1) if is_match else None,
    )


def interval(samples: Sequence[float]) -> Interval | None:
    """Student's 95% interval for the mean: mean ± t s / √n."""
    if len(samples) < 2:
        return None
    margin = _student_t(len(samples) - 1) * stdev(samples) / len(samples) ** 0.5
    return fmean(samples) - margin, fmean(samples) + margin


def _student_t(freedom: int) -> float:
    """The 97.5% quantile, as a series in 1 / freedom wherever that is within 0.2%."""
    series = (1.95996, 2.37227, 2.82250, 2.55585, 1.58953)
    estimate = sum(term / freedom**power for power, term in enumerate(series))
    return {1: 12.706, 2: 4.303}.get(freedom, estimate)
