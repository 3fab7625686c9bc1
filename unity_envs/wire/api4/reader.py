"""Turns one API-4 brain's agent entries into `Steps`, and follows its agents' episodes.

Unity resets a finished agent before it reports it. So a `done` entry is both the end of an
episode, whose last observation is never sent, and the first decision of the next.
"""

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
MAX_MISSED_STEPS = 2000
"""Unity does not report that an agent has left. One counts as gone after missing between this
many and twice as many of its brain's steps."""


class Api4AgentReader:
    """Decodes a brain's cameras and then its vector, which comes out one-hot if discrete."""

    def __init__(self, announced: wire.Brain) -> None:
        name, size = announced.name, announced.action_size
        actions = ActionSpec(size, ()) if announced.action_is_continuous else ActionSpec(0, (size,))
        shapes = [(each.height, each.width, 1 if each.grey else 3) for each in announced.cameras]
        self._cameras = [sensor_spec(f"camera_{i}", s, CHANNELS_LAST) for i, s in enumerate(shapes)]
        self._frames = announced.stacked_vectors
        self._states = 0 if announced.vector_is_continuous else announced.vector_size
        width = announced.vector_size * self._frames
        self._vector = sensor_spec("vector", (width,), (1,)) if width else None
        sensors = [*self._cameras, self._vector] if self._vector else self._cameras
        spec = BehaviorSpec(sensors, checked_actions(name, actions))
        self.brain = Brain(name, 0, spec, API_VERSION)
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
        columns = []
        for index, camera in enumerate(self._cameras):
            pixels = np.stack([decode_picture(entry.pictures[index], camera) for entry in entries])
            columns.append(map_channels(pixels, [0, 0, 0], 1) if camera.shape[2] == 1 else pixels)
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


class AgentTracker:
    """Keeps each agent's latest entry, to split `done` entries into an end and a decision."""

    def __init__(self, reader: Api4AgentReader) -> None:
        self._reader = reader
        self.clear()

    def clear(self) -> None:
        """Forget all agents at a reset, so that their stale `done` and reward are ignored."""
        self.in_first_episode: set[int] = set()
        """The agents that were there at the reset and have not finished an episode since."""
        self._latest: dict[int, wire.Agent] = {}
        self._missing: set[int] = set()
        self._steps = 0

    def read(self, entries: Sequence[wire.Agent], id_offset: int) -> list[Steps]:
        """Return the terminal steps, if there are any, and then a decision for every entry."""
        latest, ids = self._latest, [entry.id for entry in entries]
        if not self._steps:
            self.in_first_episode.update(ids)
        ended = [entry for entry in entries if entry.done and entry.id in latest]
        steps = [self._end_episodes(ended, id_offset)] if ended else []
        rewards = [each.reward if each.id in latest and not each.done else 0 for each in entries]
        steps.append(self._reader.decisions(entries, rewards, id_offset))

        latest.update(zip(ids, entries, strict=True))
        self._missing.difference_update(ids)
        self._steps += 1
        return steps

    def _end_episodes(self, entries: list[wire.Agent], id_offset: int) -> Steps:
        """End episodes on their previous observation, so that a time limit can bootstrap."""
        self.in_first_episode.difference_update(entry.id for entry in entries)
        previous = [self._latest[entry.id] for entry in entries]
        steps = self._reader.decisions(previous, [entry.reward for entry in entries], id_offset)
        steps.done, steps.interrupted = True, np.array([entry.interrupted for entry in entries])
        return steps

    def pop_vanished(self) -> set[int]:
        """Every `MAX_MISSED_STEPS`, forget and return the agents unseen since the last time."""
        if self._steps % MAX_MISSED_STEPS:
            return set()
        gone = self._missing
        self._latest = {id_: entry for id_, entry in self._latest.items() if id_ not in gone}
        self._missing = set(self._latest)
        self.in_first_episode -= gone
        return gone
