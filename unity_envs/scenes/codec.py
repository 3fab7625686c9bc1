"""A scene's columns to protobuf bytes and back, with no Python work for each agent.

Protobuf allows fields that hold zero and varints with padding, so every agent's entry can have the
same width. A list of entries is then a table of constant bytes with a few columns to fill in.
"""

import io
import math
from collections.abc import Mapping
from functools import lru_cache
from itertools import pairwise

import numpy as np
from PIL import Image

from brainforge.unity_envs.proto import exchange_pb2 as wire
from brainforge.unity_envs.scenes.merged_actions_pb2 import MergedActions
from brainforge.unity_envs.scenes.scene import Actions, Behavior, Entries, Sensor

VARINT, DELIMITED, FIXED32 = 0, 2, 5
ID_BYTES = 4
DIMENSION_PROPERTIES = {1: [1], 2: [4, 1], 3: [1, 2, 2]}  # By rank: vector, buffer, image.

# Constant bytes, or a named column as NumPy declares one: name, type, shape.
Part = bytes | tuple[str, str, tuple[int, ...]]


class RequestEncoder:
    """Writes the requests of one scene."""

    def __init__(self, behavior: Behavior, agents: int) -> None:
        self._behavior = behavior
        self._header = wire.Message(header=wire.Header(status=200)).SerializeToString()
        self._teams = _Teams(behavior, agents)
        self._key_fields = [_delimited(1, key.encode()) for key in behavior.teams]
        self._cameras = [index for index, sensor in enumerate(behavior.sensors) if sensor.png]
        self._float_columns = [
            (index, f"sensor{index}")
            for index, sensor in enumerate(behavior.sensors)
            if not sensor.png
        ]

        parts = _entry_parts(behavior)
        self._layout = _layout(parts)
        blank = b"".join(part if isinstance(part, bytes) else bytes(_size(part)) for part in parts)
        self._blanks = np.tile(np.frombuffer(blank, np.uint8), (agents, 1))
        columns, ids = self._blanks.view(self._layout)[:, 0], np.arange(agents)
        columns["id"] = _padded_varints(ids)
        if behavior.group_size:
            columns["group_id"] = _padded_varints(1 + ids // behavior.group_size)  # 0 is no group.

    def announcement(self) -> bytes:
        """What to append to the first request: joined messages parse as their union."""
        action_spec = wire.ActionSpec(
            continuous_size=self._behavior.continuous_size,
            branch_count=len(self._behavior.branch_sizes),
            branch_sizes=self._behavior.branch_sizes,
        )
        behaviors = [
            wire.Behavior(name=key, is_training=True, action_spec=action_spec)
            for key in self._behavior.teams
        ]
        request = wire.Request(hello=wire.PlayerHello(behaviors=behaviors))
        return wire.Message(request=request).SerializeToString()

    def request(self, batches: list[Entries], side_channel: bytes = b"") -> bytes:
        step = b""
        for key_field, *agents in zip(self._key_fields, *map(self._by_team, batches), strict=True):
            team = key_field + _delimited(2, b"".join(agents))
            step += _delimited(wire.Step.AGENTS_FIELD_NUMBER, team)
        if side_channel:
            step += _delimited(wire.Step.SIDE_CHANNEL_FIELD_NUMBER, side_channel)
        request = _delimited(wire.Request.STEP_FIELD_NUMBER, step)
        return self._header + _delimited(wire.Message.REQUEST_FIELD_NUMBER, request)

    def _by_team(self, entries: Entries) -> list[bytes]:
        table = self._blanks.take(entries.ids, axis=0)
        columns = table.view(self._layout)[:, 0]
        columns["reward"] = entries.rewards
        if self._behavior.group_size:
            columns["group_reward"] = entries.group_rewards
        if entries.done:
            columns["done"] = True
            columns["interrupted"] = entries.interrupted
        elif self._behavior.masked:
            columns["forbidden"] = entries.forbidden
        for index, name in self._float_columns:
            columns[name] = entries.observations[index]
        teams = self._teams.rows(entries.ids)
        if self._cameras:
            return [self._with_pngs(table[rows].tobytes(), entries, rows) for rows in teams]
        return [table[rows].tobytes() for rows in teams]

    def _with_pngs(self, encoded: bytes, entries: Entries, rows: slice) -> bytes:
        """PNGs vary in length, so they go in one by one. That costs little beside compressing."""
        agents = wire.Agents.FromString(encoded)
        for index in self._cameras:
            for agent, image in zip(agents.entries, entries.observations[index][rows], strict=True):
                agent.observations[index].pngs = _png(image)
        return agents.SerializeToString()


class ReplyDecoder:
    """Reads the actions of one scene."""

    def __init__(self, behavior: Behavior, agents: int) -> None:
        self._behavior, self._keys, self._teams = behavior, behavior.teams, _Teams(behavior, agents)

    def actions(self, by_team: Mapping[str, bytes], ids: np.ndarray) -> Actions:
        """A row for each of the `ids` that asked for a decision."""
        teams = [
            _decode_actions(by_team.get(key, b""), self._behavior, rows.stop - rows.start)
            for key, rows in zip(self._keys, self._teams.rows(ids), strict=True)
        ]
        if len(teams) == 1:
            return teams[0]
        return Actions(*map(np.concatenate, zip(*teams, strict=True)))


class _Teams:
    def __init__(self, behavior: Behavior, agents: int) -> None:
        self._borders = np.arange(0, agents + 1, agents // len(behavior.teams))

    def rows(self, ids: np.ndarray) -> list[slice]:
        """Where each team lies among rising ids."""
        return [slice(*ends) for ends in pairwise(ids.searchsorted(self._borders).tolist())]


def _decode_actions(encoded: bytes, behavior: Behavior, agents: int) -> Actions:
    """Reads one team's list of actions. As in Unity, an empty list means all zeros."""
    columns = MergedActions.FromString(encoded).columns
    shapes = (agents, behavior.continuous_size), (agents, len(behavior.branch_sizes))
    if not encoded:
        return Actions(np.zeros(shapes[0], np.float32), np.zeros(shapes[1], np.int32))

    continuous = np.asarray(columns.continuous, np.float32)
    discrete = np.asarray(columns.discrete, np.int32)
    try:
        return Actions(continuous.reshape(shapes[0]), discrete.reshape(shapes[1]))
    except ValueError:
        raise ValueError(
            f"The trainer sent {continuous.size} continuous and {discrete.size} discrete values "
            f"for {behavior.name}, which needs {math.prod(shapes[0])} and {math.prod(shapes[1])}."
        ) from None


def _entry_parts(behavior: Behavior) -> list[Part]:
    agent = wire.Agent
    parts: list[Part] = [
        *(_tag(agent.REWARD_FIELD_NUMBER, FIXED32), ("reward", "<f4", ())),
        *(_tag(agent.DONE_FIELD_NUMBER, VARINT), ("done", "?", ())),
        *(_tag(agent.INTERRUPTED_FIELD_NUMBER, VARINT), ("interrupted", "?", ())),
        *(_tag(agent.ID_FIELD_NUMBER, VARINT), ("id", "u1", (ID_BYTES,))),
    ]
    if behavior.group_size:
        parts += [_tag(agent.GROUP_ID_FIELD_NUMBER, VARINT), ("group_id", "u1", (ID_BYTES,))]
        parts += [_tag(agent.GROUP_REWARD_FIELD_NUMBER, FIXED32), ("group_reward", "<f4", ())]
    if behavior.masked:
        choices = sum(behavior.branch_sizes)
        parts += _nested(agent.FORBIDDEN_FIELD_NUMBER, [("forbidden", "?", (choices,))])
    for index, sensor in enumerate(behavior.sensors):
        observation: list[Part] = [_describe(sensor).SerializeToString()]
        if not sensor.png:
            floats = _nested(
                wire.Floats.DATA_FIELD_NUMBER, [(f"sensor{index}", "<f4", sensor.shape)]
            )
            observation += _nested(wire.Observation.FLOATS_FIELD_NUMBER, floats)
        parts += _nested(agent.OBSERVATIONS_FIELD_NUMBER, observation)
    return _nested(wire.Agents.ENTRIES_FIELD_NUMBER, parts)


def _describe(sensor: Sensor) -> wire.Observation:
    shape = sensor.shape
    if len(shape) == 3:
        # Package 4.0.0 puts channels first in the shape, though they stay last in raw floats.
        shape = (shape[2], shape[0], shape[1])
    plane_targets = [0, 0, 0] if shape[0] == 1 else [0, 1, 2]
    return wire.Observation(
        name=sensor.name,
        shape=shape,
        dimension_properties=DIMENSION_PROPERTIES[len(shape)],
        type=int(sensor.goal),
        compressed=sensor.png,
        channel_mapping=plane_targets if sensor.png else [],
    )


def _png(image: np.ndarray | bytes) -> bytes:
    if isinstance(image, bytes):  # The scene has compressed it beforehand.
        return image
    file = io.BytesIO()
    rgb = np.broadcast_to(image, (*image.shape[:2], 3))
    Image.fromarray(rgb).save(file, "PNG", compress_level=1)
    return file.getvalue()


def _layout(parts: list[Part]) -> np.dtype:
    """A record type that names the columns and steps over the constant bytes."""
    fields, offset = {}, 0
    for part in parts:
        if not isinstance(part, bytes):
            fields[part[0]] = (np.dtype(part[1:]), offset)
        offset += _size(part)
    formats, offsets = zip(*fields.values(), strict=True)
    return np.dtype(
        {"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": offset}
    )


def _size(part: Part) -> int:
    return len(part) if isinstance(part, bytes) else np.dtype([part]).itemsize


def _nested(field: int, parts: list[Part]) -> list[Part]:
    return [_opening(field, sum(map(_size, parts))), *parts]


def _delimited(field: int, data: bytes) -> bytes:
    return _opening(field, len(data)) + data


@lru_cache(maxsize=1024)
def _opening(field: int, length: int) -> bytes:
    return _tag(field, DELIMITED) + _varint(length)


def _tag(field: int, wire_type: int) -> bytes:
    return _varint(field << 3 | wire_type)


def _varint(value: int) -> bytes:
    if value < 0x80:
        return bytes([value])
    return bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def _padded_varints(values: np.ndarray) -> np.ndarray:
    digits = values[:, None] >> 7 * np.arange(ID_BYTES) & 0x7F
    digits[:, :-1] |= 0x80
    return digits
