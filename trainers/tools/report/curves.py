"""Reads the curves in a behaviour's TensorBoard files, ours and those of `mlagents-learn`."""

import logging
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from brainforge.trainers.metrics.tensorboard import Event, SessionLog

logger = logging.getLogger(__name__)

# A TFRecord is its length and a checksum, then its data and a checksum.
_HEADER, _CHECKSUM_SIZE = struct.Struct("<Q4x"), 4


class Curve(NamedTuple):
    """Holds the points of one TensorBoard tag."""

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
