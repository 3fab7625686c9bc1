"""Plays each brain's policy in a pool of players, and records what happens."""

from time import perf_counter
from typing import NamedTuple, Protocol

import numpy as np

from brainforge.trainers.acting.nan_guard import NanGuard, check_policy
from brainforge.trainers.acting.network_policy import Policy
from brainforge.trainers.data.experience import take
from brainforge.trainers.data.rollout_buffer import Episodes, RolloutBuffer
from brainforge.trainers.metrics.stats import Stats
from brainforge.trainers.metrics.tags import ENTROPY
from brainforge.unity_envs.pool import Pool, Turn
from brainforge.unity_envs.steps import Brain, Steps
from brainforge.unity_envs.wire.side_channels import GameStat


class PolicySlot(NamedTuple):
    """Who plays a brain, and where its steps and figures go."""

    policy: Policy
    recorder: RolloutBuffer
    stats: Stats | None


class Host(Protocol):
    """Decides who plays each brain."""

    def meet(self, first: Steps) -> None:
        """Called with each brain's first steps, before any other call in their turn."""

    def seat(self, brain: Brain) -> PolicySlot: ...

    def score(self, brain: Brain, episodes: Episodes) -> None: ...


class Collector:
    def __init__(self, pool: Pool, host: Host) -> None:
        self._pool, self._host = pool, host
        self._brains: set[Brain] = set()
        self._seats: set[PolicySlot] = set()
        self._quarantine = NanGuard()
        self.turn, self.turns = Turn(), 0
        """The latest, and how many there have been."""
        self.game_seconds = self.acting_seconds = 0.0
        """Spent in waiting for steps and reading them; and in answering and recording them."""

    def play_turn(self) -> list[GameStat]:
        """Serves the players that are ready, and returns the statistics that they sent."""
        began = perf_counter()
        self.turn = turn = self._pool.wait()
        heard = perf_counter()
        self.turns += 1
        if self._brains:  # Until then, the game was only starting.
            self.game_seconds += heard - began
        for steps in turn.steps:
            if steps.brain not in self._brains:
                self._brains.add(steps.brain)
                self._host.meet(steps)
                heard = perf_counter()

        actions, played = {}, []
        for steps in turn.steps:
            seat = self._host.seat(steps.brain)
            self._seats.add(seat)
            steps, spoiled = self._quarantine.screen(steps)
            if steps.done:
                decisions, entropy = seat.policy.finish(steps), None
            else:
                actions[steps.brain], decisions, entropy = seat.policy.act(steps)
                check_policy(steps.brain.name, decisions.log_probs)
            played.append((seat, steps, decisions, entropy, spoiled))
        self._pool.reply(actions)

        # The players are at work again, so the bookkeeping costs them no time.
        for seat, steps, decisions, entropy, spoiled in played:
            if spoiled is not None:
                seat.recorder.spoil(steps.take(np.flatnonzero(spoiled)))
                sound = np.flatnonzero(~spoiled)
                steps, decisions = steps.take(sound), take(decisions, sound)
                entropy = None if entropy is None else entropy[sound]
            if seat.stats and entropy is not None:
                seat.stats.add(ENTROPY, entropy)
            if episodes := seat.recorder.add(steps, decisions, self.turns, seat.policy.version):
                self._host.score(steps.brain, episodes)
        for round_ in turn.abandoned:
            self._quarantine.abandon(round_)
            for seat in self._seats:
                seat.policy.abandon(round_)
                seat.recorder.abandon(round_)
        if turn.vanished:
            self._quarantine.forget(turn.vanished)
            for seat in self._seats:
                seat.policy.forget(np.array(turn.vanished))
                seat.recorder.forget(np.array(turn.vanished))
        self.acting_seconds += perf_counter() - heard
        return turn.stats
