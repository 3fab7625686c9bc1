"""Which team learns, across all behaviours with self-play, and how its games are rated."""

import logging
from statistics import fmean

import numpy as np

from brainforge.trainers.data.rollout_buffer import Episodes
from brainforge.trainers.learning.self_play import SelfPlay, rating_change
from brainforge.trainers.metrics.stats import Stats
from brainforge.unity_envs.wire.side_channels import Aggregation

logger = logging.getLogger(__name__)

_GAMES_TO_JUDGE = 30


class Teams:
    def __init__(self, learning: int | None = None) -> None:
        """`learning` is the team that a resumed run was teaching. Otherwise the first seen is."""
        self._wanted = learning
        self._members: dict[int, list[SelfPlay]] = {}
        self._signs: dict[bool, list[float]] = {True: [], False: []}  # by whether it was learning
        self._has_warned = False

    @property
    def learning(self) -> int | None:
        if self._wanted in self._members or not self._members:
            return self._wanted
        return next(iter(self._members))

    def join(self, team: int, self_play: SelfPlay) -> None:
        self_play.join(team)
        self._members.setdefault(team, []).append(self_play)

    def change(self) -> bool:
        """Has the next team learn, if there is another. The game must then be reset."""
        teams = list(self._members)
        if len(teams) < 2 or self.learning is None:
            return False
        self._wanted = teams[(teams.index(self.learning) + 1) % len(teams)]
        for self_play in dict.fromkeys(one for team in self._members.values() for one in team):
            self_play.swap()
        logger.info("Team %d learns now.", self._wanted)
        return True

    def score(self, learner: SelfPlay, episodes: Episodes, stats: Stats) -> None:
        """Rates the games that these episodes of the learning team end."""
        signs = self.note(episodes, learning=True)
        for tag, sign in (("Wins", 1), ("Draws", 0), ("Losses", -1)):
            stats.add(f"Self-play/{tag}", signs == sign, Aggregation.SUM)
        rivals = [
            (self_play, self_play.opponents[team])
            for team, members in self._members.items()
            for self_play in members
            if team != self.learning
        ]
        for sign in signs.tolist() if rivals else []:
            theirs = fmean(self_play.rating(opponent) for self_play, opponent in rivals)
            change = rating_change(learner.record.elo, theirs, (sign + 1) / 2)
            learner.record.elo += change
            for self_play, opponent in rivals:
                self_play.rate(opponent, -change)

    def note(self, episodes: Episodes, learning: bool) -> np.ndarray:
        """The sign of each game's last reward. Between two sides they should cancel out."""
        signs = np.sign(episodes.last_rewards[episodes.group_is_over & ~episodes.interrupted])
        seen = self._signs[learning]
        seen[:] = [*seen, *signs.tolist()][-_GAMES_TO_JUDGE:]
        if self._has_warned or min(map(len, self._signs.values())) < _GAMES_TO_JUDGE:
            return signs
        if abs(sum(map(fmean, self._signs.values()))) > 1.5:
            self._has_warned = True
            logger.warning(
                "Both teams end their episodes with rewards of the same sign, so ELO means "
                "nothing. Make the last reward positive for a win, negative for a loss, and 0 "
                "for a draw."
            )
        return signs
