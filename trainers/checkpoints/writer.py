"""Takes a run's folder over, and writes the files that belong to the whole run."""

import logging
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any

import yaml

from brainforge.config.errors import UserError
from brainforge.config.settings import RunSettings
from brainforge.trainers.checkpoints import files
from brainforge.trainers.checkpoints.checkpoint import saved_step
from brainforge.trainers.checkpoints.run_folder import (
    CONFIGURATION,
    LOGS,
    TIMERS,
    RunFolder,
    free_place_aside,
)
from brainforge.trainers.checkpoints.saved_settings import log_changes
from brainforge.trainers.checkpoints.starting_points import StartingPoints
from brainforge.trainers.checkpoints.status import TrainingStatus
from brainforge.trainers.metrics.timers import Timers

logger = logging.getLogger(__name__)


class RunWriter(AbstractContextManager["RunWriter"]):
    """Owns the thread that writes checkpoints. Nothing of an earlier run changes until `begin`."""

    def __init__(
        self, folder: RunFolder, starting_points: StartingPoints, scene: str | None = None
    ) -> None:
        self.folder, self.starting_points, self.scene = folder, starting_points, scene
        self.status, self.timers = TrainingStatus(folder.path), Timers()
        self._thread = ThreadPoolExecutor(1, "brainforge-writer")
        self._has_begun = False

    def submit(self, write: Callable[..., Any], *arguments: Any) -> Future:
        """Run a write in the background, after all that were submitted before it."""
        return self._thread.submit(write, *arguments)

    def begin(self, settings: RunSettings, lessons: Mapping[str, int]) -> None:
        """Take the folder over, once the first behaviours are known to work.

        Call it for each later behaviour too, since its settings may only now have been fitted.
        """
        options, configuration = settings.checkpoint_settings, self.folder.path / CONFIGURATION
        if options.inference:
            return
        resolved = settings.resolved()
        if not self._has_begun and options.resume:
            self._tidy_resumed_run()
            with suppress(FileNotFoundError):
                log_changes(yaml.safe_load(configuration.read_bytes()) or {}, resolved)
        elif not self._has_begun and self.folder.is_used:
            place = self._set_aside(self.folder.earlier_files())
            logger.info("The run that was in %s is now in %s.", self.folder.path, place)
        self._has_begun = True
        # The file can then be given to a new run without overwriting or resuming this one.
        resolved["checkpoint_settings"] |= {"force": False, "resume": False}
        text = yaml.safe_dump(resolved, sort_keys=False, allow_unicode=True)
        self.submit(files.write_atomically, configuration, text.encode(), True).result()
        notes = {"scene": self.scene, "preset": settings.preset}
        self.submit(lambda: self.status.write(lessons, **notes)).result()

    def _tidy_resumed_run(self) -> None:
        files.catch_up(self.folder.path)
        self.status.read()
        for behavior in self.folder.behaviors():
            for unfinished in behavior.path.glob(f"*{files.PARTIAL}"):  # A kill leaves these.
                files.remove(unfinished)
        for name, step in self.starting_points.gone_back.items():
            behavior = self.folder.behavior(name)
            later = [behavior.numbered(n) for n in behavior.saved_steps() if n > step]
            later += [behavior.best] if saved_step(behavior.best) > step else []
            later += [file.with_suffix(".onnx") for file in later]
            place = self._set_aside([behavior.latest, behavior.model, *later])
            logger.info("%s: its checkpoints after step %d are now in %s.", name, step, place)

    def _set_aside(self, old_files: Iterable[Path]) -> Path:
        """Move files into a new folder that is laid out as a run, and return that folder."""
        place = free_place_aside(self.folder.path)
        (place / LOGS).mkdir(parents=True)  # This marks it as a run, and not a behaviour's folder.
        for file in filter(Path.exists, old_files):
            moved = place / file.relative_to(self.folder.path)
            self.starting_points.follow_move(file, moved)
            files.move(file, moved)
        return place

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self._thread.shutdown()
        if not self._has_begun:
            return
        with suppress(UserError) if kind else nullcontext():  # It must not hide what ended the run.
            files.write_json(self.folder.logs / TIMERS, self.timers.tree())
        for waiting in files.catch_up(self.folder.path):
            logger.warning("Another program has kept a file open, so the newer one is %s.", waiting)
