"""Hosts a `Collector` on a node: with copies of the learner's seats, whose blocks it ships."""

import time
from collections import defaultdict

import numpy as np

from brainforge.config.plugins import trusting
from brainforge.trainers.acting.collector import Collector, PolicySlot
from brainforge.trainers.acting.network_policy import Policy
from brainforge.trainers.algorithms.actors import actor_for
from brainforge.trainers.checkpoints.rebuild import make_model
from brainforge.trainers.cluster.messages import (
    BrainKey,
    PolicyCopy,
    Role,
    RolloutFragment,
    WorkerResult,
)
from brainforge.trainers.cluster.rollout_actor import Mailbox
from brainforge.trainers.data.rollout_buffer import Episodes, RolloutBuffer
from brainforge.trainers.metrics.stats import Stats
from brainforge.trainers.metrics.tags import ENTROPY
from brainforge.unity_envs.pool import Pool, Turn
from brainforge.unity_envs.steps import Brain, Steps
from brainforge.unity_envs.wire.side_channels import GameStat

SHIP_SECONDS = 0.1
_SHIP_AT_SHARE = 0.25  # of the allowance, so that the rest covers the way there and back
_FEWEST_STEPS_AHEAD = 16  # for each agent, however small the learner's blocks are


class RolloutWorker:
    def __init__(self, pool: Pool, mailbox: Mailbox, seeds: list[int]) -> None:
        self._pool, self._mailbox, self._random = pool, mailbox, np.random.default_rng(seeds)
        self._collector = Collector(pool, self)
        self._seats: dict[int, PolicySlot] = {}
        self._roles: dict[BrainKey, Role] = {}
        self._episodes: dict[BrainKey, list[Episodes]] = defaultdict(list)
        self._stats: list[GameStat] = []
        self._players = self._resets = 0
        self._owes_shipment, self._shipped_at = False, time.monotonic()

    def play(self) -> None:
        """Waits for the learner only to be given a new brain's role, or when far ahead of it."""
        self._obey(wait=True)
        while not self._pool.closed:
            self._stats += self._collector.play_turn()
            ahead = self._share_of_allowance()
            if not self._owes_shipment:
                self._obey(wait=ahead >= 1)
            is_due = ahead >= _SHIP_AT_SHARE or time.monotonic() - self._shipped_at > SHIP_SECONDS
            if self._owes_shipment and is_due:
                self._ship()

    def meet(self, first: Steps) -> None:
        if first.brain.key not in self._roles:
            if not self._owes_shipment:
                self._obey(wait=True)
            self._ship(introduction=self._collector.turn)
            self._obey(wait=True)

    def seat(self, brain: Brain) -> PolicySlot:
        return self._seats[self._roles[brain.key].seat]

    def score(self, brain: Brain, episodes: Episodes) -> None:
        self._episodes[brain.key].append(episodes)

    def _share_of_allowance(self) -> float:
        shares = [0.0]
        for seat, allowance, _ in self._roles.values():
            if allowance is not None:
                recorder = self._seats[seat].recorder
                fewest = _FEWEST_STEPS_AHEAD * max(1, recorder.agents)
                shares.append(recorder.pending_steps / max(allowance, fewest))
        return max(shares)

    def _obey(self, wait: bool) -> None:
        if not (orders := self._mailbox.take_orders(wait)):
            return
        self._owes_shipment, self._roles = True, orders.roles
        if orders.players != self._players:
            self._players = orders.players
            self._pool.resize(orders.players)
        if orders.parameters is not None:
            self._pool.set_parameters(orders.parameters)
        if orders.resets != self._resets:
            self._resets = orders.resets
            self._episodes.clear()
            self._pool.reset()
        for seat, allowance, copy in orders.roles.values():
            if copy:
                if seat not in self._seats:
                    self._seats[seat] = self._build(copy, allowance)
                policy = self._seats[seat].policy
                policy.adopt(copy.weights)
                policy.version, policy.exploration = copy.version, copy.exploration

    def _build(self, copy: PolicyCopy, allowance: int | None) -> PolicySlot:
        with trusting():  # The learner runs this code too.
            model = make_model(copy.spec, copy.network, 0, copy.imported)
            actor = actor_for(model, copy.hyperparameters)
            for name in copy.bodies:
                if name != actor.body.name:
                    model.body(name.removesuffix(".body"))
        seed = int(self._random.integers(2**31))
        policy = Policy(model, actor, seed, copy.exploration, has_own_weights=True)
        return PolicySlot(
            policy, RolloutBuffer(allowance or 0), None if allowance is None else Stats()
        )

    def _ship(self, introduction: Turn | None = None) -> None:
        parcels = {
            number: _pack(seat)
            for number, seat in self._seats.items()
            if seat.recorder.pending_steps
            or seat.recorder.agents
            or len(seat.recorder.carried_from)
        }
        episodes = {
            key: Episodes(*map(np.concatenate, zip(*ended, strict=True)))
            for key, ended in self._episodes.items()
        }
        self._mailbox.shipments.put(
            WorkerResult(self._resets, parcels, episodes, self._stats, introduction=introduction)
        )
        self._episodes.clear()
        self._stats, self._owes_shipment, self._shipped_at = [], False, time.monotonic()


def _pack(seat: PolicySlot) -> RolloutFragment:
    block = seat.recorder.take_block()
    if seat.stats:
        return RolloutFragment(
            block, seat.recorder.carried_from, seat.stats.summarize()[0].get(ENTROPY)
        )
    # An opponent's steps are only counted.
    blind = block.inputs._replace(observations=(), memories={})
    return RolloutFragment(block._replace(inputs=blind), seat.recorder.carried_from, None)
