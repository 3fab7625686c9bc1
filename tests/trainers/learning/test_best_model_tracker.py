"""Which weights are the best, and when a run stops."""

from types import SimpleNamespace

import numpy as np

from brainforge.config.sections.behavior import BehaviorSettings
from brainforge.trainers.data.episodes import Episodes
from brainforge.trainers.data.experience import take
from brainforge.trainers.learning.best_model import BestModelTracker
from brainforge.trainers.learning.early_stopping import EarlyStopping
from support.specs import play_episodes


class Training:
    def __init__(self, **settings):
        self.step, self.buffer = 0, SimpleNamespace(unfinished_steps=0)
        self.curriculum = SimpleNamespace(lessons={"size": 0}, lesson=0)
        self.tracker = BestModelTracker(100, self.buffer, self.curriculum, 0)
        self.stopping = EarlyStopping(BehaviorSettings(**settings))

    def play(self, reward, count=100, returns=(), elo=None, is_last=False):
        """1,000 steps. Returns the best step so far."""
        agents, groups = play_episodes([reward] * count)
        self.tracker.add_episodes(
            Episodes(
                agents, take(groups, np.arange(len(returns)))._replace(returns=np.array(returns))
            )
        )
        self.step += 1000
        if score := self.tracker.update(self.step, elo, is_last):
            self.stopping.add_score(score)
        return self.tracker.best and self.tracker.best.step


def test_the_best_is_the_highest_and_of_equals_the_latest():
    run = Training()
    assert [run.play(reward) for reward in (1, 3, 2, 3, 0)] == [1000, 2000, 2000, 4000, 4000]


def test_a_few_lucky_episodes_are_weighed_with_those_before():
    run = Training()
    assert run.play(50, count=5) is None
    assert run.play(0, count=95) == 2000
    assert run.play(5) == 3000
    run.play(0)
    assert run.play(50, count=5) == 3000  # 250 / 105


def test_no_score_is_given_while_only_short_episodes_have_ended():
    run = Training(stop_at_reward=0.9)
    run.buffer.unfinished_steps = 700
    assert (run.play(1), run.stopping.reason) == (None, None)
    run.buffer.unfinished_steps = 0
    run.play(0, count=300)
    assert run.tracker.best.reward == 0.25


def test_a_short_run_has_a_best_that_any_full_score_replaces():
    run = Training()
    assert run.play(9, count=3, is_last=True) == 1000
    assert run.play(1) == 2000


def test_self_play_goes_by_elo_and_groups_by_their_whole_episodes():
    run = Training()
    assert [run.play(1, elo=1210), run.play(-1, elo=1220)] == [1000, 2000]
    run = Training()
    run.play(0, count=50)  # members that dropped out
    run.play(0, count=50, returns=[2] * 50)
    assert run.tracker.best.reward == 2


def test_each_lesson_has_its_own_best():
    run = Training()
    assert run.play(9) == 1000
    run.curriculum.lessons["size"] = 1
    assert run.play(9) == 1000  # Some of these are from the old lesson.
    assert run.play(1) == 3000


def test_a_run_stops_once_it_reaches_the_reward():
    run = Training(stop_at_reward=5)
    assert (run.play(4.5), run.stopping.reason) == (1000, None)
    run.play(5)
    assert "stop_at_reward" in run.stopping.reason


def test_a_plateau_is_counted_from_the_last_gain_that_was_large_enough():
    run = Training(stop_on_plateau=3000, plateau_gain=0.5)
    for reward in (1, 2, 2.1, 2.2):
        run.play(reward)
        assert run.stopping.reason is None
    assert run.play(2.3) == 5000
    assert "not improved in 3000 steps" in run.stopping.reason
