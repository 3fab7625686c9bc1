"""Keeps training_status.json, in the format of `mlagents-learn`."""

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from brainforge.trainers.checkpoints.behavior_folder import BehaviorFolder
from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from brainforge.trainers.checkpoints.files import write_json
from brainforge.trainers.checkpoints.run_files import STATUS


class TrainingStatus:
    """Lists the checkpoints and the lessons, for users' scripts. Resuming does not rely on it."""

    def __init__(self, logs: Path) -> None:
        self._path = logs / STATUS
        self._entries: dict[str, Any] = {}

    def read(self) -> None:
        with suppress(FileNotFoundError, ValueError):
            self._entries = json.loads(self._path.read_bytes())

    def add_checkpoint(
        self, folder: BehaviorFolder, checkpoint: Checkpoint, reward: float | None
    ) -> None:
        step = checkpoint.step
        entry = {
            "steps": step,
            "file_path": str(folder.numbered(step, ".onnx")),
            "reward": reward,
            "creation_time": time.time(),
            "auxillary_file_paths": [str(folder.numbered(step))],  # spelled as in ML-Agents
        }
        others = set(folder.saved_steps()) - {step}
        behavior = self._entries.setdefault(folder.behavior, {})
        kept = [old for old in behavior.get("checkpoints", []) if old["steps"] in others]
        behavior["checkpoints"] = [*kept, entry]
        behavior["final_checkpoint"] = entry | {"file_path": str(folder.model)}
        if self_play := checkpoint.state.get("self_play"):
            behavior["elo"] = self_play["elo"]
        self.write(checkpoint.state["lessons"])

    def set_best(self, folder: BehaviorFolder, checkpoint: Checkpoint) -> None:
        score = checkpoint.state["verdict"]
        self._entries.setdefault(folder.behavior, {})["best_checkpoint"] = {
            "steps": checkpoint.step,
            "file_path": str(folder.best_model),
            **{key: score[key] for key in ("reward", "elo", "episodes")},
            "auxillary_file_paths": [str(folder.best)],
        }
        self.write(lessons={})

    def write(self, lessons: Mapping[str, int]) -> None:
        for name, lesson in lessons.items():
            self._entries.setdefault(name, {})["lesson_num"] = lesson
        self._entries.setdefault("metadata", {}).update(
            stats_format_version="0.3.0", brainforge_version=version("brainforge")
        )
        write_json(self._path, self._entries)
