from functools import partial

import numpy as np
import pytest
import tensorflow as tf

from brainforge.config.sections.hyperparameters import POCASettings, PPOSettings
from brainforge.trainers.runtime.gradient_steps import GradientSteps
from brainforge.trainers.runtime.parallel import side_by_side, useful_slices
from support.learners import Harness
from support.specs import make_behavior, make_model, sensor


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


def learned(**options):
    behavior = make_behavior(network={"normalize": True}, target_critic_tau=0.5, **options)
    learner = Harness(behavior)
    results = learner.learn() | learner.learn() | learner.weights()
    assert not results.pop("adam/skipped_steps_1", 0)  # A critic that steps apart counts its own.
    return results


def assert_alike(first, second):
    assert first.keys() == second.keys()
    assert first["adam/iteration"] == 24
    for name, value in first.items():
        np.testing.assert_allclose(value, second[name], rtol=1e-3, atol=1e-6, err_msg=name)


def test_actor_and_critic_learn_the_same_apart_as_together():
    for options, programs in (({}, 2), ({"max_grad_norm": 1e9}, 1)):
        assert (
            len(Harness(make_behavior(**options)).algorithm.rollouts._objective.steps) == programs
        )
    assert_alike(learned(), learned(max_grad_norm=1e9))


def test_a_minibatch_in_slices_teaches_the_same_as_whole(monkeypatch):
    whole = learned()
    monkeypatch.setattr("brainforge.trainers.optimization.losses.useful_slices", lambda *_: 4)
    assert_alike(learned(), whole)


@pytest.mark.parametrize(("batch_size", "slices"), [(512, 16), (97, 1), (50, 1), (90, 3)])
def test_slices_are_equal_and_hold_enough_entities(batch_size, slices):
    model, sizes = make_model([sensor(20, 2), sensor(3)]), {"batch_size": batch_size}
    assert useful_slices(model, PPOSettings(**sizes)) == slices
    assert useful_slices(model, POCASettings(**sizes)) == 1


def test_an_actor_that_trains_apart_resumes_where_it_was():
    first, resumed = Harness(make_behavior()), Harness(make_behavior())
    block = first.play()
    first.learn(block)
    saved = first.weights()
    for variable in resumed.algorithm.variables:
        variable.assign(saved[variable.path])
    for learner in (first, resumed):
        learner.algorithm.rollouts._random = np.random.default_rng(1)
        learner.learn(block)
    for name, value in first.weights().items():
        np.testing.assert_allclose(resumed.weights()[name], value, atol=1e-7, err_msg=name)


def test_minibatches_may_change_their_width_and_type_between_updates():
    total = tf.Variable(0.0)

    def step(minibatch, settings):
        return {"total": total.assign_add(tf.reduce_sum(tf.cast(minibatch, tf.float32)))}

    steps = GradientSteps(step, most=4)
    for width, kind in ((2, np.uint8), (3, np.uint8), (3, np.float32)):
        steps(np.ones((5, width), kind).__getitem__, np.arange(5), 0.0)
    assert total.numpy() == 5 * (2 + 3 + 3)
