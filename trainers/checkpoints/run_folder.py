"""Where a run keeps what, laid out as `mlagents-learn` does it."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

import yaml
from filelock import FileLock, Timeout

from brainforge.config.errors import UserError
from brainforge.config.json_policy.policy_file import PolicyFile, is_policy_path
from brainforge.config.settings import RunSettings
from brainforge.trainers.checkpoints.behavior_folder import BehaviorFolder
from brainforge.trainers.checkpoints.checkpoint import SUFFIX, Checkpoint
from brainforge.trainers.checkpoints.files import PARTIAL, write_atomically
from brainforge.trainers.checkpoints.run_files import CONFIGURATION, EVENTS, LOGS
from brainforge.trainers.checkpoints.status import Status, Timers


def is_model_path(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


class RunFolder:
    """Holds the run's lock. Nothing of an earlier run changes until `begin`."""

    def __init__(self, settings: RunSettings) -> None:
        self._settings, self._options = settings, settings.checkpoint_settings
        results = Path(self._options.results_dir).expanduser()
        self.path = results / self._options.run_id
        self.logs = self.path / LOGS
        self.resumes = self._options.resume
        origin = self._options.initialize_from
        self._origin = results / origin if origin else None
        self._check_folders()

        self.lessons = dict.fromkeys(settings.environment_parameters, 0)
        """The lesson that each parameter is in."""
        self.learning_team: int | None = None
        """The team that was learning when a resumed run was saved."""
        self.fits: dict[str, dict[str, Any] | None] = {}
        """What the preset `tuned` fitted to each behaviour; None if it was saved without it."""
        self._resumed: dict[str, tuple[Checkpoint, Path]] = {}
        if self.resumes:
            self._read_checkpoints()
        else:
            self._check_policies()
        self.status, self.timers = Status(self.logs, self.lessons), Timers(self.logs)
        self.writer = ThreadPoolExecutor(1, "brainforge-writer")
        """Writes checkpoints, models and the status, one after another."""
        self._lock = FileLock(self.logs / "lock")
        self._has_begun = False
        self._set_aside: dict[Path, Path] = {}

    def _check_folders(self) -> None:
        is_used = self.path.is_dir() and any(item != self.logs for item in self.path.iterdir())
        if self.resumes and not is_used:
            raise UserError(
                f"There is no run to resume in {self.path}. Check --run-id and --results-dir, "
                "or start it without --resume."
            )
        if is_used and not (self.resumes or self._options.force):
            if not self._options.inference:
                raise UserError(
                    f"{self.path} already holds a run. Continue it with --resume, replace it with "
                    "--force, or pick another --run-id."
                )
            if not self._origin:
                raise UserError(
                    f"--inference alone does not load the run in {self.path}. Add --resume."
                )
        if self._origin and not self._origin.is_dir():
            raise UserError(
                f"There is no run to initialize from in {self._origin}. "
                "Check --initialize-from and --results-dir."
            )

    def _check_policies(self) -> None:
        """Refuses a malformed one before any player starts. A missing one may be another game's."""
        for section in (self._settings.default_settings, *self._settings.behaviors.values()):
            path = Path((section and section.init_path) or "").expanduser()
            if is_policy_path(path) and path.is_file():
                PolicyFile.read(path)

    def __enter__(self) -> Self:
        try:
            self.logs.mkdir(parents=True, exist_ok=True)
            if not self._options.inference:  # which only reads, and may watch a run in training
                self._lock.acquire(blocking=False)
        except Timeout:
            raise UserError(
                f"Another trainer is using {self.path}. Stop it, or pick another --run-id."
            ) from None
        except OSError as error:
            raise UserError(
                f"Cannot write to {self.path}: {error.strerror}. Choose another --results-dir."
            ) from error
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        try:
            self.writer.shutdown()
            if self._has_begun:
                self.timers.write()
        except UserError:
            if not kind:  # or it would hide what ended the run
                raise
        finally:
            self._lock.release()

    def behavior(self, name: str) -> BehaviorFolder:
        return BehaviorFolder(self.path, name)

    def take_resumed(self, name: str) -> tuple[Checkpoint, Path] | None:
        """The checkpoint that a behaviour resumes from, and its file."""
        return self._resumed.pop(name, None)

    @property
    def awaits_behaviors(self) -> bool:
        """Whether some that the run has saved before have not appeared again."""
        return bool(self._resumed)

    def _behavior_folders(self) -> list[Path]:
        """Not those of runs inside this one."""
        folders = (path for path in self.path.iterdir() if path.is_dir() and path != self.logs)
        return [path for path in folders if not (path / LOGS).exists()]

    def _read_checkpoints(self) -> None:
        """Before any player is answered, because its first lessons are in them."""
        folders = self._behavior_folders()
        newest = (self.behavior(unquote(path.name)).load_newest() for path in folders)
        for checkpoint, source in sorted(filter(None, newest), key=lambda x: x[1].stat().st_mtime):
            self._resumed[checkpoint.brain.name] = checkpoint, source
            self.fits[checkpoint.brain.name] = checkpoint.state.get("fitted")
            self.learning_team = checkpoint.state.get("learning_team")
            for name, lesson in checkpoint.state.get("lessons", {}).items():
                if parameter := self._settings.environment_parameters.get(name):
                    lesson = min(lesson, len(parameter.curriculum) - 1)
                    self.lessons[name] = max(self.lessons[name], lesson)

    def starting_point(self, name: str, init_path: str | None) -> Path | None:
        """The file that `init_path` or --initialize-from gives a behaviour to start from."""
        origin = BehaviorFolder(self._origin, name) if self._origin else None
        if init_path:
            path = Path(init_path).expanduser()
            if origin and path.name == init_path:
                path = origin.path / path
            # A model of ours stands for the checkpoint beside it, which holds more.
            files = [path.with_suffix(SUFFIX), path] if is_model_path(path) else [path]
            files = [self._set_aside.get(file.resolve(), file) for file in files]
            return next(filter(Path.exists, files), files[-1])
        if not origin:
            return None
        # With --force, a run may start from itself, and a late behaviour's file has moved by now.
        if moved := self._set_aside.get(origin.latest.resolve()):
            return moved
        if found := origin.load_newest():
            return found[1]
        raise UserError(
            f"There is no checkpoint of {name!r} in {origin.path}. Check "
            "--initialize-from, or give init_path to only the behaviours that have one."
        )

    def starting_policy(self, name: str, init_path: str | None) -> PolicyFile | None:
        """The JSON policy that decides a behaviour's actor: a file, or a checkpoint's copy."""
        if name in self._resumed:
            return self._resumed[name][0].policy
        if not (path := self.starting_point(name, init_path)) or is_model_path(path):
            return None
        return PolicyFile.read(path) if is_policy_path(path) else Checkpoint.load(path).policy

    def begin(self) -> None:
        """Takes the folder over, once the first behaviours are known to work.

        Each later behaviour calls this too, since its settings may only now have been fitted.
        """
        if self._options.inference:
            return
        if not self._has_begun:
            self._has_begun = True
            if self.resumes:
                self.status.read()
                for folder in self._behavior_folders():
                    for unfinished in folder.glob(f"*{PARTIAL}"):  # left by a kill
                        unfinished.unlink()
            else:
                self._set_aside_earlier_run()
        resolved = self._settings.resolved()
        # So that the file can be given to a new run without overwriting or resuming this one.
        resolved["checkpoint_settings"] |= {"force": False, "resume": False}
        text = yaml.safe_dump(resolved, sort_keys=False, allow_unicode=True)
        write_atomically(self.path / CONFIGURATION, text.encode())
        self.writer.submit(self.status.write).result()

    def _set_aside_earlier_run(self) -> None:
        """Its curves go, as in ML-Agents. Its checkpoints and models stay, but out of reach."""
        self.timers.discard()
        for folder in self._behavior_folders():
            for events in folder.glob(f"{EVENTS}*"):
                events.unlink()
            model = self.behavior(unquote(folder.name)).model
            files = [*folder.glob(f"*{SUFFIX}"), *folder.glob("*.onnx"), model]
            for file in filter(Path.exists, files):
                moved = self._set_aside[file.resolve()] = folder / "replaced" / file.name
                moved.parent.mkdir(exist_ok=True)
                file.replace(moved)
