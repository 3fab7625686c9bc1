"""Follows one API-4 brain's agents through their episodes.

Unity resets a finished agent before it reports it. So a `done` entry is both the end of an
episode, whose last observation is never sent, and the first decision of the next.
"""

from collections.abc import Sequence

import numpy as np

from brainforge.unity_envs.steps import Steps
from brainforge.unity_envs.wire.api4.reader import Api4AgentReader
from brainforge.unity_envs.wire.proto import api4_pb2 as wire

MAX_MISSED_STEPS = 2000
"""Unity does not report that an agent has left. One counts as gone after missing between this
many and twice as many of its brain's steps."""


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
        rewards = [
            entry.reward if entry.id in latest and not entry.done else 0 for entry in entries
        ]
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
