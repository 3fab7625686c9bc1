"""The two files in run_logs that describe a run, in the formats of `mlagents-learn`."""

import json
import time
from contextlib import AbstractContextManager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mlagents_envs.timers import TimerStack, hierarchical_timer

from brainforge.trainers.checkpoints.behavior_folder import BehaviorFolder
from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from brainforge.trainers.checkpoints.files import write_atomically
from brainforge.trainers.checkpoints.run_files import STATUS, TIMERS
from brainforge.trainers.metrics.time_split import time_split


class Status:
    """Lists the checkpoints and the lessons, for users' scripts. Resuming does not rely on it."""

    def __init__(self, logs: Path, lessons: dict[str, int]) -> None:
        self._path, self._lessons = logs / STATUS, lessons
        self._entries: dict[str, Any] = {}

    def read(self) -> None:
        with suppress(FileNotFoundError, ValueError):
            self._entries = json.loads(self._path.read_bytes())

    def note_checkpoint(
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
        self.write()

    def note_best(self, folder: BehaviorFolder, checkpoint: Checkpoint) -> None:
        verdict = checkpoint.state["verdict"]
        self._entries.setdefault(folder.behavior, {})["best_checkpoint"] = {
            "steps": checkpoint.step,
            "file_path": str(folder.best_model),
            **{key: verdict[key] for key in ("reward", "elo", "episodes")},
            "auxillary_file_paths": [str(folder.best)],
        }
        self.write()

    def write(self) -> None:
        for name, lesson in self._lessons.items():
            self._entries.setdefault(name, {})["lesson_num"] = lesson
        self._entries.setdefault("metadata", {}).update(
            stats_format_version="0.3.0", brainforge_version=version("brainforge")
        )
        _write_json(self._path, self._entries)


class Timers:
    """Where the time went, and the range of each figure in the summaries."""

    def __init__(self, logs: Path) -> None:
        self._path, self._stack = logs / TIMERS, TimerStack()

    def measure(self, activity: str) -> AbstractContextManager:
        return hierarchical_timer(activity, self._stack)

    def add(self, activity: str, seconds: float, count: int = 1) -> None:
        """For what is too frequent to `measure`, or happens in another thread."""
        node = self._stack.root.get_child(activity)
        node.total += seconds
        node.count += count

    def split(self) -> dict[str, float]:
        return time_split(self._stack.get_timing_tree())

    def note_summary(self, behavior: str, figures: dict[str, float]) -> None:
        for tag, figure in figures.items():
            name = f"{behavior}.{tag}.mean".replace("/", ".").replace(" ", "")
            self._stack.set_gauge(name, figure)

    def discard(self) -> None:
        """The file of an earlier run."""
        self._path.unlink(missing_ok=True)

    def write(self) -> None:
        _write_json(self._path, self._stack.get_timing_tree())


def _write_json(path: Path, data: dict[str, Any]) -> None:
    write_atomically(path, json.dumps(data, indent=4).encode())
