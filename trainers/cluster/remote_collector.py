"""Stands in for the `Collector` on the learner: takes in what the nodes' collectors have played."""

from dataclasses import dataclass, field
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np

from brainforge.config.errors import UserError
from brainforge.config.settings import RunSettings
from brainforge.config.text import describe_spec
from brainforge.models.json_policy.importer import ImportedModel
from brainforge.trainers.acting.collector import Host, PolicySlot
from brainforge.trainers.acting.network_policy import Policy
from brainforge.trainers.cluster.messages import BrainKey, PolicyCopy, Role, WorkerResult
from brainforge.trainers.metrics.tags import ENTROPY
from brainforge.unity_envs.pool import Turn
from brainforge.unity_envs.steps import Brain
from brainforge.unity_envs.wire.side_channels import Aggregation, GameStat

if TYPE_CHECKING:  # Ray is an extra.
    from brainforge.trainers.cluster.worker_group import Link, WorkerGroup

_BLOCKS_AHEAD = 0.5  # that all collectors together may play while the learner takes nothing in


@dataclass
class _Known:
    """What one collector has told and been told."""

    brains: dict[BrainKey, Brain] = field(default_factory=dict)
    versions: dict[int, int] = field(default_factory=dict)  # by seat
    agents: dict[int, np.ndarray] = field(default_factory=dict)  # in an episode, by seat


class RemoteCollector:
    def __init__(self, fleet: "WorkerGroup", host: Host, settings: RunSettings) -> None:
        self._fleet, self._host, self._settings = fleet, host, settings
        self._brains: dict[BrainKey, Brain] = {}
        self._seats: list[PolicySlot] = []
        self._known: dict[int, _Known] = {}  # by serial
        self._copies: dict[int, PolicyCopy] = {}  # the latest, by seat
        self.turn, self.turns = Turn(), 0
        self.game_seconds = self.acting_seconds = 0.0
        """Spent in waiting for shipments, and in taking them in."""

    def play_turn(self) -> list[GameStat]:
        """Orders go out first, so that they hold all that the last turn has brought about."""
        began = perf_counter()
        for link in self._fleet.links:
            if not link.answer:
                self._fleet.send(link, self._roles(link))
        shipments = self._fleet.receive()
        heard = perf_counter()
        self.turns += 1
        if self._brains:
            self.game_seconds += heard - began

        stats = []
        serials = [link.serial for link in self._fleet.links]
        for link, shipment in shipments:
            self._take_in(self._known.setdefault(link.serial, _Known()), shipment)
            # A latest value is ambiguous between players, so only the first one's counts.
            is_first = [link.serial] == serials[:1]
            stats += [s for s in shipment.stats if is_first or s[2] != Aggregation.MOST_RECENT]
        for serial in self._known.keys() - serials:
            for seat, ids in self._known.pop(serial).agents.items():
                self._seats[seat].recorder.forget(ids)
        self.acting_seconds += perf_counter() - heard
        for link, shipment in shipments:
            if shipment.introduction and link.serial in self._known:
                self._introduce(link, shipment.introduction)
        return stats

    def _take_in(self, known: _Known, shipment: WorkerResult) -> None:
        for number, (block, going_on, entropy) in shipment.parcels.items():
            seat = self._seats[number]
            seat.recorder.extend(block, going_on)
            known.agents[number] = block.agents[going_on]
            if seat.stats and entropy is not None:
                seat.stats.add(ENTROPY, np.broadcast_to(entropy, len(block.steps)))
        if shipment.resets == self._fleet.resets:  # On one machine a reset would have cut them.
            for key, episodes in shipment.episodes.items():
                self._host.score(known.brains[key], episodes)

    def _introduce(self, link: "Link", turn: Turn) -> None:
        self.turn = turn
        for steps in turn.steps:
            brain = self._brains.setdefault(steps.brain.key, steps.brain)
            if not brain.is_shaped_like(steps.brain):
                raise UserError(
                    f"{link.node.name}: agents of {brain.name!r} have "
                    f"{describe_spec(steps.brain.spec)} there, and {describe_spec(brain.spec)} "
                    "elsewhere. Put the same build on every node."
                )
            brains = self._known[link.serial].brains
            if brain is steps.brain and brain.key not in brains:
                self._host.meet(steps)
            brains[brain.key] = brain

    def _roles(self, link: "Link") -> dict[BrainKey, Role]:
        known, roles = self._known.setdefault(link.serial, _Known()), {}
        for key, brain in known.brains.items():
            if (seat := self._host.seat(brain)) not in self._seats:
                self._seats.append(seat)
            number, copy = self._seats.index(seat), None
            if known.versions.get(number) != seat.policy.version:
                known.versions[number] = seat.policy.version
                copy = self._copy(number, seat.policy, brain)
            share = _BLOCKS_AHEAD * link.players / self._fleet.size
            allowance = int(share * seat.recorder.expected_steps) if seat.stats else None
            roles[key] = Role(number, allowance, copy)
        return roles

    def _copy(self, number: int, policy: Policy, brain: Brain) -> PolicyCopy:
        if number not in self._copies or self._copies[number].version != policy.version:
            model = policy.model
            self._copies[number] = PolicyCopy(
                model.spec,
                model.settings,
                self._settings.for_behavior(brain.name).hyperparameters,
                model.file if isinstance(model, ImportedModel) else None,
                [body.name for body in policy.bodies],
                policy.exploration,
                policy.weights(),
                policy.version,
            )
        return self._copies[number]
