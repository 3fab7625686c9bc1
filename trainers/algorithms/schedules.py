"""Settings that change in the course of a run."""

from brainforge.config.settings import Hyperparameters, Schedule

FINAL_LEARNING_RATE = 1e-10


def scheduled(start: float, end: float, schedule: Schedule, progress: float) -> float:
    """The value at `progress`, the share of max_steps that is done."""
    if schedule == "constant":
        return start
    return start + (end - start) * min(progress, 1.0)


def learning_rate(settings: Hyperparameters, progress: float) -> float:
    return scheduled(
        settings.learning_rate, FINAL_LEARNING_RATE, settings.learning_rate_schedule, progress
    )
