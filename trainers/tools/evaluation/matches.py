"""Ranks the models of a game with teams by letting them play each other.

Against itself, every model of a zero-sum game scores about 0, so its reward cannot rank it.
"""

import math
from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from brainforge.trainers.tools.evaluation.candidates import Candidate, ModelFiles
from brainforge.trainers.tools.evaluation.run import behaviors_of
from brainforge.unity_envs.steps import Brain

_MOST_RIVALS = 6  # on each side, so that the time grows no faster than the number of models
_MEAN_RATING = 1200.0


class Pairing(NamedTuple):
    own: Candidate
    rival: Candidate
    side: int


def pair_up(
    candidates: Sequence[Candidate], brains: Sequence[Brain], files: ModelFiles
) -> list[Pairing]:
    """Return the matches to play, or none if any candidate has no rival on another team."""
    first = min(brain.team for brain in brains)
    sides = [{b.name for b in brains if (b.team != first) == side} for side in (0, 1)]
    can_play = [
        [one for one in candidates if names & behaviors_of(one, brains, files).keys()]
        for names in sides
    ]
    pairings = []
    for side, (players, others) in enumerate(permutations(can_play)):
        for place, own in enumerate(players):
            rivals = [one for one in others[place:] + others[:place] if one != own]
            stride = math.ceil(len(rivals) / _MOST_RIVALS) or 1
            pairings += [Pairing(own, rival, side) for rival in rivals[::stride]]
    return pairings if {pairing.own for pairing in pairings} == set(candidates) else []


def ratings(results: Sequence[tuple[Pairing, np.ndarray]]) -> dict[Candidate, float]:
    """Return the Elo ratings that best explain the matches' results, of 1, 0 or -1.

    This is the Bradley-Terry model, fitted as in Hunter 2004, eq. 3. One more draw against an
    average player keeps the rating of an unbeaten model finite.
    """
    players = list(dict.fromkeys(pairing.own for pairing, _ in results))
    points = np.zeros((len(players), len(players)))
    for pairing, outcomes in results:
        own, rival = players.index(pairing.own), players.index(pairing.rival)
        points[own, rival] += np.sum(1 + outcomes) / 2
        points[rival, own] += np.sum(1 - outcomes) / 2
    games, strengths = points + points.T, np.ones(len(players))
    for _ in range(1000):
        expected = (games / np.add.outer(strengths, strengths)).sum(axis=1) + 1 / (strengths + 1)
        strengths = (points.sum(axis=1) + 0.5) / expected
    elo = 400 * np.log10(strengths)
    return dict(zip(players, (elo - elo.mean() + _MEAN_RATING).tolist(), strict=True))
