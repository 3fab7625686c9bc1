from functools import partial

import numpy as np
import pytest
import tensorflow as tf

from brainforge.trainers.gradient_steps import GradientSteps
from brainforge.trainers.side_by_side import side_by_side
from support.learners import Learner
from support.specs import make_behavior


@pytest.mark.parametrize("most", [1, 3])
def test_every_minibatch_is_taken_once_in_order_whatever_their_number(most):
    digits, traced = tf.Variable(0.0), []

    def step(minibatch, base):
        traced.append(minibatch.shape)
        digits.assign(digits * base + minibatch[0])
        return {"digit": minibatch[0]}

    steps = GradientSteps(step, most)
    assert steps(np.float32, np.array([[1], [2], [3], [4], [5]]), 10) == {"digit": 3}
    assert steps(np.float32, np.array([[6]]), 10) == {"digit": 6}
    assert digits.numpy() == 123456
    assert len(traced) == 1


def test_steps_on_other_devices_see_and_change_the_real_variables():
    factor, totals = tf.Variable(1.0), [tf.Variable(0.0) for _ in range(3)]

    def add(total, minibatch, _):
        return {"total": total.assign_add(factor * minibatch[0])}

    jobs = [
        partial(GradientSteps(partial(add, total), 2), np.float32, np.full((3, 1), number), ())
        for number, total in enumerate(totals, 1)
    ]
    side_by_side(jobs)
    factor.assign(10)
    totals[2].assign(0)
    side_by_side(jobs)
    assert [total.numpy() for total in totals] == [33, 66, 90]
    assert len(set(side_by_side([lambda: tf.zeros([]).device] * 3))) == 3


def test_actor_and_critic_learn_the_same_apart_as_together():
    def weights(**options):
        learner = Learner(
            make_behavior(network={"normalize": True}, target_critic_tau=0.5, **options)
        )
        for _ in range(2):
            learner.learn()
        return learner.weights()

    apart, together = weights(), weights(max_grad_norm=1e9)
    assert apart.keys() == together.keys()
    assert apart["adam/iteration"] == 24
    for name, weight in apart.items():
        np.testing.assert_allclose(weight, together[name], rtol=1e-3, atol=1e-6, err_msg=name)
