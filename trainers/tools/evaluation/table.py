"""Shows an evaluation as text, with one table for each behaviour."""

from brainforge.config.text import aligned, printable
from brainforge.trainers.tools.evaluation import Evaluation
from brainforge.trainers.tools.evaluation.scores import Interval, Score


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
