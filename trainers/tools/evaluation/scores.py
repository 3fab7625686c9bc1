"""Turns a model's episodes into means with confidence intervals, and shows them as a table."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np

from brainforge.config.text import aligned, printable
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
    rating: float | None = None  # only where several models have played each other

    @property
    def total_reward(self) -> float:
        return self.mean_reward + (self.mean_group_reward or 0.0)


@dataclass(frozen=True)
class Evaluation:
    seed: int
    rankings: dict[str, list[Score]]
    """Each behaviour's models, the best first."""

    @property
    def behaviors(self) -> dict[str, Score]:
        """Each behaviour's best model, or its only one."""
        return {name: scores[0] for name, scores in self.rankings.items()}

    def as_dict(self) -> dict[str, Any]:
        best = {name: asdict(score) for name, score in self.behaviors.items()}
        return {"behaviors": best, **asdict(self)}


def score(model: Path, episodes: GroupEpisodes, is_match: bool, rating: Any = None) -> Score:
    # The mean is over agents, as in training, but only whole groups are independent samples.
    mean = np.average(episodes.mean_rewards, weights=episodes.members)
    weights = episodes.members / episodes.members.mean()
    rewards = (mean + weights * (episodes.mean_rewards - mean)).tolist()
    shared = episodes.returns.tolist()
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
        rating=rating,
    )


def interval(samples: Sequence[float]) -> Interval | None:
    """Return Student's 95% interval for the mean: mean ± t s / √n."""
    if len(samples) < 2:
        return None
    margin = _student_t(len(samples) - 1) * stdev(samples) / len(samples) ** 0.5
    return fmean(samples) - margin, fmean(samples) + margin


def _student_t(freedom: int) -> float:
    """Return the 97.5% quantile to within 0.2%, by a series, which spares us SciPy."""
    series = (1.95996, 2.37227, 2.82250, 2.55585, 1.58953)
    estimate = sum(term / freedom**power for power, term in enumerate(series))
    return {1: 12.706, 2: 4.303}.get(freedom, estimate)


def as_text(evaluation: Evaluation) -> str:
    tables = [_table(name, scores) for name, scores in evaluation.rankings.items()]
    return printable("\n\n".join([*tables, f"± is the 95% interval. Seed: {evaluation.seed}."]))


def _table(behavior: str, scores: list[Score]) -> str:
    rows = [_row(score) for score in scores]
    titles = [title for title in rows[0] if any(row[title] for row in rows)]
    lines = aligned([titles, *([row[title] for title in titles] for row in rows)])
    models = ["Model", *(score.model for score in scores)]
    return "\n".join([behavior, *("  " + "  ".join(x) for x in zip(lines, models, strict=True))])


def _row(score: Score) -> dict[str, str]:
    record = f"{score.wins}-{score.draws}-{score.losses}"
    return {
        "Rating": "" if score.rating is None else f"{score.rating:.0f}",
        "Mean reward": _estimate(score.mean_reward, score.interval),
        "Group reward": _estimate(score.mean_group_reward, score.group_interval),
        "Won-drawn-lost": "" if score.wins is None else record,
        "Episodes": str(score.episodes),
        "Cut short": str(score.cut_episodes or ""),
        "Length": f"{score.mean_length:.1f}",
    }


def _estimate(mean: float | None, interval: Interval | None) -> str:
    if mean is None:
        return ""
    return f"{mean:.3f} ± {interval[1] - mean:.3f}" if interval else f"{mean:.3f}"
