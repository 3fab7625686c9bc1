"""The paths of a run, laid out as `mlagents-learn` does it, and the run's lock."""

from pathlib import Path
from typing import Self
from urllib.parse import unquote

from filelock import FileLock, Timeout

from brainforge.config.errors import UserError
from brainforge.config.settings import CheckpointSettings
from brainforge.trainers.checkpoints.behavior_folder import BehaviorFolder
from brainforge.trainers.checkpoints.run_files import LOGS


def is_model_path(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


class RunFolder:
    """Refuses a folder that does not suit the flags, and locks it inside `with`."""

    def __init__(self, options: CheckpointSettings) -> None:
        self._options = options
        self.path = Path(options.results_dir).expanduser() / options.run_id
        self.logs = self.path / LOGS
        self._lock = FileLock(self.logs / "lock")
        self._check_use()

    def behavior(self, name: str) -> BehaviorFolder:
        return BehaviorFolder(self.path, name)

    def behaviors(self) -> list[BehaviorFolder]:
        """Return the behaviours' folders that exist, without those of runs inside this one."""
        paths = (path for path in self.path.iterdir() if path.is_dir() and path != self.logs)
        return [self.behavior(unquote(path.name)) for path in paths if not (path / LOGS).exists()]

    def _check_use(self) -> None:
        is_used = self.path.is_dir() and any(item != self.logs for item in self.path.iterdir())
        if self._options.resume and not is_used:
            raise UserError(
                f"There is no run to resume in {self.path}. Check --run-id and --results-dir, "
                "or start it without --resume."
            )
        if is_used and not (self._options.resume or self._options.force):
            if not self._options.inference:
                raise UserError(
                    f"{self.path} already holds a run. Continue it with --resume, replace it with "
                    "--force, or pick another --run-id."
                )
            if not self._options.initialize_from:
                raise UserError(
                    f"--inference alone does not load the run in {self.path}. Add --resume."
                )

    def __enter__(self) -> Self:
        try:
            self.logs.mkdir(parents=True, exist_ok=True)
            if not self._options.inference:  # It only reads, so it may watch a run in training.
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

    def __exit__(self, *exception: object) -> None:
        self._lock.release()
