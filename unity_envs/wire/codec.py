"""Turns one brain's agent entries into `Steps`, and `Actions` into the bytes of a reply."""

import re
from collections.abc import Sequence
from operator import attrgetter

import numpy as np
from mlagents_envs.base_env import ActionSpec, BehaviorSpec

from brainforge.config.errors import UserError
from brainforge.unity_envs.steps import Actions, Brain, Steps
from brainforge.unity_envs.wire.byte_table import ByteTable, nested, padded_varints, varint_width
from brainforge.unity_envs.wire.proto import exchange_pb2 as wire
from brainforge.unity_envs.wire.sensors import SensorReader, agent_size, check_step_size

MAX_ACTION_SIZE = 1 << 16
"""The limit for the sum of one behaviour's continuous actions and discrete choices."""

_FIELDS = {"id": "i8", "reward": "f4", "interrupted": "?", "group_id": "i8", "group_reward": "f4"}
# Without alignment, NumPy would copy a column for each operation on it.
_SCALARS = np.dtype(list(_FIELDS.items()), align=True)
_scalars_of = attrgetter(*_FIELDS)


class AgentReader:
    """Decodes one behaviour's entries into `Steps`. The first entry shows it the sensors."""

    def __init__(
        self, announced: wire.Behavior, first: wire.Agent, package_version: str, image_order: str
    ) -> None:
        self._sensors = [
            SensorReader(observation, index, package_version, image_order)
            for index, observation in enumerate(first.observations)
        ]
        name = announced.name.partition("?")[0]
        team = re.search(r"\?team=(-?\d{1,10})$", announced.name)
        actions = checked_actions(name, announced_actions(announced))
        spec = BehaviorSpec([sensor.spec for sensor in self._sensors], actions)
        self.brain = Brain(name, int(team[1]) if team else 0, spec, package_version)
        self._choices = sum(spec.action_spec.discrete_branches)
        self._agent_size = agent_size(spec)

    def read(self, entries: Sequence[wire.Agent], done: bool, id_offset: int) -> Steps:
        check_step_size(self.brain.name, len(entries), self._agent_size)
        observations = [entry.observations for entry in entries]
        if (counts := set(map(len, observations))) != {len(self._sensors)}:
            raise UserError(
                f"Agents of {self.brain.name!r} first had {len(self._sensors)} sensors, and now "
                f"have {sorted(counts)}. Give all agents of a behaviour the same sensors."
            )
        scalars = np.fromiter(map(_scalars_of, entries), _SCALARS, len(entries))
        group_ids = scalars["group_id"]
        return Steps(
            self.brain,
            done,
            ids=scalars["id"] + id_offset,
            observations=[
                sensor.read([agent[index] for agent in observations])
                for index, sensor in enumerate(self._sensors)
            ],
            allowed=self._read_masks(entries),
            rewards=scalars["reward"],
            interrupted=scalars["interrupted"],
            group_ids=np.where(group_ids, group_ids + id_offset, 0),
            group_rewards=scalars["group_reward"],
        )

    def _read_masks(self, entries: Sequence[wire.Agent]) -> np.ndarray:
        if not self._choices:
            return np.empty((len(entries), 0), bool)
        # As in ML-Agents, a mask that is absent or of another length forbids nothing.
        unmasked = bytes(self._choices)
        masks = (entry.forbidden for entry in entries)
        data = b"".join([mask if len(mask) == self._choices else unmasked for mask in masks])
        return np.frombuffer(data, np.uint8).reshape(len(entries), -1) == 0


def announced_actions(announced: wire.Behavior) -> ActionSpec:
    spec = announced.action_spec
    if spec.continuous_size or spec.branch_count:
        return ActionSpec(spec.continuous_size, tuple(spec.branch_sizes))
    if announced.old_is_continuous:
        return ActionSpec(next(iter(announced.old_action_sizes), 0), ())
    return ActionSpec(0, tuple(announced.old_action_sizes))


def checked_actions(behavior: str, spec: ActionSpec) -> ActionSpec:
    continuous, branches = spec
    is_valid = continuous >= 0 and all(size > 0 for size in branches)
    if not (is_valid and 0 < continuous + sum(branches) <= MAX_ACTION_SIZE):
        raise UserError(
            f"{behavior!r} has {continuous} continuous actions and the discrete branches "
            f"{list(branches)}. Give it at least one action, no branch of size 0, and at most "
            f"{MAX_ACTION_SIZE:,} actions and choices in all."
        )
    return spec


class ActionWriter:
    """Encodes a behaviour's actions as a `wire.Actions`."""

    def __init__(self, spec: ActionSpec, combined_only: bool = False) -> None:
        size, branches = spec
        self._width = varint_width(max(branches, default=0))
        continuous = ("continuous", "<f4", (size,))
        action = wire.Action
        discrete = ("discrete", "<f4", (len(branches),))
        parts = nested(action.COMBINED_FIELD_NUMBER, [continuous, discrete])
        if not combined_only:
            varints = ("varints", "u1", (len(branches), self._width))
            parts += nested(action.CONTINUOUS_FIELD_NUMBER, [continuous])
            parts += nested(action.DISCRETE_FIELD_NUMBER, [varints])
        self._table = ByteTable(nested(wire.Actions.ENTRIES_FIELD_NUMBER, parts))

    def write(self, actions: Actions) -> bytes:
        varints = padded_varints(actions.discrete, self._width)
        return self._table.fill(len(varints), varints=varints, **actions._asdict()).tobytes()
