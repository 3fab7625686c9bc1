"""Decides which team learns, across all behaviours with self-play, and rates its matches."""

import logging
from collections import deque
from statistics import fmean
from typing import Any

import numpy as np

from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from brainforge.trainers.data.episodes import GroupEpisodes
from brainforge.trainers.learning.self_play import LATEST, SelfPlay, rating_change
from brainforge.trainers.metrics.stats import Stats
from brainforge.unity_envs.wire.side_channels import Aggregation

logger = logging.getLogger(__name__)

_MATCHES_TO_CHECK = 30


class Teams:
    def __init__(self) -> None:
        self._wanted: int | None = None
        self._members: dict[int, list[SelfPlay]] = {}
        self._own_results = deque[float](maxlen=_MATCHES_TO_CHECK)
        self._opponent_results = deque[float](maxlen=_MATCHES_TO_CHECK)
        self._has_warned = False

    @property
    def learning(self) -> int | None:
        """The team that learns now: the first one seen, unless a change or a resume chose one."""
        if self._wanted in self._members or not self._members:
            return self._wanted
        return next(iter(self._members))

    def join(self, team: int, self_play: SelfPlay) -> None:
        self_play.join(team)
        self._members.setdefault(team, []).append(self_play)

    def change(self) -> bool:
        """Let the next team learn, and return whether there was one. If so, reset the game."""
        teams = list(self._members)
        if len(teams) < 2 or self.learning is None:
            return False
        self._wanted = teams[(teams.index(self.learning) + 1) % len(teams)]
        for self_play in dict.fromkeys(one for team in self._members.values() for one in team):
            self_play.swap()
        logger.info("Team %d learns now.", self._wanted)
        return True

    def add_matches(self, learner: SelfPlay, matches: GroupEpisodes, stats: Stats) -> None:
        """Count and rate the matches that the learning team has finished."""
        results = matches.results[~matches.interrupted]
        self._own_results.extend(results.tolist())
        self._check_results_oppose()
        for tag, result in (("Wins", 1), ("Draws", 0), ("Losses", -1)):
            stats.add(f"Self-play/{tag}", np.count_nonzero(results == result), Aggregation.SUM)
        others = [team for team in self._members if team != self.learning]
        rivals = [(one, one.opponents[t].snapshot) for t in others for one in self._members[t]]
        for result in results.tolist() if rivals else []:
            theirs = fmean(self_play.rating(snapshot) for self_play, snapshot in rivals)
            change = rating_change(learner.elo, theirs, (result + 1) / 2)
            learner.change_rating(LATEST, change)
            for self_play, snapshot in rivals:
                self_play.change_rating(snapshot, -change)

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
