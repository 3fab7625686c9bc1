"""Which weights are the best, and when a run stops."""

from types import SimpleNamespace

import numpy as np

from brainforge.config.settings import BehaviorSettings
from brainforge.trainers.data.rollout_buffer import Episodes
from brainforge.trainers.learning.best_model import BestModelTracker


class Training:
    def __init__(self, **settings):
        self.step, self.recorder = 0, SimpleNamespace(unfinished_steps=0)
        self.curriculum = SimpleNamespace(lessons={"size": 0}, is_in_last_lessons=True)
        self.judge = BestModelTracker(
            BehaviorSettings(**settings), self.recorder, self.curriculum, 0, None
        )

    def play(self, reward, count=100, shared=0.0, whole=True, elo=None, is_last=False):
        """1,000 steps. Returns the best step so far."""
        ones, flags = np.ones(count), np.ones(count, bool)
        self.judge.note(
            Episodes(reward * ones, shared * ones, ones, ones, ~flags, flags, *[flags & whole] * 2)
        )
        self.step += 1000
        self.judge.new_best(self.step, elo, is_last)
        return self.judge.best and self.judge.best.step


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


def test_no_verdict_is_given_while_only_short_episodes_have_ended():
    run = Training(stop_at_reward=0.9)
    run.recorder.unfinished_steps = 700
    assert (run.play(1), run.judge.reason_to_stop) == (None, None)
    run.recorder.unfinished_steps = 0
    run.play(0, count=300)
    assert run.judge.best.reward == 0.25


def test_a_short_run_has_a_best_that_any_sound_verdict_replaces():
    run = Training()
    assert run.play(9, count=3, is_last=True) == 1000
    assert run.play(1) == 2000


def test_self_play_goes_by_elo_and_groups_by_their_whole_episodes():
    run = Training()
    assert [run.play(1, elo=1210), run.play(-1, elo=1220)] == [1000, 2000]
    run = Training()
    run.play(0, count=50, shared=-9, whole=False)  # members that dropped out
    run.play(0, count=50, shared=2)
    assert run.judge.best.reward == 2


def test_each_lesson_has_its_own_best_and_only_the_last_can_stop():
    run = Training(stop_at_reward=5)
    run.curriculum.is_in_last_lessons = False
    assert (run.play(9), run.judge.reason_to_stop) == (1000, None)
    run.curriculum.lessons["size"], run.curriculum.is_in_last_lessons = 1, True
    assert run.play(9) == 1000  # Some of these are from the old lesson.
    assert (run.play(1), run.judge.reason_to_stop) == (3000, None)
    run.play(5)
    assert "stop_at_reward" in run.judge.reason_to_stop


def test_a_plateau_is_counted_from_the_last_gain_that_was_large_enough():
    run = Training(stop_on_plateau=3000, plateau_gain=0.5)
    for reward in (1, 2, 2.1, 2.2):
        run.play(reward)
        assert run.judge.reason_to_stop is None
    assert run.play(2.3) == 5000
    assert "not improved in 3000 steps" in run.judge.reason_to_stop
