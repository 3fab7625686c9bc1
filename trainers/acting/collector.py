"""Plays a game with the policies that it is given, and returns what happened.

    while not collector.game.closed:
        result = collector.collect(slots)
        for turn in result.new_brains:
            ...  # Give each of the turn's brains a slot before the next call.

Training, `evaluate` and `doctor` all play through this one loop. It loads without TensorFlow.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from time import perf_counter
from typing import Protocol

import numpy as np

from brainforge.config.sections.parameters import Sampler
from brainforge.trainers.acting.nan_guard import NanGuard
from brainforge.trainers.acting.policy import Policy
from brainforge.trainers.data.episodes import BrainKey, Episodes, EpisodeTracker
from brainforge.trainers.data.rollout_buffer import RolloutBuffer
from brainforge.trainers.metrics.stats import Stats
from brainforge.trainers.metrics.tags import ENTROPY
from brainforge.unity_envs.pool import Pool, Turn


@dataclass(frozen=True, eq=False)
class PolicySlot:
    """Says which policy plays a brain, and where its steps and its entropy are recorded."""

    policy: Policy
    buffer: RolloutBuffer | None = None
    stats: Stats | None = None  # None unless the steps are learned from


@dataclass
class CollectorResult:
    turn: Turn = field(default_factory=Turn)
    """What the players sent. A cluster gives only their statistics."""
    episodes: list[tuple[BrainKey, Episodes]] = field(default_factory=list)
    new_brains: list[Turn] = field(default_factory=list)
    """Turns that hold a brain with no slot. Their players wait for the next call."""


class Game(Protocol):
    closed: bool  # by its user
    players: int  # the number of copies of the game that step independently


class Collector(ABC):
    """A source of experience: the players on this machine, or those of a cluster."""

    game: Game
    turns = 0
    pairing = 0
    """The number of self-play's opponents, with which episodes are marked as they begin."""
    game_seconds = 0.0
    """The time spent waiting for steps and reading them."""
    acting_seconds = 0.0
    """The time spent answering and recording them."""

    @abstractmethod
    def set_parameters(self, samplers: Mapping[str, Sampler], lesson: int = 0) -> None:
        """Send environment parameters. Episodes that begin with them are marked as `lesson`."""

    @abstractmethod
    def reset(self) -> None:
        """Have every player abandon its episodes."""

    @abstractmethod
    def collect(self, slots: Mapping[BrainKey, PolicySlot]) -> CollectorResult:
        """Serve the players that are ready, or return empty-handed after a moment."""


class LocalCollector(Collector):
    """Plays a pool in this process. Without a `guard`, policies get NaN as the game sent it."""

    def __init__(
        self, pool: Pool, guard: NanGuard | None = None, max_episode_length: int | None = None
    ) -> None:
        self.tracker = EpisodeTracker(max_episode_length)
        self.game: Pool = pool
        self._guard = guard
        self._used_slots: set[PolicySlot] = set()
        self._waiting_turn: Turn | None = None

    def set_parameters(self, samplers: Mapping[str, Sampler], lesson: int = 0) -> None:
        self.game.set_parameters(samplers)
        self.tracker.lesson = lesson

    def reset(self) -> None:
        self.game.reset()

    def collect(self, slots: Mapping[BrainKey, PolicySlot]) -> CollectorResult:
        began = perf_counter()
        turn = self._waiting_turn or self.game.wait()
        received = perf_counter()
        if self._used_slots:  # Until then, the game was only starting.
            self.game_seconds += received - began
        if any(steps.brain.key not in slots for steps in turn.steps):
            self._waiting_turn = turn
            return CollectorResult(new_brains=[turn])

        self.turns, self._waiting_turn = self.turns + 1, None
        actions, played = {}, []
        for steps in turn.steps:
            slot = slots[steps.brain.key]
            self._used_slots.add(slot)
            steps, invalid = self._guard.screen(steps) if self._guard else (steps, None)
            if steps.done:
                decisions, entropy = slot.policy.finish(steps), None
            else:
                actions[steps.brain], decisions, entropy = slot.policy.act(steps)
            played.append((slot, steps, invalid, decisions, entropy))
        self.game.reply(actions)

        # The players are at work again, so the bookkeeping costs them no time.
        result, self.tracker.pairing = CollectorResult(turn), self.pairing
        for slot, steps, invalid, decisions, entropy in played:
            if episodes := self.tracker.add(steps, invalid):
                result.episodes.append((steps.brain.key, episodes))
            if slot.buffer and decisions:
                slot.buffer.add(steps, decisions, self.turns, slot.policy.version, invalid)
            if slot.stats and entropy is not None:
                slot.stats.add(ENTROPY, entropy if invalid is None else entropy[~invalid])
        if (lost := self.tracker.end_turn(turn)) is not None:
            self._forget(lost)
        self.acting_seconds += perf_counter() - received
        return result

    def _forget(self, ids: np.ndarray) -> None:
        if self._guard:
            self._guard.forget(ids)
        for slot in self._used_slots:
            slot.policy.forget(ids)
            if slot.buffer:
                slot.buffer.forget(ids)
