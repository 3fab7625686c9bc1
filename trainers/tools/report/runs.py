"""Finds the runs that a command line means, ours or `mlagents-learn`'s, and reads their logs."""

import json
import logging
import os
import re
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
from google.protobuf.message import DecodeError

from brainforge.config.errors import UserError
from brainforge.config.section import section_of
from brainforge.config.yaml_file import read_yaml
from brainforge.trainers.checkpoints.checkpoint import saved_step
from brainforge.trainers.checkpoints.run_folder import (
    CONFIGURATION,
    LATEST,
    LOGS,
    TIMERS,
    read_status,
)
from brainforge.trainers.checkpoints.saved_runs import locate
from brainforge.trainers.checkpoints.saved_settings import flatten
from brainforge.trainers.metrics.tensorboard import EVENTS, Event, SessionLog
from brainforge.trainers.metrics.timers import time_split

logger = logging.getLogger(__name__)

# A TFRecord is its length and a checksum, then its data and a checksum.
_HEADER, _CHECKSUM_SIZE = struct.Struct("<Q4x"), 4
_EVENT_FILES = f"{EVENTS}*"
_NAMING_KEYS = ("checkpoint_settings.run_id", "checkpoint_settings.results_dir")
_UNREADABLE = (ValueError, TypeError, KeyError, AttributeError, UserError)


class Curve(NamedTuple):
    steps: np.ndarray
    seconds: np.ndarray  # of training, without the pause before each resume
    values: np.ndarray

    def take(self, points: np.ndarray) -> "Curve":
        return Curve(*(column[points] for column in self))

    def thinned(self, most: int, average: bool = True) -> "Curve":
        """Return the last point of each of `most` bins, with the bin's mean if `average`."""
        if len(self.steps) <= most:
            return self
        edges = np.linspace(0, len(self.steps), most + 1).astype(int)
        means = np.add.reduceat(self.values, edges[:-1]) / np.diff(edges)
        ends = self.take(edges[1:] - 1)
        return ends._replace(values=means) if average else ends


class _EventFile(NamedTuple):
    began: float
    first_step: float
    curves: dict[str, Curve]


def read_curves(files: Iterable[Path]) -> dict[str, Curve]:
    """Return the curves by tag. A resumed run replaces what was logged after its checkpoint."""
    joined: dict[str, Curve] = {}
    for file in sorted(map(_read_file, files), key=lambda file: file.began):
        kept = {tag: c.take(c.steps < file.first_step) for tag, c in joined.items()}
        joined = {tag: curve for tag, curve in kept.items() if len(curve.steps)}
        before = max((curve.seconds[-1] for curve in joined.values()), default=0.0)
        for tag, curve in file.curves.items():
            curve = curve._replace(seconds=curve.seconds + before)
            joined[tag] = Curve(*np.hstack([joined[tag], curve])) if tag in joined else curve
    return joined


def _read_file(path: Path) -> _EventFile:
    began, first_step = 0.0, np.inf
    points: dict[str, list[float]] = defaultdict(list)
    for event in _events(path):
        step, began = event.step, began or event.wall_time
        seconds = event.wall_time - began
        if event.HasField("session_log") and event.session_log.status == SessionLog.START:
            first_step = step
        for value in event.summary.value:
            if (number := value.simple_value) or value.HasField("simple_value"):
                points[value.tag] += step, seconds, number
    curves = {tag: Curve(*np.array(flat).reshape(-1, 3).T) for tag, flat in points.items()}
    return _EventFile(began, min([first_step, *(c.steps[0] for c in curves.values())]), curves)


def _events(path: Path) -> Iterator[Event]:
    """Yield a file's events. TensorBoard's reader loads TensorFlow or checks bytes in Python."""
    data, start = path.read_bytes(), _HEADER.size
    while start <= len(data):
        end = start + _HEADER.unpack_from(data, start - _HEADER.size)[0]
        if end > len(data):  # The run is writing it now, or was killed.
            return
        try:
            yield Event.FromString(data[start:end])
        except DecodeError:
            logger.warning("%s is damaged from byte %d on, and is read up to there.", path, start)
            return
        start = end + _CHECKSUM_SIZE + _HEADER.size


class RunLogs(NamedTuple):
    name: str
    behaviors: dict[str, dict[str, Curve]]
    settings: dict[str, str]  # by dotted key
    time: dict[str, float]  # empty until the run has ended
    saved_steps: dict[str, int]  # by behaviour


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
    files = [file for file in target.rglob(_EVENT_FILES) if not _is_replaced(file, target)]
    if not (found := {file.parent.resolve().parent for file in files}):
        raise UserError(
            f"There are no curves ({_EVENT_FILES}) in {target}. Give the folder of a run that has "
            "trained, such as results/ppo."
        )
    return sorted(found)


def _is_replaced(file: Path, target: Path) -> bool:
    """Tell whether --force has set the file aside, somewhere below the folder that was named."""
    folders = file.relative_to(target).parts[:-2]
    return any(re.fullmatch("replaced-[0-9]+", name) for name in folders)


def _read_run(name: str, folder: Path) -> RunLogs:
    paths = sorted({file.parent for file in folder.glob(f"*/{_EVENT_FILES}")})
    behaviors = {unquote(path.name): read_curves(path.glob(_EVENT_FILES)) for path in paths}
    settings = _read_optional(folder / CONFIGURATION, _settings)
    time = _read_optional(folder / LOGS / TIMERS, _time)
    status = read_status(folder)
    steps = {unquote(path.name): _saved_step(path, status) for path in paths}
    return RunLogs(name=name, behaviors=behaviors, settings=settings, time=time, saved_steps=steps)


def _saved_step(behavior: Path, status: Mapping[str, Any]) -> int:
    listed = section_of(section_of(status, unquote(behavior.name)), "final_checkpoint")
    return saved_step(behavior / LATEST) or int(listed.get("steps", 0))


def _read_optional(path: Path, parse: Callable[[Path], dict[str, Any]]) -> dict[str, Any]:
    try:
        return parse(path) if path.is_file() else {}
    except _UNREADABLE:
        logger.warning("%s is damaged, so the report does without it.", path)
        return {}


def _settings(path: Path) -> dict[str, str]:
    return dict(flatten(read_yaml(path)))


def _time(path: Path) -> dict[str, float]:
    split = time_split(json.loads(path.read_bytes()))
    return split if split["game"] > 0 else {}
