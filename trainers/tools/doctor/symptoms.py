"""Tells from the figures of random play what is wrong with a game."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

_HUGE = 100.0
_INDICES_SHOWN = 8


class Finding(NamedTuple):
    kind: str
    message: str  # the cause, then the cure


def symptoms(figures: Mapping[str, Any]) -> Iterator[Finding]:
    """Yield a finding for each fault that the summary of an `Observer` shows."""
    for sensor in figures["sensors"]:
        yield from _sensor_symptoms(sensor)
    if figures["non_finite_rewards"]:
        yield Finding(
            "nan_reward",
            f"{figures['non_finite_rewards']:,} rewards were NaN or infinite. Look for a division "
            "by zero before AddReward.",
        )
    if not figures["rewarded_share"]:
        yield Finding(
            "no_reward",
            f"No reward came in {figures['steps']:,} random steps. Check that AddReward is "
            "reached. If the goal is only hard to find, reward progress towards it, or use "
            "curiosity, a curriculum or demonstrations.",
        )
    if (largest := _largest(figures["step_reward"])) > _HUGE:
        yield Finding(
            "huge_reward",
            f"One step's reward reached {largest:g} in size. Scale rewards to about -1 to 1.",
        )
    if not figures["episodes"]:
        yield Finding(
            "endless_episodes",
            f"No episode ended in {figures['steps']:,} random steps, so training may show no "
            "mean reward. Set the agent's Max Step, or call EndEpisode. If episodes are only "
            "long, raise --steps.",
        )


def _sensor_symptoms(sensor: Mapping[str, Any]) -> Iterator[Finding]:
    subject = f"The sensor {sensor['name']!r}"
    if sensor["non_finite"]:
        yield Finding(
            "nan_observation",
            f"{subject} sent NaN or infinity{_at(sensor['non_finite_indices'])}. Look for a "
            "division by zero.",
        )
    if sensor["constant"]:
        cure = "Check that it is filled in, or take it out."
        if len(sensor["shape"]) == 3:
            cure = "A camera is blank under --no-graphics; otherwise check where it points."
        yield Finding("constant_observation", f"{subject} is constant: it never changed. {cure}")
    elif indices := sensor["constant_indices"]:
        yield Finding(
            "constant_values",
            f"{subject} is constant{_at(indices)}. That is fine if only better play changes "
            "them; otherwise check CollectObservations and Space Size.",
        )
    if (largest := _largest(sensor)) > _HUGE:
        yield Finding(
            "huge_observation",
            f"{subject} sent huge values, up to {largest:g} in size. Scale them to about -1 to 1"
            + (", or keep normalize: true." if len(sensor["shape"]) == 1 else "."),
        )


def _largest(spread: Mapping[str, Any] | None) -> float:
    return max(-spread["min"], spread["max"]) if spread and spread["max"] is not None else 0.0


def _at(indices: list[int]) -> str:
    more = len(indices) - _INDICES_SHOWN
    shown = ", ".join(map(str, indices[:_INDICES_SHOWN])) + (f" and {more} more" * (more > 0))
    return f" at {'index' if len(indices) == 1 else 'indices'} {shown}" if indices else ""
