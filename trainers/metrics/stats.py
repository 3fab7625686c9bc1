"""Gathers a behaviour's figures between summaries, and writes them for TensorBoard."""

import logging
import os
import time
from collections import defaultdict, deque
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from brainforge.trainers.checkpoints.run_files import EVENTS
from brainforge.trainers.data.rollout_buffer import Episodes
from brainforge.trainers.metrics.tags import EPISODE_LENGTH, GROUP_RETURN, GROUP_REWARD, REWARD
from brainforge.unity_envs.wire.side_channels import Aggregation

logger = logging.getLogger(__name__)

_HISTOGRAM_BINS = 30
_RECENT_EPISODES = 100


class Stats:
    def __init__(self) -> None:
        self.recent_rewards: deque[float] = deque(maxlen=_RECENT_EPISODES)
        self._totals: dict[str, list[float]] = defaultdict(lambda: [0.0, 0])  # sum and count
        self._samples: dict[str, list[float]] = defaultdict(list)

    def add(self, tag: str, values: Any, how: Aggregation = Aggregation.AVERAGE) -> None:
        """Takes a number, or an array of them."""
        values, total = np.asarray(values), self._totals[tag]
        if how == Aggregation.MOST_RECENT:
            total[:] = float(values), 1
        elif how == Aggregation.SUM:
            total[:] = total[0] + float(values.sum()), 1
        else:
            total[:] = total[0] + float(values.sum()), total[1] + values.size
        if how == Aggregation.HISTOGRAM:
            self._samples[tag] += values.ravel().tolist()

    def add_episodes(self, episodes: Episodes) -> None:
        self.recent_rewards.extend(episodes.rewards.tolist())
        self.add(REWARD, episodes.rewards, Aggregation.HISTOGRAM)
        self.add("Policy/Extrinsic Reward", episodes.rewards + episodes.group_rewards)
        self.add(EPISODE_LENGTH, episodes.lengths - 1)  # as ML-Agents counts
        if (whole := episodes.in_group & episodes.group_is_over).any():
            self.add(GROUP_REWARD, episodes.group_rewards[whole], Aggregation.HISTOGRAM)
            self.add(GROUP_RETURN, episodes.group_returns)

    @property
    def recent_reward(self) -> float | None:
        return float(np.mean(self.recent_rewards)) if self.recent_rewards else None

    def summarize(self) -> tuple[dict[str, float], dict[str, np.ndarray]]:
        """Each tag's figure, and the samples of those with histograms; then starts afresh."""
        figures = {tag: total / count for tag, (total, count) in self._totals.items() if count}
        samples = {tag: np.array(values) for tag, values in self._samples.items() if values}
        self._totals.clear()
        self._samples.clear()
        return figures, samples


class Board:
    """One TensorBoard event file. TensorBoard's own writer can hang on a full disk."""

    def __init__(self, folder: Path, first_step: int, settings_text: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / f"{EVENTS}{time.time():.6f}"
        self._whole_bytes, self._has_warned = 0, False
        self._add(0, file_version="brain.Event:2")
        # Tells TensorBoard to drop what a killed run logged after its last checkpoint.
        self._add(first_step + 1, session_log=SessionLog(status=SessionLog.START))
        self._add(first_step, summary=text_pb("Hyperparameters", settings_text))

    def write(self, step: int, figures: dict[str, float], samples: dict[str, np.ndarray]) -> None:
        values = [Summary.Value(tag=tag, simple_value=figure) for tag, figure in figures.items()]
        values += [
            Summary.Value(tag=f"{tag}_hist", histo=_histogram(finite))
            for tag, sample in samples.items()
            if (finite := sample[np.isfinite(sample)]).size
        ]
        self._add(step, summary=Summary(value=values))

    def _add(self, step: int, **content: Any) -> None:
        event = Event(wall_time=time.time(), step=step, **content)
        try:
            with self._path.open("ab") as file:
                RecordWriter(file).write(event.SerializeToString())
            self._whole_bytes = self._path.stat().st_size
        except OSError as error:
            with suppress(OSError):  # Half a record would hide all that follow it.
                os.truncate(self._path, self._whole_bytes)
            if not self._has_warned:
                self._has_warned = True
                logger.warning(
                    "Cannot write %s: %s. Its curves get a gap.", self._path, error.strerror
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
