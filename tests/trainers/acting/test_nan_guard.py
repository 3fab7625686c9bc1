"""Which steps are held back, and when there are too many."""

import tracemalloc

import numpy as np
import pytest

from brainforge.config.errors import UserError
from brainforge.trainers.acting.nan_guard import NanGuard
from brainforge.unity_envs.steps import PLAYER_SHIFT
from support.specs import CONTINUOUS, make_brain, make_steps, sensor

BRAIN = make_brain([sensor(2)], CONTINUOUS)


def steps(values, done=False, first_id=0):
    seen = np.column_stack([values, np.ones(len(values))]).astype(np.float32)
    return make_steps(BRAIN, range(first_id, first_id + len(values)), [seen], 0, done)


def play_episode(guard, values):
    guard.screen(steps(values))
    guard.screen(steps(np.zeros(len(values)), done=True))


def test_only_the_bad_rows_are_marked_and_only_their_bad_numbers_replaced():
    cleaned, invalid = NanGuard().screen(steps([np.nan, 5, -np.inf, 3e38, -9e11]))
    assert invalid.tolist() == [True, False, True, True, False]
    np.testing.assert_equal(cleaned.observations, steps([0, 5, 0, 0, -9e11]).observations)
    assert NanGuard().screen(steps([9e11] * 100))[1] is None


@pytest.mark.parametrize(("column", "name"), [("rewards", "the"), ("group_rewards", "the group")])
def test_a_bad_reward_is_reported_once_with_unitys_id(column, name, log):
    guard, bad = NanGuard(), steps([0, 0], first_id=(4 << PLAYER_SHIFT) - 8)
    setattr(bad, column, np.array([0, np.inf], np.float32))
    for _ in range(2):
        assert guard.screen(bad)[1].tolist() == [False, True]
    [message] = log.messages
    assert f"{BRAIN.name}: agent -7 has NaN" in message
    assert f"in {name} reward" in message


def test_one_accident_to_every_agent_is_survived_but_most_episodes_are_not():
    guard = NanGuard()
    for _ in range(50):
        guard.screen(steps([np.nan] * 500))
    play_episode(guard, [np.nan] * 500)
    for _ in range(20):
        play_episode(guard, [np.nan] * 150 + [0] * 350)
    with pytest.raises(UserError, match=r"Most episodes of .* the sensor .*--resume"):
        for _ in range(8):
            play_episode(guard, [np.nan] * 300 + [0] * 200)


def test_episodes_that_never_end_are_judged_by_their_steps():
    guard, bad = NanGuard(), steps([np.nan])
    with pytest.raises(UserError, match="Most episodes"):
        for _ in range(10_000):
            guard.screen(bad)


def test_nothing_is_kept_of_agents_that_end_or_are_lost():
    guard, values = NanGuard(), [np.nan] * 300 + [0] * 700
    tracemalloc.start()
    for round_ in range(30):
        first = round_ << PLAYER_SHIFT
        guard.screen(steps(values, first_id=first))
        if round_ % 2 == 0:
            guard.screen(steps(values, done=True, first_id=first))
        else:
            guard.forget(np.arange(first, first + 300))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 60_000  # Either leak would hold 4,500 ids, of 32 bytes and more.
