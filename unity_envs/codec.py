"""Turns one brain's agent entries into `Steps`, and `Actions` into the bytes of a reply."""

import re
from collections.abc import Sequence
from functools import cache
from operator import attrgetter

import numpy as np
from mlagents_envs.base_env import ActionSpec, BehaviorSpec

from brainforge.config.errors import UserError
from brainforge.unity_envs.proto import exchange_pb2 as wire
from brainforge.unity_envs.sensors import SensorReader, most_agents, too_many_agents
from brainforge.unity_envs.steps import Actions, Brain, Steps

MAX_ACTION_SIZE = 1 << 16
"""Continuous actions and discrete choices of one behaviour, together."""

_SCALARS = np.dtype(
    [
        ("id", "u4"),
        ("reward", "f4"),
        ("interrupted", "?"),
        ("group_id", "u4"),
        ("group_reward", "f4"),
    ]
)
_scalars_of = attrgetter(*_SCALARS.names or ())


class AgentReader:
    """Made from a behaviour's announcement and its first entry, which shows the sensors."""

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
        self._most_agents = most_agents(spec)

    def read(self, entries: Sequence[wire.Agent], done: bool, id_offset: int) -> Steps:
        if len(entries) > self._most_agents:
            raise too_many_agents(self.brain.name, len(entries))
        observations = [entry.observations for entry in entries]
        if (counts := set(map(len, observations))) != {len(self._sensors)}:
            raise UserError(
                f"Agents of {self.brain.name!r} first had {len(self._sensors)} sensors, and now "
                f"have {sorted(counts)}. Give all agents of a behaviour the same sensors."
            )
        scalars = np.fromiter(map(_scalars_of, entries), _SCALARS, len(entries))
        offset = np.int64(id_offset)
        group_ids = scalars["group_id"]
        return Steps(
            self.brain,
            done,
            ids=scalars["id"] + offset,
            observations=[
                sensor.read([agent[index] for agent in observations])
                for index, sensor in enumerate(self._sensors)
            ],
            allowed=self._read_masks(entries),
            rewards=scalars["reward"],
            interrupted=scalars["interrupted"],
            group_ids=np.where(group_ids, group_ids + offset, 0),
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
    is_sound = continuous >= 0 and all(size > 0 for size in branches)
    if not (is_sound and 0 < continuous + sum(branches) <= MAX_ACTION_SIZE):
        raise UserError(
            f"{behavior!r} has {continuous} continuous actions and the discrete branches "
            f"{list(branches)}. Give it at least one action, no branch of size 0, and at most "
            f"{MAX_ACTION_SIZE:,} actions and choices in all."
        )
    return spec


def encode_actions(actions: Actions, spec: ActionSpec, combined_only: bool = False) -> bytes:
    """An encoded `wire.Actions`. Every entry has one width, so NumPy writes them all at once."""
    records = _blank_action(spec, combined_only).repeat(len(actions.continuous))
    if spec.continuous_size:
        records["combined"][:, : spec.continuous_size] = actions.continuous
        if not combined_only:
            records["continuous"] = actions.continuous
    if spec.discrete_branches:
        records["combined"][:, spec.continuous_size :] = actions.discrete
        if not combined_only:
            records["discrete"] = _padded_varints(actions.discrete, records["discrete"].shape[-1])
    return records.tobytes()


@cache
def _blank_action(spec: ActionSpec, combined_only: bool) -> np.ndarray:
    """One entry as a record, with its tags and lengths filled in."""
    continuous_size, branches = spec
    varint_width = -(-max(branches, default=1).bit_length() // 7)
    fields = [
        ("combined", 1, np.dtype(("<f4", (continuous_size + len(branches),)))),
        ("continuous", 6, np.dtype(("<f4", (continuous_size,)))),
        ("discrete", 7, np.dtype(("u1", (len(branches), varint_width)))),
    ]
    body, layout = b"", []
    for name, number, kind in fields[:1] if combined_only else fields:
        if kind.itemsize:
            prefix = _field_prefix(number, kind.itemsize)
            body += prefix + bytes(kind.itemsize)
            layout += [(f"{name}_prefix", np.dtype(f"V{len(prefix)}")), (name, kind)]
    prefix = _field_prefix(1, len(body))
    return np.frombuffer(prefix + body, [("prefix", np.dtype(f"V{len(prefix)}")), *layout])


def _field_prefix(number: int, length: int) -> bytes:
    width = -(-length.bit_length() // 7)
    return bytes([number << 3 | 2]) + _padded_varints(np.array(length), width).tobytes()


def _padded_varints(values: np.ndarray, width: int) -> np.ndarray:
    """uint8 [..., width]. Protobuf lets a varint have more bytes than it needs."""
    if width == 1:
        return values[..., np.newaxis].astype(np.uint8)
    digits = (values[..., np.newaxis] >> 7 * np.arange(width)) & 0x7F
    digits[..., :-1] |= 0x80
    return digits.astype(np.uint8)
