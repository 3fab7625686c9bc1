"""One freak value has little weight, and one that keeps coming is soon taken whole."""

import numpy as np
import pytest

from brainforge.models.inputs import Normalizer
from brainforge.trainers.data.outliers import OutlierLimit

USUAL = np.random.default_rng(0).normal(size=(2000, 1)).astype("f4")


def with_freak(value):
    return np.concatenate([USUAL, np.full((1, 1), value, "f4")])


def test_usual_values_pass_untouched():
    limit = OutlierLimit()
    assert all(limit.clip(values) is values for values in (USUAL, 3 * USUAL, 20 * USUAL))


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize("freak", [1e6, -3e38])
def test_a_freak_is_clipped_and_nothing_else_is(freak, is_first):
    limit = OutlierLimit()
    if not is_first:
        limit.clip(USUAL)
    clipped = limit.clip(with_freak(freak))
    assert np.array_equal(clipped[:-1], USUAL)
    assert 0 < clipped[-1, 0] * np.sign(freak) <= 10 * abs(USUAL).max()


def test_a_rare_large_reward_passes_whole_from_its_third_time():
    limit, rewards = OutlierLimit(), np.array([0.0] * 99 + [1000.0])
    assert [limit.clip(rewards)[-1] for _ in range(4)] == [10, 100, 1000, 1000]


def test_a_new_scale_passes_within_a_few_turns():
    limit, turns = OutlierLimit(), np.arange(10)
    limit.clip(np.ones(10), turns)
    assert limit.clip(np.full(10, 1e4), turns).tolist() == [10, 100, 1000] + [1e4] * 7


@pytest.mark.parametrize("is_first", [True, False])
def test_a_freak_leaves_a_normaliser_its_scale(is_first):
    normalizer = Normalizer(1, "test")
    for samples in [USUAL] * (not is_first) + [with_freak(1e6)]:
        normalizer.update(normalizer.winsorized(samples))
    assert normalizer.deviation.numpy() == pytest.approx(1, abs=0.4)


def test_a_normaliser_follows_a_lasting_change_of_scale():
    normalizer = Normalizer(1, "test")
    for samples in [USUAL] + [1000 * USUAL] * 8:
        normalizer.update(normalizer.winsorized(samples))
    assert 700 < normalizer.deviation.numpy() < 1000
