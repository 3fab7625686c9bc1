"""Says in plain words what a run's curves and timers show."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from brainforge.trainers.metrics import tags
from brainforge.trainers.tools.doctor.symptoms import Finding
from brainforge.trainers.tools.report.runs import Curve

_FEWEST_POINTS = 4
_BINS = 10
_NOISE_WIDTHS = 4
_RATING_MARGIN = 25  # A rating wanders, so its steps understate its noise.


def score(curves: Mapping[str, Curve]) -> Curve | None:
    """Return the agents' reward plus their groups', which `mlagents-learn` logs only by member."""
    own = _finite(curves.get(tags.REWARD))
    shared = _finite(curves.get(tags.GROUP_RETURN, curves.get(tags.GROUP_REWARD)))
    if not (own and shared):
        return own or shared
    return own._replace(values=own.values + np.interp(own.steps, shared.steps, shared.values))


def outcome(curves: Mapping[str, Curve], saved_step: int = 0) -> dict[str, Any]:
    """Return the figures of a behaviour's row in the report's table."""
    reward, elo = score(curves), _finite(curves.get(tags.ELO))
    # Against rivals that improve too, only the rating shows which weights were the best.
    skill = elo or (reward and _in_last_lessons(reward, curves))
    return {
        "steps": int(max([saved_step, *(curve.steps[-1] for curve in curves.values())])),
        "seconds": float(max((curve.seconds[-1] for curve in curves.values()), default=0)),
        "final_reward": reward and float(reward.values[-1]),
        "best_reward": None if elo else skill and float(skill.values.max()),
        "best_step": skill and int(skill.steps[skill.values.argmax()]),
        "elo": elo and float(elo.values[-1]),
        "best_elo": elo and float(elo.values.max()),
    }


def _in_last_lessons(reward: Curve, curves: Mapping[str, Curve]) -> Curve:
    """Return the points after the last change of lesson, or else the last point."""
    lessons = [curve for tag, curve in curves.items() if tag.startswith(tags.LESSON)]
    changes = [step for c in lessons for step in c.steps[1:][np.diff(c.values) != 0]]
    is_late = reward.steps > max(changes, default=-1)
    return reward.take(is_late | (reward.steps == reward.steps[-1]))


def about_time(split: Mapping[str, float]) -> Iterator[Finding]:
    shares = {part: seconds / sum(split.values()) for part, seconds in split.items()}
    if shares.get("game", 0) > 0.5:
        yield Finding(
            "game_bottleneck",
            f"The game is the bottleneck, with {shares['game']:.0%} of the time. Add players with "
            "--num-envs or agents to the scene, and try --no-graphics.",
        )
    if shares.get("learning", 0) > 0.75:
        yield Finding(
            "learning_bottleneck",
            f"Learning takes {shares['learning']:.0%} of the time, so more players would gain "
            "little. Try a larger batch_size, a smaller network or a GPU.",
        )


def about_learning(curves: Mapping[str, Curve]) -> Iterator[Finding]:
    for tag, curve in curves.items():
        if len(steps := curve.steps[~np.isfinite(curve.values)]):
            yield Finding(
                "not_finite",
                f"{tag} was NaN or infinite at step {steps[0]:,.0f}. Run brainforge doctor, and "
                "lower learning_rate.",
            )
    if not curves:
        yield Finding("no_summary", "No summary was written. Train on, or lower summary_freq.")
    elif tags.REWARD not in curves:
        yield Finding("no_episodes", "No episode ended. Set Max Step, or call EndEpisode.")
    elif elo := _finite(curves.get(tags.ELO), _FEWEST_POINTS):
        yield from _about_reward(elo, "rating", least_margin=_RATING_MARGIN)
    elif reward := _finite(score(curves), _FEWEST_POINTS):
        lessons = (c.values.any() for tag, c in curves.items() if tag.startswith(tags.LESSON))
        if not any(lessons):  # Lessons change what rewards mean.
            yield from _about_reward(reward)
    if entropy := _finite(curves.get(tags.ENTROPY), _FEWEST_POINTS):
        yield from _about_entropy(entropy)
    if explained := _finite(curves.get(tags.EXPLAINED_VARIANCE), _FEWEST_POINTS):
        yield from _about_critic(explained, _finite(curves.get(tags.ELO)) or score(curves))
    kl = _finite(curves.get(tags.KL), _FEWEST_POINTS)
    if kl and (typical := np.median(kl.values)) > 0.1:
        yield Finding(
            "large_updates",
            f"Updates move the policy far: the typical KL is {typical:.2f}. Lower learning_rate "
            "or num_epoch, or set target_kl.",
        )


def _about_reward(
    reward: Curve, what: str = "reward", least_margin: float = 0
) -> Iterator[Finding]:
    bins = reward.thinned(_BINS)
    means, per_bin = bins.values, len(reward.values) / len(bins.values)
    first, best, last = means[0], means.max(), means[-1]
    # The median change between neighbours is about one deviation, whatever the trend.
    changes = np.diff(reward.values)
    noise = _NOISE_WIDTHS * np.median(np.abs(changes - np.median(changes))) / per_bin**0.5
    margin = max(noise, 0.1 * np.ptp(means), least_margin)
    if best - last > 2 * margin and best - first > margin:
        yield Finding(
            "reward_fell",
            f"The {what} fell from {best:.4g} near step {bins.steps[means.argmax()]:,.0f} to "
            f"{last:.4g}. Use the best checkpoint, and lower learning_rate.",
        )
    elif best - first <= noise:
        yield Finding(
            "reward_flat",
            f"The {what} has not risen: from {first:.4g} to {last:.4g}. Unless it began trained, "
            "run brainforge doctor to check the observations and rewards.",
        )
    elif last == best and last - means[-3] > margin:
        yield Finding(
            "reward_rising",
            f"The {what} was still rising at the end. Raise max_steps and --resume.",
        )


def _about_entropy(entropy: Curve) -> Iterator[Finding]:
    first = entropy.values[0]
    low = entropy.steps[entropy.values < 0.1 * first]
    is_early = len(low) and low[0] <= (entropy.steps[0] + entropy.steps[-1]) / 2
    if first > 0 and is_early and _late_median(entropy) < 0.1 * first:
        yield Finding(
            "entropy_collapsed",
            f"Entropy collapsed from {first:.2f} to under a tenth of that by step {low[0]:,.0f}, "
            "so the policy stopped exploring. If the reward is not yet what you want, raise beta.",
        )


def _about_critic(explained: Curve, reward: Curve | None) -> Iterator[Finding]:
    # Once a task is mastered, all returns are alike, and a good critic has nothing to explain.
    was_good = explained.thinned(_BINS).values.max() > 0.3
    is_at_best = reward and reward.values.max() - _late_median(reward) < 0.2 * np.ptp(reward.values)
    if (last := _late_median(explained)) < 0.1 and not (was_good and is_at_best):
        yield Finding(
            "critic_explains_nothing",
            f"The critic explains nothing: its explained variance ends at {last:.2f}. The "
            "observations may not show what the reward depends on. Add to them, set "
            "normalize: true, or try memory.",
        )


def _late_median(curve: Curve) -> float:
    return float(np.median(curve.values[-max(1, len(curve.values) // 4) :]))


def _finite(curve: Curve | None, fewest: int = 1) -> Curve | None:
    """Return the curve's finite points, or None if it has fewer than `fewest` of them."""
    finite = curve and curve.take(np.isfinite(curve.values))
    return finite if finite and len(finite.values) >= fewest else None
