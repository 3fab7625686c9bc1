"""Takes a run's folder over, and writes the files that belong to the whole run."""

import json
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

from brainforge.config.errors import UserError
from brainforge.config.settings import RunSettings
from brainforge.trainers.checkpoints import run_folder
from brainforge.trainers.checkpoints.checkpoint import SUFFIX, Checkpoint
from brainforge.trainers.checkpoints.files import PARTIAL, write_atomically, write_json
from brainforge.trainers.checkpoints.starting_points import StartingPoints
from brainforge.trainers.metrics.tensorboard import EVENTS
from brainforge.trainers.metrics.timers import Timers


class RunWriter(AbstractContextManager["RunWriter"]):
    """Owns the thread that writes checkpoints. Nothing of an earlier run changes until `begin`."""

    def __init__(self, folder: run_folder.RunFolder, starting_points: StartingPoints) -> None:
        self.folder, self.starting_points = folder, starting_points
        self.status, self.timers = TrainingStatus(folder.logs), Timers()
        self._thread = ThreadPoolExecutor(1, "brainforge-writer")
        self._has_begun = False

    def submit(self, write: Callable[..., None], *arguments: Any) -> Future:
        """Run a write in the background, after all that were submitted before it."""
        return self._thread.submit(write, *arguments)

    def begin(self, settings: RunSettings, lessons: Mapping[str, int]) -> None:
        """Take the folder over, once the first behaviours are known to work.

        Call it for each later behaviour too, since its settings may only now have been fitted.
        """
        options = settings.checkpoint_settings
        if options.inference:
            return
        if not self._has_begun:
            self._has_begun = True
            if options.resume:
                self._tidy_resumed_run()
            else:
                self._set_aside_earlier_run()
        resolved = settings.resolved()
        # The file can then be given to a new run without overwriting or resuming this one.
        resolved["checkpoint_settings"] |= {"force": False, "resume": False}
        text = yaml.safe_dump(resolved, sort_keys=False, allow_unicode=True)
        write_atomically(self.folder.path / run_folder.CONFIGURATION, text.encode())
        self.submit(self.status.write, lessons).result()

    def _tidy_resumed_run(self) -> None:
        self.status.read()
        for behavior in self.folder.behaviors():
            for unfinished in behavior.path.glob(f"*{PARTIAL}"):  # A kill leaves these behind.
                unfinished.unlink()

    def _set_aside_earlier_run(self) -> None:
        """Delete its curves, as ML-Agents does, and move its checkpoints and models aside."""
        (self.folder.logs / run_folder.TIMERS).unlink(missing_ok=True)
        for behavior in self.folder.behaviors():
            path = behavior.path
            for events in path.glob(f"{EVENTS}*"):
                events.unlink()
            for file in [*path.glob(f"*{SUFFIX}"), *path.glob("*.onnx"), behavior.model]:
                if file.exists():
                    moved = path / "replaced" / file.name
                    self.starting_points.follow_move(file, moved)
                    moved.parent.mkdir(exist_ok=True)
                    file.replace(moved)

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self._thread.shutdown()
        try:
            if self._has_begun:
                write_json(self.folder.logs / run_folder.TIMERS, self.timers.tree())
        except UserError:
            if not kind:  # Otherwise it would hide what ended the run.
                raise


class TrainingStatus:
    """Lists the checkpoints and the lessons, for users' scripts. Resuming does not rely on it."""

    def __init__(self, logs: Path) -> None:
        self._path = logs / run_folder.STATUS
        self._entries: dict[str, Any] = {}

    def read(self) -> None:
        with suppress(FileNotFoundError, ValueError):
            self._entries = json.loads(self._path.read_bytes())

    def add_checkpoint(
        self, folder: run_folder.BehaviorFolder, checkpoint: Checkpoint, reward: float | None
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

    def set_best(self, folder: run_folder.BehaviorFolder, checkpoint: Checkpoint) -> None:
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
        metadata = self._entries.setdefault("metadata", {})
        metadata.update(stats_format_version="0.3.0", brainforge_version=version("brainforge"))
        write_json(self._path, self._entries)
