"""Which episodes count, and what they add up to."""

from itertools import count

import numpy as np
import pytest

from brainforge.trainers.data.episodes import EpisodeTracker, join_rows
from brainforge.trainers.tools.evaluation.episode_sampler import EpisodeSampler
from brainforge.trainers.tools.evaluation.scores import interval
from brainforge.unity_envs.pool import Turn
from support.specs import in_group, make_brain, make_steps

BRAIN = make_brain()


class Game:
    def __init__(self, wanted, longest=1000):
        self.tracker, self.sampler = EpisodeTracker(longest), EpisodeSampler(wanted, seed=0)

    def turn(self, *entries, vanished=()):
        ended = [episodes.groups for steps in entries if (episodes := self.tracker.add(steps))]
        self.tracker.end_turn(Turn(vanished=list(vanished)))
        self.sampler.update(ended, self.tracker.open_groups(BRAIN.key))

    @property
    def counted(self):
        return join_rows(self.sampler.episodes)


def play(wanted, lengths, agents=20, come_and_go=False, longest=1000):
    """Each step pays 1, and `lengths(place)` draws an episode's. Returns those that count."""
    game, new_ids = Game(wanted, longest), count(agents)
    ids, left = np.arange(agents), np.array([lengths(place) for place in range(agents)])
    game.turn(make_steps(BRAIN, ids))
    while not game.sampler.is_full:
        left -= 1
        (ended,) = np.nonzero(left == 0)
        turn = [make_steps(BRAIN, ids[ended], [], 1.0, done=True)] if len(ended) else []
        for place in ended:
            left[place], ids[place] = lengths(place), next(new_ids) if come_and_go else place
        game.turn(*turn, make_steps(BRAIN, ids, [], ~np.isin(np.arange(agents), ended)))
    assert len(game.counted.ids) == wanted
    return game.counted


def test_a_fast_agent_has_no_more_say_than_a_slow_one():
    episodes = play(10, lambda place: 1 if place else 9, agents=2)
    assert sorted(episodes.mean_rewards) == [1] * 5 + [9] * 5


@pytest.mark.parametrize("come_and_go", [False, True])
def test_long_episodes_count_as_often_as_they_begin(come_and_go):
    random = np.random.default_rng(0)
    runs = [play(30, lambda _: random.choice([1, 21]), come_and_go=come_and_go) for _ in range(30)]
    # The first 30 to end would have a mean of about 7. The standard error is 10 / √900.
    assert join_rows(runs).mean_rewards.mean() == pytest.approx(11, abs=1)


def test_an_endless_episode_is_cut_and_marked():
    episodes = play(3, lambda _: 10**9, agents=3, longest=5)
    assert (episodes.mean_rewards == 5).all() and (episodes.lengths == 5).all()
    assert episodes.was_cut.all()


def test_the_share_of_an_agent_that_leaves_goes_to_the_others():
    game = Game(4)
    game.turn(make_steps(BRAIN, [1, 2, 3]))
    game.turn(make_steps(BRAIN, [2], rewards=2, done=True), vanished=[3])  # 2 is destroyed.
    for _ in range(5):
        game.turn(make_steps(BRAIN, [1], rewards=1, done=True), make_steps(BRAIN, [1]))
    assert game.counted.mean_rewards.tolist() == [2, 1, 1, 1]


def test_a_member_that_comes_back_does_not_start_an_episode_of_its_own():
    def members(ids, own=0.0, shared=0.0, done=False):
        return in_group(make_steps(BRAIN, ids, rewards=own, done=done), 7, shared)

    game = Game(2)
    game.turn(members([1, 2]))
    for _ in range(2):
        game.turn(members([1], own=-1, done=True), members([1, 2], shared=[0, 1]))
    assert game.sampler.count == 0
    game.turn(members([1, 2], shared=2, done=True))
    counted = game.counted
    assert np.ravel([counted.mean_rewards, counted.returns, counted.results]).tolist() == [
        -0.5,
        4,
        1,
    ]


def test_the_interval_is_students():
    assert interval([3.0]) is None
    assert interval([0.0, 2.0]) == pytest.approx((1 - 12.706, 1 + 12.706))  # s / √n = 1
    # Mean 1, s / √n = √(10 / 9) / √10 = 1 / 3, and t = 2.262 for 9 degrees of freedom.
    assert interval([0.0, 2.0] * 5) == pytest.approx((1 - 0.754, 1 + 0.754), abs=1e-3)
