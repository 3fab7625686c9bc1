"""The learner's collector on a cluster: it takes in what the rollout workers have played."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from time import perf_counter
from typing import TYPE_CHECKING, cast

import numpy as np

from brainforge.config.errors import UserError
from brainforge.config.sections.parameters import Sampler
from brainforge.config.text import describe_spec
from brainforge.trainers.acting.collector import Collector, CollectorResult, PolicySlot
from brainforge.trainers.cluster import messages
from brainforge.trainers.cluster.worker_group import WorkerGroup, WorkerHandle
from brainforge.trainers.data.episodes import BrainKey
from brainforge.trainers.data.rollout_buffer import RolloutBuffer
from brainforge.trainers.metrics.tags import ENTROPY
from brainforge.unity_envs.pool import Turn
from brainforge.unity_envs.steps import Brain
from brainforge.unity_envs.wire.side_channels import unambiguous_stats

if TYPE_CHECKING:  # The players start before TensorFlow loads.
    from brainforge.trainers.acting.network_policy import NetworkPolicy

_BLOCKS_AHEAD = 0.5  # All workers together may play this much while the learner takes nothing in.


@dataclass
class _WorkerState:
    """What one worker has told the learner, and what it has been told."""

    brains: set[BrainKey] = field(default_factory=set)
    agents: dict[RolloutBuffer, np.ndarray] = field(default_factory=dict)  # those in an episode
    versions: dict[int, int] = field(default_factory=dict)  # by slot
    parameters: Mapping[str, Sampler] | None = None


class RemoteCollector(Collector):
    """Joins the workers' fragments in the slots' own buffers, so trainers see no difference."""

    def __init__(self, workers: WorkerGroup) -> None:
        self.game: WorkerGroup = workers
        self._states: dict[int, _WorkerState] = {}  # by the worker's serial number
        self._brains: dict[BrainKey, Brain] = {}
        self._slots: list[PolicySlot] = []
        self._copies: dict[int, messages.PolicyCopy] = {}  # the latest of each slot
        self._parameters: dict[str, Sampler] = {}
        self._lesson = self._resets = 0

    def set_parameters(self, samplers: Mapping[str, Sampler], lesson: int = 0) -> None:
        self._parameters, self._lesson = {**self._parameters, **samplers}, lesson

    def reset(self) -> None:
        self._resets += 1

    def collect(self, slots: Mapping[BrainKey, PolicySlot]) -> CollectorResult:
        began = perf_counter()
        # Requests go out first, so that they hold all that the last turn has brought about.
        for worker in self.game.handles:
            if not worker.answer:
                self.game.send(worker, self._request(worker, slots))
        answers = self.game.receive()
        received = perf_counter()
        self.turns += 1
        if self._brains:
            self.game_seconds += received - began

        result, serials = CollectorResult(), [worker.serial for worker in self.game.handles]
        for worker, answer in answers:
            state = self._states.setdefault(worker.serial, _WorkerState())
            self._add_fragments(state, answer)
            if answer.resets == self._resets:  # On one machine, a reset would have cut the others.
                result.episodes += answer.episodes.items()
            result.turn.stats += unambiguous_stats(answer.stats, [worker.serial] == serials[:1])
            if answer.new_brains and worker.serial in serials:
                self._add_brains(worker, answer.new_brains)
                result.new_brains.append(answer.new_brains)
        for serial in self._states.keys() - serials:
            for buffer, ids in self._states.pop(serial).agents.items():
                buffer.forget(ids)
        self.acting_seconds += perf_counter() - received
        return result

    def _add_fragments(self, state: _WorkerState, answer: messages.WorkerResult) -> None:
        for number, (block, going_on, entropy) in answer.fragments.items():
            slot = self._slots[number]
            assert slot.buffer
            slot.buffer.extend(block, going_on)
            state.agents[slot.buffer] = block.agents[going_on]
            if slot.stats and entropy is not None:
                slot.stats.add(ENTROPY, np.broadcast_to(entropy, len(block.steps)))

    def _add_brains(self, worker: WorkerHandle, turn: Turn) -> None:
        for steps in turn.steps:
            brain = self._brains.setdefault(steps.brain.key, steps.brain)
            if not brain.is_shaped_like(steps.brain):
                raise UserError(
                    f"{worker.node.name}: agents of {brain.name!r} have "
                    f"{describe_spec(steps.brain.spec)} there, and {describe_spec(brain.spec)} "
                    "elsewhere. Put the same build on every node."
                )
            self._states[worker.serial].brains.add(brain.key)

    def _request(
        self, worker: WorkerHandle, slots: Mapping[BrainKey, PolicySlot]
    ) -> messages.WorkerRequest:
        state = self._states.setdefault(worker.serial, _WorkerState())
        changed = None if state.parameters is self._parameters else self._parameters
        state.parameters = self._parameters
        return messages.WorkerRequest(
            number=self.turns,
            players=worker.players,
            parameters=changed,
            lesson=self._lesson,
            pairing=self.pairing,
            resets=self._resets,
            assignments={key: self._assign(worker, slots[key]) for key in sorted(state.brains)},
        )

    def _assign(self, worker: WorkerHandle, slot: PolicySlot) -> messages.SlotAssignment:
        if slot not in self._slots:
            self._slots.append(slot)
        number, copy, versions = self._slots.index(slot), None, self._states[worker.serial].versions
        if versions.get(number) != slot.policy.version:
            versions[number] = slot.policy.version
            copy = self._copy(number, cast("NetworkPolicy", slot.policy))
        if not (slot.stats and slot.buffer):
            return messages.SlotAssignment(number, None, copy)
        share = _BLOCKS_AHEAD * worker.players / self.game.size
        return messages.SlotAssignment(number, int(share * slot.buffer.expected_steps), copy)

    def _copy(self, number: int, policy: "NetworkPolicy") -> messages.PolicyCopy:
        if number not in self._copies or self._copies[number].version != policy.version:
            assert policy.hyperparameters
            self._copies[number] = messages.PolicyCopy(
                spec=policy.model.spec,
                network=policy.model.settings,
                hyperparameters=policy.hyperparameters,
                json_policy=policy.model.file,
                recurrent_bodies=[body.name for body in policy.bodies],
                exploration=policy.exploration,
                weights=policy.weights(),
                version=policy.version,
            )
        return self._copies[number]
