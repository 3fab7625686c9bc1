"""Implements `--num-envs auto`, which adds players for as long as training gets faster."""

import logging
import os
import time
from collections.abc import Callable, Generator, Mapping
from statistics import median
from typing import TypeAlias

from brainforge.config.errors import UserError
from brainforge.config.memory import memory_limits
from brainforge.config.sections.parameters import Sampler
from brainforge.unity_envs.players.player import PlayerStartupError
from brainforge.unity_envs.pool import Pool, Turn
from brainforge.unity_envs.steps import Actions, Brain

logger = logging.getLogger(__name__)

MAX_PLAYERS = 64
_MIN_GAIN = 0.25  # A new player must add this share of an earlier player's speed.
_SPARE_MEMORY = 0.2  # of the total, for the buffers that have yet to fill
_SPANS, _SPAN_SECONDS, _SPAN_TURNS = 9, 0.3, 8

_Measurement: TypeAlias = Generator[None, int, float]
"""A measurement is sent each turn's number of decisions, and returns the steps per second."""


class AutoPool(Pool):
    """Doubles the players until that stops paying, then tries the midpoint, and settles."""

    def __init__(self, pool: Pool, clock: Callable[[], float] = time.perf_counter) -> None:
        self._pool, self._clock = pool, clock
        self.players = min(os.cpu_count() or 1, MAX_PLAYERS)  # a guess, for fitted settings
        self.count = self._best = 1
        self.has_settled = False
        self._search = self._search_for_best()
        next(self._search)

    def wait(self) -> Turn:
        try:
            turn = self._pool.wait()
        except PlayerStartupError as error:
            if self.count == self._best:
                raise
            self._give_up(error)
            return Turn()
        self.closed = self._pool.closed
        if not (self.has_settled or self.closed):
            try:
                self._search.send(sum(len(steps) for steps in turn.steps if not steps.done))
            except StopIteration as end:
                self._settle(end.value)
            except UserError as error:  # such as a port that is in use
                self._give_up(error)
        return turn

    def _search_for_best(self) -> Generator[None, int, str]:
        """Find the best number of players, and return the reason for adding no more."""
        best_rate = yield from self._measure(1)
        while (count := min(2 * self._best, MAX_PLAYERS, self._memory_limit())) > self._best:
            rate = yield from self._measure(count)
            if not self._is_faster(count, rate, best_rate):  # The learner may have been compiling.
                rate = yield from self._measure(count)
            if self._is_faster(count, rate, best_rate):
                self._best, best_rate = count, rate
                continue
            between = (self._best + count) // 2
            if between > self._best:
                rate = yield from self._measure(between)
                if self._is_faster(between, rate, best_rate):
                    self._best = between
            return "more add too little"
        return "it starts no more" if self._best == MAX_PLAYERS else "memory allows no more"

    def _is_faster(self, count: int, rate: float, best_rate: float) -> bool:
        return rate >= best_rate * (1 + _MIN_GAIN * (count - self._best) / self._best)

    def _memory_limit(self) -> int:
        total, available = memory_limits()
        room = available - _SPARE_MEMORY * total
        return self.count + int(room * self.count / max(self._pool.held_bytes, 1))

    def _measure(self, count: int) -> _Measurement:
        self.count = count
        self._pool.resize(count)
        while not (yield) or self._pool.is_changing:
            pass
        rates = []
        for _ in range(_SPANS):
            rates.append((yield from self._time_a_span()))
        rate = median(rates)  # A pause, as for compiling, distorts only one span.
        logger.info("--num-envs auto: %s steps/s with %s.", f"{rate:,.0f}", _players(count))
        return rate

    def _time_a_span(self) -> _Measurement:
        """Measure for long enough that even slow players take a few steps each."""
        began, steps, turns = self._clock(), 0, 0
        while turns < max(_SPAN_TURNS, 2 * self.count) or self._clock() - began < _SPAN_SECONDS:
            decisions = yield
            steps, turns = steps + decisions, turns + bool(decisions)
        return steps / (self._clock() - began)

    def _give_up(self, error: UserError) -> None:
        logger.warning("%s", error)
        self._settle("more could not be started")

    def _settle(self, reason: str) -> None:
        self.count, self.has_settled = self._best, True
        self._pool.resize(self.count)
        logger.info("--num-envs auto: going on with %s, since %s.", _players(self.count), reason)

    def set_parameters(self, samplers: Mapping[str, Sampler]) -> None:
        self._pool.set_parameters(samplers)

    def reset(self) -> None:
        self._pool.reset()

    def reply(self, actions: Mapping[Brain, Actions]) -> None:
        self._pool.reply(actions)

    def close(self) -> None:
        self._pool.close()


def _players(count: int) -> str:
    return f"{count} players" if count > 1 else "1 player"
