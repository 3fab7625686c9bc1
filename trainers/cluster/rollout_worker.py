"""Collects on a node with copies of the learner's policies, and sends it what they played."""

import time
from collections import defaultdict

import numpy as np

from brainforge.config.plugins import trusting
from brainforge.models.json_policy.importer import make_model
from brainforge.trainers.acting.collector import LocalCollector, PolicySlot
from brainforge.trainers.acting.nan_guard import NanGuard
from brainforge.trainers.acting.network_policy import NetworkPolicy
from brainforge.trainers.algorithms import actor_for
from brainforge.trainers.cluster import messages
from brainforge.trainers.data.episodes import BrainKey, Episodes, join_rows
from brainforge.trainers.data.rollout_buffer import RolloutBuffer
from brainforge.trainers.metrics.stats import Stats
from brainforge.trainers.metrics.tags import ENTROPY
from brainforge.unity_envs.pool import Pool, Turn
from brainforge.unity_envs.wire.side_channels import GameStat

SEND_SECONDS = 0.1
_SEND_AT_SHARE = 0.25  # The rest of the steps that it may play ahead cover the round trip.
_FEWEST_STEPS_AHEAD = 16  # for each agent, however small the learner's blocks are


class RolloutWorker:
    def __init__(self, pool: Pool, queues: messages.WorkerQueues, seeds: list[int]) -> None:
        self._queues, self._random = queues, np.random.default_rng(seeds)
        self._collector = LocalCollector(pool, NanGuard())
        self._policies: dict[int, NetworkPolicy] = {}  # by the number of their slot
        self._slots: dict[int, PolicySlot] = {}
        self._assignments: dict[BrainKey, messages.SlotAssignment] = {}
        self._episodes: dict[BrainKey, list[Episodes]] = defaultdict(list)
        self._stats: list[GameStat] = []
        self._players = self._resets = 0
        self._owes_result, self._sent_at = False, time.monotonic()

    def play(self) -> None:
        """Play on, and wait for the learner only for a new brain's slot or when far ahead of it."""
        self._take_request(wait=True)
        while not self._collector.game.closed:
            slots = {brain: self._slots[given.slot] for brain, given in self._assignments.items()}
            result = self._collector.collect(slots)
            self._stats += result.turn.stats
            for brain, episodes in result.episodes:
                self._episodes[brain].append(episodes)
            ahead = self._share_ahead()
            if not self._owes_result:
                self._take_request(wait=ahead >= 1 or bool(result.new_brains))
            is_due = ahead >= _SEND_AT_SHARE or time.monotonic() - self._sent_at > SEND_SECONDS
            if result.new_brains:
                self._send_result(*result.new_brains)
                self._take_request(wait=True)
            elif self._owes_result and is_due:
                self._send_result()

    def _share_ahead(self) -> float:
        """Return how much of the steps that it may play ahead of the learner it has played."""
        shares = [0.0]
        for slot, steps_ahead, _ in self._assignments.values():
            if steps_ahead is not None and (buffer := self._slots[slot].buffer):
                fewest = _FEWEST_STEPS_AHEAD * max(1, buffer.agents)
                shares.append(buffer.pending_steps / max(steps_ahead, fewest))
        return max(shares)

    def _take_request(self, wait: bool) -> None:
        if not (request := self._queues.take_request(wait)):
            return
        self._owes_result, self._assignments = True, request.assignments
        self._collector.pairing = request.pairing
        if request.players != self._players:
            self._players = request.players
            self._collector.game.resize(request.players)
        if request.parameters is not None:
            self._collector.set_parameters(request.parameters, request.lesson)
        if request.resets != self._resets:
            self._resets = request.resets
            self._episodes.clear()
            self._collector.reset()
        for slot, steps_ahead, copy in request.assignments.values():
            if copy:
                if slot not in self._slots:
                    self._add_slot(slot, copy, steps_ahead)
                policy = self._policies[slot]
                policy.set_weights(copy.weights)
                policy.version, policy.exploration = copy.version, copy.exploration

    def _add_slot(self, number: int, copy: messages.PolicyCopy, steps_ahead: int | None) -> None:
        with trusting():  # The learner runs this code too.
            model = make_model(copy.spec, copy.network, 0, copy.json_policy)
            actor = actor_for(model, copy.hyperparameters)
            for name in copy.recurrent_bodies:
                if name != actor.body.name:
                    model.body(name.removesuffix(".body"))
        seed = int(self._random.integers(2**31))
        policy = NetworkPolicy(model, actor, seed, copy.exploration, has_own_weights=True)
        stats = None if steps_ahead is None else Stats()
        self._policies[number] = policy
        self._slots[number] = PolicySlot(policy, RolloutBuffer(steps_ahead or 0), stats)

    def _send_result(self, new_brains: Turn | None = None) -> None:
        fragments = {number: _take_fragment(slot) for number, slot in self._slots.items()}
        result = messages.WorkerResult(self._resets, stats=self._stats, new_brains=new_brains)
        result.fragments = {number: one for number, one in fragments.items() if one}
        result.episodes = {brain: join_rows(ended) for brain, ended in self._episodes.items()}
        self._queues.results.put(result)
        self._episodes.clear()
        self._stats, self._owes_result, self._sent_at = [], False, time.monotonic()


def _take_fragment(slot: PolicySlot) -> messages.RolloutFragment | None:
    buffer = slot.buffer
    if not (buffer and (buffer.pending_steps or buffer.agents or len(buffer.carried_from))):
        return None
    block = buffer.take_block()
    if slot.stats:
        entropy = slot.stats.take_summary()[0].get(ENTROPY)
        return messages.RolloutFragment(block, buffer.carried_from, entropy)
    # An opponent's steps are only counted, so its observations need not travel.
    inputs = block.inputs._replace(observations=(), memories={})
    return messages.RolloutFragment(block._replace(inputs=inputs), buffer.carried_from, None)
