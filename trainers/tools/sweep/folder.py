"""Manages the folder that holds a sweep's study, its trials and their ranking."""

import json
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock

from brainforge.config.errors import UserError
from brainforge.config.sections.run import CheckpointSettings
from brainforge.config.text import aligned
from brainforge.trainers.checkpoints.files import catch_up, retrying, write_atomically
from brainforge.trainers.checkpoints.run_folder import (
    LOGS,
    check_use,
    claim_folder,
    free_place_aside,
)
from brainforge.trainers.tools.sweep.study import Study

logger = logging.getLogger(__name__)

_DEFAULT_ID = "sweep"


class SweepFolder:
    def __init__(self, options: CheckpointSettings) -> None:
        self._options = options
        self._id = options.run_id if "run_id" in options.model_fields_set else _DEFAULT_ID
        self.path = Path(options.results_dir).expanduser() / self._id
        self.best, self.ranking = self.path / "best.yaml", self.path / "ranking.json"
        self._journal = self.path / "study.log"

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
        check_use(self.path, "sweep", self._journal.exists(), self._options)
        if not self._journal.exists() and any(item.name != "lock" for item in self.path.glob("*")):
            raise UserError(f"{self.path} holds something else. Pick another --run-id.")
        with claim_folder(self.path, self.path, "sweep"):
            if self._journal.exists() and not self._options.resume:
                self._set_aside()
            journal = str(self._journal)  # Optuna's default lock is a link, which Windows lacks.
            yield JournalStorage(JournalFileBackend(journal, JournalFileOpenLock(journal)))
            for waiting in catch_up(self.path):
                logger.warning("Another program has a file open, so the newer one is %s.", waiting)

    def _set_aside(self) -> None:
        """Move the earlier sweep into a folder of its own: all of it, or nothing."""
        aside = free_place_aside(self.path)
        aside.mkdir()
        items = [*self.path.glob("trial-*"), self.best, self.ranking, self._journal]
        with ExitStack() as undo:
            undo.callback(aside.rmdir)
            for item in filter(Path.exists, items):
                try:
                    moved = retrying(partial(item.replace, aside / item.name))
                except PermissionError as error:
                    raise UserError(
                        f"--force cannot move {item} aside: {error.strerror}. Close the program "
                        "that has it open, such as TensorBoard, or pick another --run-id."
                    ) from error
                undo.callback(moved.replace, item)
            undo.pop_all()


def write_ranking(study: Study, folder: SweepFolder) -> dict[str, Any]:
    """Write best.yaml, if a trial is complete, and ranking.json. Return what the latter holds."""
    results = study.ranking()
    if best := next((result for result in results if result.state == "complete"), None):
        # Going through JSON drops the keys' line numbers, and YAML's anchors for shared parts.
        config = json.loads(json.dumps(study.config(best.parameters)))
        heading = f"# Trial {best.number}, which scored {best.score:.6g}.\n"
        text = heading + yaml.safe_dump(config, sort_keys=False)
        write_atomically(folder.best, text.encode(), can_wait=True)
    trials = [result._asdict() | {"run": str(folder.trial(result.number))} for result in results]
    ranking = {"best": str(folder.best) if best else None, "trials": trials}
    write_atomically(folder.ranking, json.dumps(ranking, indent=2).encode(), can_wait=True)
    return ranking


def as_table(ranking: dict[str, Any]) -> str:
    trials, best = ranking["trials"], ranking["best"]
    paths = list(dict.fromkeys(path for trial in trials for path in trial["parameters"]))
    keys = [path.rpartition(".")[2] for path in paths]
    rows = [["Trial", "State", "Score", *(keys if len(set(keys)) == len(keys) else paths)]]
    for trial in trials:
        values = map(trial["parameters"].get, paths)
        rows.append([_cell(v) for v in (trial["number"], trial["state"], trial["score"], *values)])
    footer = f"The best settings are in {best}" if best else "None is complete."
    return "\n".join([*aligned(rows), "", footer])


def _cell(value: object) -> str:
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
