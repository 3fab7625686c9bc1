"""Plays each brain's policy in a pool of players, and records what happens."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from brainforge.trainers.experience import take
from brainforge.trainers.policy import Policy
from brainforge.trainers.quarantine import Quarantine
from brainforge.trainers.recorder import Recorder
from brainforge.trainers.stats import Stats
from brainforge.unity_envs.pool import EnvPool
from brainforge.unity_envs.side_channels import GameStat
from brainforge.unity_envs.steps import Brain


class Seat(NamedTuple):
    """Who plays a brain, and where its steps and scores go."""

    policy: Policy
    recorder: Recorder
    stats: Stats


class Collector:
    def __init__(self, pool: EnvPool, find_seat: Callable[[Brain], Seat]) -> None:
        self._pool, self._find_seat = pool, find_seat
        self._seats: dict[Brain, Seat] = {}
        self._quarantine = Quarantine()

    def play_turn(self) -> list[GameStat]:
        """Serves the players that are ready, and returns the statistics that they sent."""
        turn = self._pool.wait()
        actions, played = {}, []
        for steps in turn.steps:
            seat = self._seats.get(steps.brain) or self._seat(steps.brain)
            steps, spoiled = self._quarantine.screen(steps)
            if steps.done:
                decisions, entropy = seat.policy.finish(steps), None
            else:
                actions[steps.brain], decisions, entropy = seat.policy.act(steps)
            played.append((seat, steps, decisions, entropy, spoiled))
        self._pool.reply(actions)

        # The players are at work again, so the bookkeeping costs them no time.
        for seat, steps, decisions, entropy, spoiled in played:
            if spoiled is not None:
                seat.recorder.spoil(steps.take(np.flatnonzero(spoiled)))
                sound = np.flatnonzero(~spoiled)
                steps, decisions = steps.take(sound), take(decisions, sound)
            if entropy is not None:
                seat.stats.add("Policy/Entropy", entropy)
            if episodes := seat.recorder.add(steps, decisions):
                seat.stats.add_episodes(episodes)
        for round_ in turn.abandoned:
            for seat in self._seats.values():
                seat.policy.abandon(round_)
                seat.recorder.abandon(round_)
        if turn.vanished:
            for seat in self._seats.values():
                seat.policy.forget(np.array(turn.vanished))
                seat.recorder.forget(np.array(turn.vanished))
        return turn.stats

    def _seat(self, brain: Brain) -> Seat:
        self._seats[brain] = self._find_seat(brain)
        return self._seats[brain]
