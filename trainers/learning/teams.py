"""Decides which team learns, across all behaviours with self-play, and rates its matches."""

import logging
from collections import deque
from collections.abc import Collection
from statistics import fmean
from typing import Any

import numpy as np

from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from brainforge.trainers.data.episodes import GroupEpisodes
from brainforge.trainers.learning.self_play import Rating, SelfPlay, rating_change
from brainforge.trainers.metrics.stats import Stats
from brainforge.unity_envs.wire.side_channels import Aggregation

logger = logging.getLogger(__name__)

_MATCHES_TO_CHECK = 30
_PAIRINGS_KEPT = 10_000  # A match that outlasts so many swaps is not rated.


class Teams:
    def __init__(self) -> None:
        self._wanted: int | None = None
        self._members: dict[int, list[SelfPlay]] = {}
        self._own_results = deque[float](maxlen=_MATCHES_TO_CHECK)
        self._opponent_results = deque[float](maxlen=_MATCHES_TO_CHECK)
        self._has_warned = False
        self._pairing = 0
        self._rivals: dict[int, list[Rating]] = {0: []}  # by pairing

    @property
    def learning(self) -> int | None:
        """The team that learns now: the first one seen, unless a change or a resume chose one."""
        if self._wanted in self._members or not self._members:
            return self._wanted
        return next(iter(self._members))

    def join(self, team: int, self_play: SelfPlay) -> None:
        self_play.join(team)
        self._members.setdefault(team, []).append(self_play)

    def update_pairing(self) -> int:
        """Return a number for the opponents that play now. It grows whenever they change."""
        others = [team for team in self._members if team != self.learning]
        rivals = [one.opponents[team].rating for team in others for one in self._members[team]]
        if rivals != self._rivals[self._pairing]:
            self._pairing += 1
            self._rivals[self._pairing] = rivals
            self._rivals.pop(self._pairing - _PAIRINGS_KEPT, None)
        return self._pairing

    def change(self, unfinished: Collection[int]) -> bool:
        """Let the next `unfinished` team learn, and return whether there was one."""
        teams = list(self._members)
        place = teams.index(self.learning) if self.learning in teams else 0
        waiting = [team for team in teams[place + 1 :] + teams[:place] if team in unfinished]
        if not waiting:
            return False
        self._wanted = waiting[0]
        for self_play in dict.fromkeys(one for team in self._members.values() for one in team):
            self_play.swap()
        logger.info("Team %d learns now.", self._wanted)
        return True

    def add_matches(self, learner: SelfPlay, matches: GroupEpisodes, stats: Stats) -> None:
        """Count and rate the matches that the learning team has finished, by who began them."""
        results = matches.results[~matches.interrupted]
        self._own_results.extend(results.tolist())
        self._check_results_oppose()
        for tag, result in (("Wins", 1), ("Draws", 0), ("Losses", -1)):
            stats.add(f"Self-play/{tag}", np.count_nonzero(results == result), Aggregation.SUM)
        pairings = matches.pairings[~matches.interrupted]
        for result, pairing in zip(results.tolist(), pairings.tolist(), strict=True):
            if rivals := self._rivals.get(pairing):
                theirs = fmean(rival.value for rival in rivals)
                change = rating_change(learner.rating.value, theirs, (result + 1) / 2)
                learner.rating.value += change
                for rival in rivals:
                    rival.value -= change / len(rivals)

    def add_opponent_matches(self, matches: GroupEpisodes) -> None:
        self._opponent_results.extend(matches.results[~matches.interrupted].tolist())
        self._check_results_oppose()

    def state(self) -> dict[str, Any]:
        return {"learning_team": self.learning}

    def restore(self, checkpoint: Checkpoint) -> None:
        self._wanted = checkpoint.state.get("learning_team")

    def _check_results_oppose(self) -> None:
        """Warn once if both sides keep winning, or both keep losing."""
        sides = self._own_results, self._opponent_results
        if self._has_warned or min(map(len, sides)) < _MATCHES_TO_CHECK:
            return
        if abs(sum(map(fmean, sides))) > 1.5:
            self._has_warned = True
            logger.warning(
                "Both teams end their episodes with rewards of the same sign, so ELO means "
                "nothing. Make the last reward positive for a win, negative for a loss, and 0 "
                "for a draw."
            )
