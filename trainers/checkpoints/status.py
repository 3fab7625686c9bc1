"""Keeps training_status.json, in the format of `mlagents-learn`."""

import time
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from brainforge.trainers.checkpoints.files import write_json
from brainforge.trainers.checkpoints.run_folder import LOGS, STATUS, BehaviorFolder, read_status


class TrainingStatus:
    """Lists the checkpoints and the lessons for users' scripts, and notes the scene and preset."""

    def __init__(self, run: Path) -> None:
        self._run = run
        self._entries: dict[str, Any] = {}

    def read(self) -> None:
        self._entries = read_status(self._run)

    def add_checkpoint(self, folder: BehaviorFolder, saved: Checkpoint, reward: Any) -> None:
        others = set(folder.saved_steps()) - {saved.step}
        behavior = self._entries.setdefault(folder.behavior, {})
        kept = [old for old in behavior.get("checkpoints", []) if old["steps"] in others]
        file = folder.numbered(saved.step)
        entry = _entry(saved.step, reward, file.with_suffix(".onnx"), file)
        behavior["checkpoints"] = [*kept, entry]
        if self_play := saved.state.get("self_play"):
            behavior["elo"] = self_play["elo"]
        self.write(saved.state["lessons"])

    def set_model(self, folder: BehaviorFolder, step: int, reward: Any, source: Path) -> None:
        behavior = self._entries.setdefault(folder.behavior, {})
        behavior["final_checkpoint"] = _entry(step, reward, folder.model, source)
        self.write()

    def set_best(self, folder: BehaviorFolder, best: Checkpoint | None) -> None:
        behavior = self._entries.setdefault(folder.behavior, {})
        behavior.pop("best_checkpoint", None)
        if best:
            score = best.state["verdict"]
            entry = _entry(best.step, score["reward"], folder.best_model, folder.best)
            behavior["best_checkpoint"] = entry | {key: score[key] for key in ("elo", "episodes")}
        self.write()

    def write(self, lessons: Mapping[str, int] = {}, **notes: str | None) -> None:
        for name, lesson in lessons.items():
            self._entries.setdefault(name, {})["lesson_num"] = lesson
        versions = {"stats_format_version": "0.3.0", "brainforge_version": version("brainforge")}
        self._entries.setdefault("metadata", {}).update(versions, **notes)
        write_json(self._run / LOGS / STATUS, self._entries)


def _entry(step: int, reward: float | None, model: Path, checkpoint: Path) -> dict[str, Any]:
    return {
        "steps": step,
        "file_path": str(model),
        "reward": reward,
        "creation_time": time.time(),
        "auxillary_file_paths": [str(checkpoint)],  # spelled as in ML-Agents
    }
