"""Takes a run's folder over, and writes the files that belong to the whole run."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

import yaml

from brainforge.config.errors import UserError
from brainforge.config.settings import RunSettings
from brainforge.trainers.checkpoints.checkpoint import SUFFIX
from brainforge.trainers.checkpoints.files import PARTIAL, write_atomically, write_json
from brainforge.trainers.checkpoints.run_files import CONFIGURATION, TIMERS
from brainforge.trainers.checkpoints.run_folder import RunFolder
from brainforge.trainers.checkpoints.starting_points import StartingPoints
from brainforge.trainers.checkpoints.status import TrainingStatus
from brainforge.trainers.metrics.tensorboard import EVENTS
from brainforge.trainers.metrics.timers import Timers


class RunWriter:
    """Owns the thread that writes checkpoints. Nothing of an earlier run changes until `begin`."""

    def __init__(self, folder: RunFolder, starting_points: StartingPoints) -> None:
        self.folder, self._starting_points = folder, starting_points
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
        write_atomically(self.folder.path / CONFIGURATION, text.encode())
        self.submit(self.status.write, lessons).result()

    def _tidy_resumed_run(self) -> None:
        self.status.read()
        for behavior in self.folder.behaviors():
            for unfinished in behavior.path.glob(f"*{PARTIAL}"):  # A kill leaves these behind.
                unfinished.unlink()

    def _set_aside_earlier_run(self) -> None:
        """Delete its curves, as ML-Agents does, and move its checkpoints and models aside."""
        (self.folder.logs / TIMERS).unlink(missing_ok=True)
        for behavior in self.folder.behaviors():
            path = behavior.path
            for events in path.glob(f"{EVENTS}*"):
                events.unlink()
            for file in [*path.glob(f"*{SUFFIX}"), *path.glob("*.onnx"), behavior.model]:
                if file.exists():
                    moved = path / "replaced" / file.name
                    self._starting_points.follow_move(file, moved)
                    moved.parent.mkdir(exist_ok=True)
                    file.replace(moved)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self._thread.shutdown()
        try:
            if self._has_begun:
                write_json(self.folder.logs / TIMERS, self.timers.tree())
        except UserError:
            if not kind:  # Otherwise it would hide what ended the run.
                raise
