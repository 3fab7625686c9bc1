"""Finds the runs that a command line means, and reads what their folders hold."""

import json
import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import yaml

from brainforge.config.errors import UserError
from brainforge.trainers.checkpoints.run_files import CONFIGURATION, LOGS, TIMERS
from brainforge.trainers.checkpoints.saved_runs import locate
from brainforge.trainers.metrics.tensorboard import EVENTS
from brainforge.trainers.metrics.time_split import time_split
from brainforge.trainers.tools.report.curves import Curve, read_curves

logger = logging.getLogger(__name__)

_EVENT_FILES = f"{EVENTS}*"
_NAMING_KEYS = ("checkpoint_settings.run_id", "checkpoint_settings.results_dir")
_UNREADABLE = (ValueError, TypeError, KeyError, AttributeError, yaml.YAMLError)


class RunLogs(NamedTuple):
    """Holds what a run has logged: each behaviour's curves, its settings and its timers."""

    name: str
    behaviors: dict[str, dict[str, Curve]]
    settings: dict[str, str]  # by dotted key
    time: dict[str, float]  # empty until the run has ended


def read_runs(targets: Sequence[Path]) -> list[RunLogs]:
    """Read the runs in `targets`: runs' folders, run ids in ./results, or folders of runs."""
    folders = list(dict.fromkeys(run for target in targets for run in _run_folders(target)))
    names = [folder.name for folder in folders]
    if len(set(names)) < len(names):
        shared = Path(os.path.commonpath([folder.parent for folder in folders]))
        names = [folder.relative_to(shared).as_posix() for folder in folders]
    return [_read_run(name, folder) for name, folder in zip(names, folders, strict=True)]


def differences(runs: Sequence[RunLogs]) -> dict[str, dict[str, str | None]]:
    """Return each run's value, or None, for each setting in which the runs differ."""
    known = [run for run in runs if run.settings]
    keys = dict.fromkeys(key for run in known for key in run.settings if key not in _NAMING_KEYS)
    table = {key: {run.name: run.settings.get(key) for run in known} for key in keys}
    return {key: row for key, row in table.items() if len(set(row.values())) > 1}


def _run_folders(target: Path) -> list[Path]:
    target = locate(target)
    if not target.is_dir():
        raise UserError(f"There is no folder {target}. Give a run's folder, such as results/ppo.")
    if not (found := {file.parent.resolve().parent for file in target.rglob(_EVENT_FILES)}):
        raise UserError(
            f"There are no curves ({_EVENT_FILES}) in {target}. Give the folder of a run that has "
            "trained, such as results/ppo."
        )
    return sorted(found)


def _read_run(name: str, folder: Path) -> RunLogs:
    behaviors = {
        unquote(path.name): read_curves(path.glob(_EVENT_FILES))
        for path in sorted({file.parent for file in folder.glob(f"*/{_EVENT_FILES}")})
    }
    settings = _read_optional(folder / CONFIGURATION, _settings)
    time = _read_optional(folder / LOGS / TIMERS, _time)
    return RunLogs(name=name, behaviors=behaviors, settings=settings, time=time)


def _read_optional(path: Path, parse: Callable[[bytes], dict[str, Any]]) -> dict[str, Any]:
    try:
        return parse(path.read_bytes()) if path.is_file() else {}
    except _UNREADABLE:
        logger.warning("%s is damaged, so the report does without it.", path)
        return {}


def _settings(content: bytes) -> dict[str, str]:
    return dict(_flatten(yaml.load(content, yaml.CSafeLoader)))


def _flatten(section: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in section.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        elif isinstance(value, str):
            yield f"{prefix}{key}", value
        elif value is not None:
            yield f"{prefix}{key}", json.dumps(value, ensure_ascii=False)


def _time(content: bytes) -> dict[str, float]:
    split = time_split(json.loads(content))
    return split if split["game"] > 0 else {}
