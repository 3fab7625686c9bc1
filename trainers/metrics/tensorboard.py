"""Writes TensorBoard's event files. No other module imports TensorBoard.

Its public writer can hang on a full disk, so this uses the parts below it, and `setup.py` pins
TensorBoard's minor version. What only the writer needs is imported late, so that `report` starts
sooner.
"""

import logging
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary

__all__ = ["EVENTS", "Event", "EventWriter", "SessionLog", "Summary"]

logger = logging.getLogger(__name__)

EVENTS = "events.out.tfevents."
"""How the name of an event file begins."""
_HISTOGRAM_BINS = 30


class EventWriter:
    """Appends to one event file. What cannot be written now goes out with the next write."""

    def __init__(self, folder: Path, first_step: int, settings_text: str) -> None:
        from tensorboard.plugins.text.summary_v2 import text_pb

        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / f"{EVENTS}{time.time():.6f}"
        self._whole_bytes, self._has_warned = 0, False
        self._unwritten: list[bytes] = []
        self._add(0, file_version="brain.Event:2")
        # This tells TensorBoard to drop what a killed run logged after its last checkpoint.
        self._add(first_step + 1, session_log=SessionLog(status=SessionLog.START))
        self._add(first_step, summary=text_pb("Hyperparameters", settings_text))

    def write(self, step: int, figures: dict[str, float], samples: dict[str, np.ndarray]) -> None:
        values = [Summary.Value(tag=tag, simple_value=figure) for tag, figure in figures.items()]
        for tag, sample in samples.items():
            if (finite := sample[np.isfinite(sample)]).size:
                values.append(Summary.Value(tag=f"{tag}_hist", histo=_histogram(finite)))
        self._add(step, summary=Summary(value=values))

    def _add(self, step: int, **content: Any) -> None:
        from tensorboard.summary.writer.record_writer import RecordWriter

        event = Event(wall_time=time.time(), step=step, **content)
        self._unwritten.append(event.SerializeToString())
        try:
            with self._path.open("ab") as file:
                for record in self._unwritten:
                    RecordWriter(file).write(record)
            self._unwritten.clear()
            self._whole_bytes = self._path.stat().st_size
        except OSError as error:
            with suppress(OSError):  # Half a record would hide all that follow it.
                os.truncate(self._path, self._whole_bytes)
            if not self._has_warned:
                self._has_warned = True
                logger.warning(
                    "Cannot write %s: %s. Its curves will catch up if they can.",
                    self._path,
                    error.strerror,
                )


def _histogram(sample: np.ndarray) -> HistogramProto:
    edges = np.linspace(sample.min(), sample.max(), _HISTOGRAM_BINS + 1)
    return HistogramProto(
        min=sample.min(),
        max=sample.max(),
        num=len(sample),
        sum=sample.sum(),
        sum_squares=sample @ sample,
        bucket_limit=edges[1:],
        bucket=np.histogram(sample, edges)[0],
    )
