"""Computes the hyperparameters that change in the course of a run."""

from typing import Any

FINAL_VALUES = {"learning_rate": 1e-10, "beta": 1e-5, "epsilon": 0.1}  # as in ML-Agents


def scheduled(settings: Any, key: str, progress: float) -> float:
    """Return the hyperparameter `key` under `<key>_schedule`, at this share of the run."""
    start, progress = getattr(settings, key), min(progress, 1.0)
    end = FINAL_VALUES.get(key) or getattr(settings, f"final_{key}")
    share_left = {
        "constant": 1.0,
        "linear": 1.0 - progress,
        "exponential": settings.exponential_decay**progress,
    }
    return end + (start - end) * share_left[getattr(settings, f"{key}_schedule")]
