"""Converts a scene's columns to protobuf bytes and back, with no Python loop over agents."""

import io
import math
from collections.abc import Mapping
from itertools import pairwise

import numpy as np
from PIL import Image

from brainforge.unity_envs.scenes.scene import Behavior, Entries, Sensor
from brainforge.unity_envs.steps import Actions, join_actions
from brainforge.unity_envs.wire.byte_table import (
    FIXED32,
    VARINT,
    ByteTable,
    Part,
    delimited,
    nested,
    padded_varints,
    tag,
)
from brainforge.unity_envs.wire.proto import exchange_pb2 as wire
from brainforge.unity_envs.wire.protocol import STATUS_OK

ID_BYTES = 4
DIMENSION_PROPERTIES = {1: [1], 2: [4, 1], 3: [1, 2, 2]}  # By rank: vector, buffer, image.


class SceneCodec:
    def __init__(self, behavior: Behavior, agents: int) -> None:
        self._behavior = behavior
        self._header = wire.Message(header=wire.Header(status=STATUS_OK)).SerializeToString()
        self._keys = behavior.teams
        self._team_borders = np.arange(0, agents + 1, agents // len(behavior.teams))
        self._key_fields = [delimited(1, key.encode()) for key in self._keys]
        self._cameras = [index for index, sensor in enumerate(behavior.sensors) if sensor.png]
        self._sensor_names = [f"sensor{index}" for index in range(len(behavior.sensors))]
        self._tables = {done: ByteTable(_entry_parts(behavior, done)) for done in (False, True)}
        ids = np.arange(agents)
        groups = 1 + ids // max(behavior.group_size, 1)  # 0 is no group.
        self._ids, self._group_ids = padded_varints(np.stack([ids, groups]), ID_BYTES).astype("u1")

    def announcement(self) -> bytes:
        """Return the behaviours, to append to the first request: joined messages merge."""
        size, sizes = self._behavior.continuous_size, self._behavior.branch_sizes
        spec = wire.ActionSpec(continuous_size=size, branch_count=len(sizes), branch_sizes=sizes)
        behaviors = [wire.Behavior(name=k, is_training=True, action_spec=spec) for k in self._keys]
        request = wire.Request(hello=wire.PlayerHello(behaviors=behaviors))
        return wire.Message(request=request).SerializeToString()

    def request(self, batches: list[Entries], side_channel: bytes = b"") -> bytes:
        step = b""
        for key_field, *agents in zip(self._key_fields, *map(self._by_team, batches), strict=True):
            team = key_field + delimited(2, b"".join(agents))
            step += delimited(wire.Step.AGENTS_FIELD_NUMBER, team)
        if side_channel:
            step += delimited(wire.Step.SIDE_CHANNEL_FIELD_NUMBER, side_channel)
        request = delimited(wire.Request.STEP_FIELD_NUMBER, step)
        return self._header + delimited(wire.Message.REQUEST_FIELD_NUMBER, request)

    def _by_team(self, entries: Entries) -> list[bytes]:
        table = self._tables[entries.done].fill(
            len(entries.ids),
            id=self._ids.take(entries.ids, axis=0),
            reward=entries.rewards,
            interrupted=entries.interrupted,
            forbidden=entries.forbidden,
            group_id=self._group_ids.take(entries.ids, axis=0),
            group_reward=entries.group_rewards,
            **dict(zip(self._sensor_names, entries.observations, strict=True)),
        )
        teams = self._team_rows(entries.ids)
        if self._cameras:
            return [self._with_pngs(table[rows].tobytes(), entries, rows) for rows in teams]
        return [table[rows].tobytes() for rows in teams]

    def _with_pngs(self, encoded: bytes, entries: Entries, rows: slice) -> bytes:
        """Add the PNG files one by one, since they vary in length. Compressing costs far more."""
        agents = wire.Agents.FromString(encoded)
        for index in self._cameras:
            for agent, image in zip(agents.entries, entries.observations[index][rows], strict=True):
                agent.observations[index].pngs = _png(image)
        return agents.SerializeToString()

    def actions(self, by_team: Mapping[str, bytes], ids: np.ndarray) -> Actions:
        """Return a row of actions for each of the `ids` that asked for a decision."""
        teams = [
            _decode_actions(by_team.get(key, b""), self._behavior, rows.stop - rows.start)
            for key, rows in zip(self._keys, self._team_rows(ids), strict=True)
        ]
        return join_actions(teams)

    def _team_rows(self, ids: np.ndarray) -> list[slice]:
        """Return the slice of the sorted `ids` that belongs to each team."""
        if len(self._team_borders) == 2:
            return [slice(0, len(ids))]
        return [slice(*ends) for ends in pairwise(ids.searchsorted(self._team_borders).tolist())]


def _decode_actions(encoded: bytes, behavior: Behavior, agents: int) -> Actions:
    """Decode one team's list of actions. As in Unity, an empty list means all zeros."""
    columns = wire.MergedActions.FromString(encoded).columns
    shapes = (agents, behavior.continuous_size), (agents, len(behavior.branch_sizes))
    if not encoded:
        return Actions(np.zeros(shapes[0], np.float32), np.zeros(shapes[1], np.int32))

    continuous = np.asarray(columns.continuous or (), np.float32)
    discrete = np.asarray(columns.discrete or (), np.int32)
    try:
        return Actions(continuous.reshape(shapes[0]), discrete.reshape(shapes[1]))
    except ValueError:
        raise ValueError(
            f"The trainer sent {continuous.size} continuous and {discrete.size} discrete values "
            f"for {behavior.name}, which needs {math.prod(shapes[0])} and {math.prod(shapes[1])}."
        ) from None


def _entry_parts(behavior: Behavior, done: bool) -> list[Part]:
    agent = wire.Agent
    parts: list[Part] = [tag(agent.REWARD_FIELD_NUMBER, FIXED32), ("reward", "<f4", ())]
    parts += [tag(agent.ID_FIELD_NUMBER, VARINT), ("id", "u1", (ID_BYTES,))]
    if done:
        parts += [agent(done=True).SerializeToString()]
        parts += [tag(agent.INTERRUPTED_FIELD_NUMBER, VARINT), ("interrupted", "?", ())]
    if behavior.group_size:
        parts += [tag(agent.GROUP_ID_FIELD_NUMBER, VARINT), ("group_id", "u1", (ID_BYTES,))]
        parts += [tag(agent.GROUP_REWARD_FIELD_NUMBER, FIXED32), ("group_reward", "<f4", ())]
    if behavior.masked and not done:
        choices = sum(behavior.branch_sizes)
        parts += nested(agent.FORBIDDEN_FIELD_NUMBER, [("forbidden", "?", (choices,))])
    for index, sensor in enumerate(behavior.sensors):
        observation: list[Part] = [_describe(sensor).SerializeToString()]
        if not sensor.png:
            column = (f"sensor{index}", "<f4", sensor.shape)
            floats = nested(wire.Floats.DATA_FIELD_NUMBER, [column])
            observation += nested(wire.Observation.FLOATS_FIELD_NUMBER, floats)
        parts += nested(agent.OBSERVATIONS_FIELD_NUMBER, observation)
    return nested(wire.Agents.ENTRIES_FIELD_NUMBER, parts)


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
