"""Manages the folder that holds a sweep's study and its trials."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock

from brainforge.config.errors import UserError
from brainforge.config.settings import CheckpointSettings
from brainforge.trainers.checkpoints.run_files import LOGS

_DEFAULT_ID = "sweep"


class SweepFolder:
    """Names the files of a sweep, and locks its folder while the sweep runs."""

    def __init__(self, options: CheckpointSettings) -> None:
        self._options = options
        self._id = options.run_id if "run_id" in options.model_fields_set else _DEFAULT_ID
        self.path = Path(options.results_dir).expanduser() / self._id
        self.best, self.ranking = self.path / "best.yaml", self.path / "ranking.json"
        self._journal, self._lock = self.path / "study.log", self.path / "lock"

    def trial(self, number: int) -> Path:
        return self.path / f"trial-{number}"

    def log(self, number: int) -> Path:
        return self.trial(number) / LOGS / "train.log"

    def flags(self, number: int) -> dict[str, str]:
        """Return the checkpoint_settings that put a trial in its folder."""
        run_id = f"{self._id}/{self.trial(number).name}"
        return {"results_dir": self._options.results_dir, "run_id": run_id}

    @contextmanager
    def open(self) -> Iterator[JournalStorage]:
        self._check()
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self._lock).acquire(blocking=False)
        except Timeout:
            raise UserError(
                f"Another sweep is using {self.path}. Stop it, or pick another --run-id."
            ) from None
        with lock:
            if self._journal.exists() and not self._options.resume:
                self._set_aside()
            journal = str(self._journal)  # Optuna's default lock is a link, which Windows lacks.
            yield JournalStorage(JournalFileBackend(journal, JournalFileOpenLock(journal)))

    def _check(self) -> None:
        if self._journal.exists():
            if not (self._options.resume or self._options.force):
                raise UserError(
                    f"{self.path} already holds a sweep. Continue it with --resume, replace it "
                    "with --force, or pick another --run-id."
                )
        elif self._options.resume:
            raise UserError(
                f"There is no sweep to resume in {self.path}. Check --run-id and --results-dir, "
                "or start it without --resume."
            )
        elif any(item != self._lock for item in self.path.glob("*")):
            raise UserError(f"{self.path} holds something else. Pick another --run-id.")

    def _set_aside(self) -> None:
        folders = (self.path / f"replaced-{number}" for number in itertools.count(1))
        aside = next(folder for folder in folders if not folder.exists())
        aside.mkdir()
        for item in [*self.path.glob("trial-*"), self.best, self.ranking, self._journal]:
            if item.exists():
                item.replace(aside / item.name)
