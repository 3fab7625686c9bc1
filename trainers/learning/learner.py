"""Hands each full block to the algorithm: between two turns, or in a thread while play goes on."""

import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from brainforge.config.settings import BehaviorSettings
from brainforge.trainers.acting.collector import PolicySlot
from brainforge.trainers.algorithms.base import Algorithm, Figures, Moment
from brainforge.trainers.algorithms.lag import LagCorrection
from brainforge.trainers.checkpoints.status import Timers
from brainforge.trainers.data.experience import Experience
from brainforge.trainers.imitation.cloning import Cloning
from brainforge.trainers.metrics.tags import TOO_OLD

SHORTEST_PIECE = 32
"""Steps of an episode that an on-policy block holds before it may cut it."""
THREAD_LAG, CLUSTER_LAG = 1, 2
"""The most updates by which the weights that played a step may be behind when it is learned."""


class _Outcome(NamedTuple):
    figures: Figures
    seconds: float


class Learner:
    """
    if updater.is_due():
        updater.finish()
        updater.start(recorder.take_block(), moment)

    With a `most_lag` above 0 the seat's policy has its own weights, and gets each update's at its
    end. Until `finish` returns, the algorithm's variables belong to the thread.
    """

    def __init__(
        self,
        algorithm: Algorithm,
        cloning: Cloning | None,
        seat: PolicySlot,
        settings: BehaviorSettings,
        timers: Timers,
        most_lag: int,
    ) -> None:
        self._algorithm, self._cloning, self._seat = algorithm, cloning, seat
        self._timers, self._most_lag = timers, most_lag
        self._is_on_policy = algorithm.replay is None
        sequence = seat.policy.model.sequence_length
        self._shortest_piece = min(settings.time_horizon, max(SHORTEST_PIECE, sequence))
        self._correct = LagCorrection(algorithm.actor, most_lag)
        self._thread = ThreadPoolExecutor(1, "update")
        self._running: Future[_Outcome] | None = None
        self._recent_weights: deque[dict[str, np.ndarray]] = deque(maxlen=most_lag + 1)

    def is_due(self) -> bool:
        """Ask at every turn: it also ends an update that is done, or that play must wait for."""
        recorder, wanted = self._seat.recorder, self._algorithm.block_steps
        pending = recorder.pending_steps
        # A block's last decisions go on into the next, so they must have the newest weights.
        if self._running and (self._running.done() or pending + 2 * recorder.agents > wanted):
            self.finish()
        if pending <= wanted or not self._is_on_policy:
            return pending > wanted
        # A crowd fills a buffer in a few turns, and cutting its episodes that often would leave
        # no room for returns or for memory. Replay joins the pieces again, so it need not wait.
        return 2 * recorder.steps_in_short_pieces(self._shortest_piece) <= pending

    def weights_that_played(self, block: Experience) -> dict[str, np.ndarray]:
        """Most of it, by path; none without lag. Ask between `finish` and each `start`."""
        if not self._most_lag:
            return {}
        recent = self._recent_weights
        recent.appendleft({v.path: v.numpy() for v in self._algorithm.variables})
        lag = np.median(self._seat.policy.version - block.versions[block.steps])
        return recent[min(int(lag), len(recent) - 1)]

    def start(self, block: Experience, moment: Moment) -> None:
        assert not self._running
        if self._most_lag:
            self._running = self._thread.submit(self._update_with_lag, block, moment)
            if self._is_on_policy and self._seat.recorder.agents > self._algorithm.block_steps:
                self.finish()  # The next turn's decisions can be a block of their own.
        else:
            self._note(self._update(block, moment))

    def finish(self) -> None:
        """Waits for the update that is under way, if any."""
        if running := self._running:
            running.exception()  # A Ctrl-C in this wait must leave the update to be waited for.
            self._running = None
            self._note(running.result())
            self._seat.policy.catch_up()

    def _update(self, block: Experience, moment: Moment) -> _Outcome:
        began = time.perf_counter()
        figures = self._algorithm.update(block, moment)
        if self._cloning:
            figures |= self._cloning.update(moment.step, len(block.steps))
        return _Outcome(figures, time.perf_counter() - began)

    def _update_with_lag(self, block: Experience, moment: Moment) -> _Outcome:
        lags = self._seat.policy.version - block.versions
        figures: Figures = {"Policy/Lag": lags[block.steps].mean()}
        if self._is_on_policy:
            block = self._correct(block, lags)
            figures["Policy/Importance"] = block.importance[block.steps].mean()
            figures[TOO_OLD] = np.mean(lags[block.steps] > self._most_lag)
        outcome = self._update(block, moment)
        return outcome._replace(figures=outcome.figures | figures)

    def _note(self, outcome: _Outcome) -> None:
        assert self._seat.stats
        self._timers.add("update", outcome.seconds)
        for tag, figure in outcome.figures.items():
            self._seat.stats.add(tag, figure)
