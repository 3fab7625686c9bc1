"""Turns one API-4 brain's agent entries into `Steps`."""

from collections.abc import Sequence

import numpy as np
from mlagents_envs.base_env import ActionSpec, BehaviorSpec, ObservationSpec

from brainforge.config.errors import UserError
from brainforge.unity_envs.steps import Brain, Steps
from brainforge.unity_envs.wire.codec import checked_actions
from brainforge.unity_envs.wire.proto import api4_pb2 as wire
from brainforge.unity_envs.wire.sensors import (
    CHANNELS_LAST,
    agent_size,
    check_step_size,
    decode_picture,
    map_channels,
    sensor_spec,
    wrong_size,
)

API_VERSION = "API-4"


class Api4AgentReader:
    """Decodes a brain's cameras and then its vector, which comes out one-hot if discrete."""

    def __init__(self, announced: wire.Brain) -> None:
        name, size = announced.name, announced.action_size
        actions = ActionSpec(size, ()) if announced.action_is_continuous else ActionSpec(0, (size,))
        self._cameras = [
            sensor_spec(
                f"camera_{i}", (each.height, each.width, 1 if each.grey else 3), CHANNELS_LAST
            )
            for i, each in enumerate(announced.cameras)
        ]
        self._frames = announced.stacked_vectors
        self._states = 0 if announced.vector_is_continuous else announced.vector_size
        width = announced.vector_size * self._frames
        self._vector = sensor_spec("vector", (width,), (1,)) if width else None
        sensors = [*self._cameras, self._vector] if self._vector else self._cameras
        self.brain = Brain(
            name, 0, BehaviorSpec(sensors, checked_actions(name, actions)), API_VERSION
        )
        self._choices = sum(actions.discrete_branches)
        self._agent_size = agent_size(self.brain.spec)

    def decisions(self, entries: Sequence[wire.Agent], rewards: list[float], offset: int) -> Steps:
        check_step_size(self.brain.name, count := len(entries), self._agent_size)
        return Steps(
            self.brain,
            done=False,
            ids=np.array([entry.id + offset for entry in entries], np.int64),
            observations=self._observations(entries),
            allowed=np.ones((count, self._choices), bool),
            rewards=np.array(rewards, np.float32),
            interrupted=np.zeros(count, bool),
            group_ids=np.zeros(count, np.int64),
            group_rewards=np.zeros(count, np.float32),
        )

    def _observations(self, entries: Sequence[wire.Agent]) -> list[np.ndarray]:
        if (counts := {len(entry.pictures) for entry in entries}) != {len(self._cameras)}:
            raise UserError(
                f"The brain {self.brain.name!r} has {len(self._cameras)} cameras, but its agents "
                f"sent {sorted(counts)} pictures. Give each agent one camera for each of them."
            )
        columns = [
            _read_pictures([entry.pictures[index] for entry in entries], camera)
            for index, camera in enumerate(self._cameras)
        ]
        if self._vector:
            columns.append(self._read_vectors([entry.vector for entry in entries], self._vector))
        return columns

    def _read_vectors(self, chunks: list[bytes], sensor: ObservationSpec) -> np.ndarray:
        width = self._frames if self._states else sensor.shape[0]
        if wrong := set(map(len, chunks)) - {4 * width}:
            raise wrong_size(sensor, f"{min(wrong) // 4} numbers in place of {width}")
        floats = np.frombuffer(b"".join(chunks), "<f4").reshape(len(chunks), width)
        return self._one_hot(floats) if self._states else floats

    def _one_hot(self, states: np.ndarray) -> np.ndarray:
        matches = states[..., np.newaxis] == np.arange(self._states)
        is_finite = np.isfinite(states)
        if len(wrong := states[is_finite & ~matches.any(axis=2)]):
            raise UserError(
                f"An agent of {self.brain.name!r} observed the state {wrong[0]:g}, but its brain "
                f"has the states 0 to {self._states - 1}. Raise the brain's Space Size, or make "
                "its Space Type continuous."
            )
        # NaN stays NaN, to be dealt with as in any other sensor.
        one_hot = np.where(is_finite[..., np.newaxis], matches, np.float32(np.nan))
        return one_hot.reshape(len(states), -1)


def _read_pictures(files: list[bytes], camera: ObservationSpec) -> np.ndarray:
    pixels = np.stack([decode_picture(file, camera) for file in files])
    return map_channels(pixels, [0, 0, 0], 1) if camera.shape[2] == 1 else pixels
