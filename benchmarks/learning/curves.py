"""Trains a reference scene into a folder, once, and reads its learning curves back."""

import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from benchmarks.harness.trainers import TrainerCommand
from brainforge.trainers.metrics.tags import GROUP_REWARD, REWARD

SUMMARIES = 40
FINAL_SUMMARIES = 5  # the last eighth of a run, which is the last summary of the scenes' own YAML
TOLERANCE = 0.01  # Several scenes end at their ceiling, where one slip would deny a score.


class LearningCurve(NamedTuple):
    """The summaries of one behaviour in one run."""

    steps: np.ndarray
    seconds: np.ndarray  # since the command was launched
    scores: np.ndarray
    pace: float  # seconds a step, once the first update has compiled what it needs

    @property
    def final_score(self) -> float:
        return float(self.scores[-FINAL_SUMMARIES:].mean())


Curves = dict[str, dict[str, list[LearningCurve]]]
"""A curve for each seed, keyed by scene and behaviour, and then by trainer."""


def learning_curves(
    trainer: TrainerCommand, run: Path, document: dict[str, Any], seed: int, flags: list[str]
) -> dict[str, LearningCurve]:
    """Train into `run` unless it holds a finished run, and return each behaviour's curve."""
    if not (launch := run / "launched").exists():
        behaviors = {
            name: behavior | {"summary_freq": behavior["max_steps"] // SUMMARIES}
            for name, behavior in document["behaviors"].items()
        }
        launched = time.time()
        trainer.train(run, document | {"behaviors": behaviors}, seed, flags)
        launch.write_text(str(launched), encoding="utf-8")
    return _read_curves(run, float(launch.read_text(encoding="utf-8")))


def _read_curves(run: Path, launched: float) -> dict[str, LearningCurve]:
    """Read the rewards from TensorBoard's files, taking the group's where there is one."""
    document = yaml.safe_load(run.with_suffix(".yaml").read_text(encoding="utf-8"))
    curves = {}
    for name, behavior in document["behaviors"].items():
        board = EventAccumulator(str(run / name)).Reload()
        tag = GROUP_REWARD if GROUP_REWARD in board.Tags()["scalars"] else REWARD
        logged = [(event.step, event.wall_time, event.value) for event in board.Scalars(tag)]
        at, times, scores = np.transpose(logged)
        first, *_, last = board.Scalars("Losses/Value Loss")
        # A summary in which no episode ended has no score.
        steps = behavior["summary_freq"] * np.arange(1, SUMMARIES + 1)
        curves[name] = LearningCurve(
            steps=steps,
            seconds=np.interp(steps, at, times - launched),
            scores=np.interp(steps, at, scores),
            pace=(last.wall_time - first.wall_time) / (last.step - first.step),
        )
    return curves


def steps_to_reach(target: float, curves: list[LearningCurve]) -> float:
    """Return the step at which the seeds' mean reaches the score and keeps it, or infinity."""
    scores = np.mean([curve.scores for curve in curves], axis=0)
    enough = target - TOLERANCE * abs(target)
    for index, step in enumerate(curves[0].steps):
        if min(scores[index], scores[index:].mean()) >= enough:
            return float(step)
    return np.inf
