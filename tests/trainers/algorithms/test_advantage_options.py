import numpy as np
import pytest

from brainforge.trainers.algorithms.advantages import age_values
from support.learners import Harness
from support.specs import make_behavior


def test_values_by_age_on_paper():
    # Eight episodes have steps at the ages 0 and 1, and a ninth has one at age 5.
    ages = np.array([0, 1, 2] * 8 + [5, 6])
    errors = np.float32([1, 2, 99] * 4 + [3, 6, 99] * 4 + [7, 99])[:, np.newaxis]
    steps = np.flatnonzero(errors != 99)
    values = age_values(errors, np.full_like(errors, 0.5), ages, steps)
    # b(1) = (2 + 6) / 2 = 4, and b(0) = (1 + 3) / 2 + 4 / 2 = 4. One step is too few for b(5).
    assert values[:, 0].tolist() == [4, 4, 0] * 8 + [0, 0]


@pytest.mark.parametrize(("is_on", "advantages"), [(False, [1, -1]), (True, [0, 0])])
def test_an_end_that_the_critic_cannot_see_coming_is_no_advantage(is_on, advantages):
    behavior = make_behavior(
        age_baseline=is_on, lambd=0, top={"reward_signals": {"extrinsic": {"gamma": 0.5}}}
    )
    learner = Harness(behavior)
    block = learner.play(episodes=2, length=2, agents=4, reward=2.0)
    values = np.ones((len(block.rewards), 1), np.float32)
    estimates = learner.algorithm.rollouts.estimate(block, block.rewards[:, np.newaxis], values)

    ages = block.ages[block.steps]
    np.testing.assert_allclose(estimates.advantages[block.steps], np.take(advantages, ages))
    # The true returns are 3 and 2, whose mean is 2.5. Without the ages they are 2 + 1 / 2 and 2.
    returns = [2.5, 2.5] if is_on else [2.5, 2]
    np.testing.assert_allclose(estimates.returns[block.steps, 0], np.take(returns, ages))


@pytest.mark.parametrize(("floor", "size"), [(0.1, 1), (2, 0.125)])
def test_advantages_that_vary_less_than_the_floor_stay_small(floor, size):
    learner = Harness(make_behavior(advantage_floor=floor))
    block = learner.play(episodes=1, length=1, agents=2, reward=np.float32([1.5, 1]))
    rewards = block.rewards[:, np.newaxis]
    estimates = learner.algorithm.rollouts.estimate(block, rewards, np.zeros_like(rewards))
    # They lie 0.25 either side of their mean.
    np.testing.assert_allclose(estimates.advantages[block.steps], [size, -size])
