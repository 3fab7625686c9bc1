"""Hands each full rollout buffer to the algorithm: between two turns, or in a thread."""

import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from brainforge.trainers.acting.network_policy import NetworkPolicy
from brainforge.trainers.algorithms.base import Moment
from brainforge.trainers.algorithms.lag import LagCorrection
from brainforge.trainers.data.buffer_budget import longest_block, shortest_piece
from brainforge.trainers.data.experience import Experience
from brainforge.trainers.data.rollout_buffer import RolloutBuffer
from brainforge.trainers.learning.networks import BehaviorNetworks
from brainforge.trainers.learning.update_guard import UpdateGuard
from brainforge.trainers.metrics.stats import Stats
from brainforge.trainers.metrics.tags import TOO_OLD
from brainforge.trainers.metrics.timers import Timers
from brainforge.trainers.optimization.losses import Figures
from brainforge.trainers.optimization.optimizer import variables_of
from brainforge.trainers.runtime.devices import on_cpu
from brainforge.unity_envs.wire.side_channels import Aggregation

THREAD_LAG, CLUSTER_LAG = 1, 2
"""The most updates by which the weights that played a step may be behind when it is learned."""


class Learner:
    """Runs the updates of one behaviour.

    learner.poll()
    if learner.is_due:
        learner.start(learner.take_block(), moment)

    With a `max_lag` above 0, updates run in a thread and the policy has weights of its own, which
    it replaces after each update. Until `finish` returns, the variables belong to that thread.
    """

    def __init__(
        self,
        networks: BehaviorNetworks,
        policy: NetworkPolicy,
        buffer: RolloutBuffer,
        stats: Stats,
        timers: Timers,
        max_lag: int,
    ) -> None:
        self._algorithm = algorithm = networks.algorithm
        self._cloning, self._settings = networks.cloning, networks.settings
        self.guard = UpdateGuard(networks.brain, variables_of(algorithm, networks.cloning))
        self._policy, self._buffer, self._stats, self._timers = policy, buffer, stats, timers
        self._max_lag, self._is_on_policy = max_lag, algorithm.replay is None
        self._correct_lag = LagCorrection(algorithm.actor, max_lag)
        self._thread = ThreadPoolExecutor(1, "update")
        self.updates = 0
        self._running: Future[tuple[Figures, float]] | None = None
        self._recent_weights: deque[dict[str, np.ndarray]] = deque(maxlen=max_lag + 1)
        self.played_weights: dict[str, np.ndarray] = {}
        """With lag, the weights that collected most of the last block, keyed by variable path."""

    @property
    def is_due(self) -> bool:
        """Whether the buffer holds enough for an update."""
        pending, wanted = self._buffer.pending_steps, self._algorithm.block_steps
        if pending <= wanted or not self._is_on_policy:
            return pending > wanted
        settings = self._settings
        # Many agents fill a buffer in a few turns, which would cut episodes too short for returns
        # or an LSTM. Replay joins the pieces again, so it need not wait.
        is_cut_short = 2 * self._buffer.steps_in_short_pieces(shortest_piece(settings)) > pending
        return not is_cut_short or pending >= longest_block(settings, self._buffer.row_bytes)

    def poll(self) -> None:
        """Finish the running update if it is done, or if the buffer is about to be full."""
        if not self._running:
            return
        # A block's last decisions go on into the next, so they must have the newest weights.
        soon = self._buffer.pending_steps + 2 * self._buffer.agents
        if self._running.done() or soon > self._algorithm.block_steps:
            self.finish()

    def take_block(self) -> Experience:
        """Empty the buffer, and note which weights played it."""
        self.finish()
        block = self._buffer.take_block()
        if self._max_lag:
            recent = self._recent_weights
            recent.appendleft({v.path: v.numpy() for v in self._algorithm.variables})
            lag = np.median(self._policy.version - block.versions[block.steps])
            self.played_weights = recent[min(int(lag), len(recent) - 1)]
        return block

    def start(self, block: Experience, moment: Moment) -> None:
        assert not self._running
        block, self.updates = self.guard.clip(block), self.updates + 1
        if not self._max_lag:
            self._report(*self._update(block, moment))
            return
        self._running = self._thread.submit(self._update_with_lag, block, moment)
        if self._is_on_policy and self._buffer.agents > self._algorithm.block_steps:
            self.finish()  # The next turn's decisions can be a block of their own.

    def finish(self) -> None:
        """Wait for the running update, if there is one, and give the policy its weights."""
        if running := self._running:
            running.exception()  # A Ctrl-C in this wait must leave the update to be waited for.
            self._running = None
            figures, seconds = running.result()
            self._policy.sync_weights()
            self._report(figures, seconds)

    def _update(self, block: Experience, moment: Moment) -> tuple[Figures, float]:
        began = time.perf_counter()
        figures = self._algorithm.update(block, moment)
        if self._cloning:
            figures |= self._cloning.update(moment.step, len(block.steps))
        return figures, time.perf_counter() - began

    @on_cpu()  # Each thread has its own default device.
    def _update_with_lag(self, block: Experience, moment: Moment) -> tuple[Figures, float]:
        lags = self._policy.version - block.versions
        lag_figures: Figures = {"Policy/Lag": lags[block.steps].mean()}
        if self._is_on_policy:
            block = self._correct_lag(block, lags)
            lag_figures["Policy/Importance"] = block.importance[block.steps].mean()
            lag_figures[TOO_OLD] = np.mean(lags[block.steps] > self._max_lag)
        figures, seconds = self._update(block, moment)
        return figures | lag_figures, seconds

    def _report(self, figures: Figures, seconds: float) -> None:
        self._timers.add("update", seconds)
        for tag, figure in figures.items():
            self._stats.add(tag, figure)
        if skipped := self.guard.count_skipped():
            self._stats.add("Losses/Skipped Steps", skipped, Aggregation.SUM)
