"""Which episodes count, and what they add up to."""

from dataclasses import replace
from itertools import count
from statistics import fmean

import numpy as np
import pytest

from brainforge.trainers.tools.evaluation.scores import interval
from brainforge.trainers.tools.evaluation.tally import Tally
from support.specs import make_brain, make_steps

BRAIN = make_brain()


def play(wanted, lengths, agents=20, come_and_go=False, longest=1000):
    """Each step pays 1, and `lengths(seat)` draws an episode's. Returns the rewards that count."""
    tally, new_ids = Tally(wanted, longest, seed=0), count(agents)
    ids, left = np.arange(agents), np.array([lengths(seat) for seat in range(agents)])
    tally.add([make_steps(BRAIN, ids)])
    while not tally.is_full:
        left -= 1
        (ended,) = np.nonzero(left == 0)
        turn = [make_steps(BRAIN, ids[ended], [], 1.0, done=True)] if len(ended) else []
        for seat in ended:
            left[seat], ids[seat] = lengths(seat), next(new_ids) if come_and_go else seat
        rewards = ~np.isin(np.arange(agents), ended)
        tally.add([*turn, make_steps(BRAIN, ids, [], rewards)])
    assert len(tally.outcomes) == wanted
    return tally.outcomes


def test_a_fast_agent_has_no_more_say_than_a_slow_one():
    outcomes = play(10, lambda seat: 1 if seat else 9, agents=2)
    assert sorted(outcome.reward for outcome in outcomes) == [1] * 5 + [9] * 5


@pytest.mark.parametrize("come_and_go", [False, True])
def test_long_episodes_count_as_often_as_they_begin(come_and_go):
    random = np.random.default_rng(0)
    runs = [play(30, lambda _: random.choice([1, 21]), come_and_go=come_and_go) for _ in range(30)]
    # The first 30 to end would have a mean of about 7. The standard error is 10 / √900.
    assert fmean(x.reward for outcomes in runs for x in outcomes) == pytest.approx(11, abs=1)


def test_an_endless_episode_is_cut_and_marked():
    outcomes = play(3, lambda _: 10**9, agents=3, longest=5)
    assert {(x.reward, x.length, x.was_cut) for x in outcomes} == {(5, 5, True)}


def test_the_share_of_an_agent_that_leaves_goes_to_the_others():
    tally = Tally(4, 100, seed=0)
    tally.add([make_steps(BRAIN, [1, 2, 3])])
    tally.add([make_steps(BRAIN, [2], rewards=2, done=True)])  # and is destroyed
    tally.forget([3], rounds=[])
    for _ in range(5):
        tally.add([make_steps(BRAIN, [1], rewards=1, done=True), make_steps(BRAIN, [1])])
    assert [outcome.reward for outcome in tally.outcomes] == [2, 1, 1, 1]


def test_a_groups_episode_counts_once_with_its_whole_reward():
    def member_steps(ids, own=0.0, shared=0.0, done=False):
        steps = make_steps(BRAIN, ids, rewards=own, done=done)
        return replace(
            steps, group_ids=steps.group_ids + 7, group_rewards=steps.rewards * 0 + shared
        )

    tally = Tally(1, 100, seed=0)
    tally.add([member_steps([1, 2])])
    tally.add([member_steps([1], own=-1, shared=1, done=True), member_steps([2], shared=1)])
    assert not tally.is_full
    tally.add([member_steps([2], shared=3, done=True)])
    [outcome] = tally.outcomes
    assert (outcome.reward, outcome.group_reward, outcome.result) == (-0.5, 4, 1)


def test_the_interval_is_students():
    assert interval([3.0]) is None
    assert interval([0.0, 2.0]) == pytest.approx((1 - 12.706, 1 + 12.706))  # s / √n = 1
    # Mean 1, s / √n = √(10 / 9) / √10 = 1 / 3, and t = 2.262 for 9 degrees of freedom.
    assert interval([0.0, 2.0] * 5) == pytest.approx((1 - 0.754, 1 + 0.754), abs=1e-3)
