"""Chooses which of a behaviour's episodes count towards its score."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from brainforge.trainers.data.episodes import GroupEpisodes
from brainforge.trainers.data.experience import take


class EpisodeSampler:
    """Chooses each episode as it begins, since the short ones finish first and would bias a mean.

    Each agent or group gets an equal share, however fast it plays.
    """

    def __init__(self, wanted: int, seed: int) -> None:
        self.episodes: list[GroupEpisodes] = []
        """The chosen episodes that have ended."""
        self.count = 0
        self._wanted, self._random = wanted, np.random.default_rng(seed)
        self._playing: set[int] = set()
        self._chosen: set[int] = set()
        self._shares = Counter[int]()  # how many episodes of each group were chosen

    @property
    def is_full(self) -> bool:
        return self.count >= self._wanted

    def update(self, ended: Sequence[GroupEpisodes], playing: Sequence[int]) -> None:
        """Take the episodes that a turn has ended, and the groups that are in one after it."""
        for groups in ended:
            ids = groups.ids.tolist()
            if rows := [row for row, id_ in enumerate(ids) if id_ in self._chosen]:
                self.episodes.append(take(groups, rows))
                self.count += len(rows)
            self._chosen.difference_update(ids)
            self._playing.difference_update(ids)
        begun = [id_ for id_ in playing if id_ not in self._playing]
        self._playing = set(playing)
        # Later episodes take the places of those whose agents left in the middle.
        self._shares.subtract(self._chosen - self._playing)
        self._chosen &= self._playing
        if begun and (places := self._wanted - self.count - len(self._chosen)):
            share = math.ceil(self._wanted / len(playing))
            due = [id_ for id_ in begun if self._shares[id_] < share]
            self._random.shuffle(due)  # Otherwise the last places would always go to one team.
            self._shares.update(due[:places])
            self._chosen.update(due[:places])
