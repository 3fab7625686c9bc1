"""Trains a reference scene into a folder, once, and reads its learning curves back."""

import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from benchmarks.harness.reference_player import ReferencePlayer
from benchmarks.harness.trainers import Contender
from brainforge.trainers.metrics.tags import GROUP_REWARD, REWARD

SUMMARIES = 40
FINAL_SUMMARIES = 5  # the last eighth of a run, which is the last summary of the scenes' own YAML
TOLERANCE = 0.01  # Several scenes end at their ceiling, where one slip would deny a score.


class Curve(NamedTuple):
    """One behaviour's summaries."""

    steps: np.ndarray
    seconds: np.ndarray  # since the command was launched
    scores: np.ndarray
    pace: float  # seconds a step, once the first update has compiled what it needs

    @property
    def final_score(self) -> float:
        return float(self.scores[-FINAL_SUMMARIES:].mean())


Curves = dict[str, dict[str, list[Curve]]]
"""By scene and behaviour, then by entrant, with one for each seed."""


@dataclass(frozen=True)
class Entrant:
    name: str
    trainer: Contender
    is_tuned: bool = False

    def document(self, config: Path) -> dict[str, Any]:
        """The scene's YAML with more summaries, or of it only what the preset cannot know."""
        document = yaml.safe_load(config.read_text(encoding="utf-8"))
        for name, behavior in document["behaviors"].items():
            if self.is_tuned:
                memory = behavior["network_settings"].get("memory")
                behavior = {"max_steps": behavior["max_steps"]}
                behavior |= {"network_settings": {"memory": memory}} if memory else {}
            behavior["summary_freq"] = behavior["max_steps"] // SUMMARIES
            document["behaviors"][name] = behavior
        return document | ({"preset": "tuned"} if self.is_tuned else {})


def train(player: ReferencePlayer, entrant: Entrant, scene: str, seed: int, results: Path) -> Path:
    """A run that `results` already holds is not repeated."""
    run = results / f"{entrant.name}-{scene}-{seed}"
    if not (launch := run / "launched").exists():
        results.mkdir(parents=True, exist_ok=True)
        config = run.with_suffix(".yaml")
        config.write_text(yaml.safe_dump(entrant.document(player.config(scene))), encoding="utf-8")
        command, launched = player.command(entrant.trainer, scene, seed, run, config), time.time()
        with run.with_suffix(".log").open("wb") as log:
            subprocess.run(command, stdout=log, stderr=log, check=True)
        launch.write_text(str(launched), encoding="utf-8")
    return run


def read_run(run: Path) -> dict[str, Curve]:
    """By behaviour. The score is the group's reward where there is one."""
    launched = float((run / "launched").read_text(encoding="utf-8"))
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
        curves[name] = Curve(
            steps,
            np.interp(steps, at, times - launched),
            np.interp(steps, at, scores),
            pace=(last.wall_time - first.wall_time) / (last.step - first.step),
        )
    return curves


def steps_to_reach(target: float, curves: list[Curve]) -> float:
    """Where the seeds' mean first has the score, and keeps it on average. Infinite if never."""
    scores = np.mean([curve.scores for curve in curves], axis=0)
    enough = target - TOLERANCE * abs(target)
    for index, step in enumerate(curves[0].steps):
        if min(scores[index], scores[index:].mean()) >= enough:
            return float(step)
    return np.inf
