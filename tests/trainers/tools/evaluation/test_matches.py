"""Models of a game with teams are ranked by how they do against each other."""

import numpy as np
import pytest

from brainforge.trainers.tools.evaluation.matches import Pairing, ratings


def record(wins, losses):
    return np.array([1] * wins + [-1] * losses)


def test_ten_wins_in_eleven_are_400_points():
    rated = ratings(
        [(Pairing("a", "b", 0), record(5000, 500)), (Pairing("b", "a", 0), record(500, 5000))]
    )
    assert rated == pytest.approx({"a": 1400, "b": 1000}, abs=1)


def test_an_unbeaten_model_is_first_with_a_finite_rating():
    order = ["best", "middle", "worst"]
    results = [
        (Pairing(own, rival, 0), record(20, 0) if place < other else record(0, 20))
        for place, own in enumerate(order)
        for other, rival in enumerate(order)
        if own != rival
    ]
    rated = ratings(results)
    assert 2500 > rated["best"] > rated["middle"] > rated["worst"] > 0
