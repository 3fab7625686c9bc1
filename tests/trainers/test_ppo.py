import numpy as np
import pytest
import tensorflow as tf

from brainforge.trainers.algorithms.optimizer import Optimizer
from brainforge.trainers.algorithms.ppo import Scheduled, clipped_policy_loss, value_loss
from brainforge.trainers.algorithms.rollouts import trajectory_links
from brainforge.trainers.experience import take
from support.gradients import assert_gradient_matches, assert_weight_gradients_match
from support.learners import Learner
from support.specs import make_behavior, make_model, shake, tensors

MEMORY = {"memory": {"memory_size": 4, "sequence_length": 4}}


def test_the_ratio_is_clipped_for_each_part_and_only_where_it_would_gain():
    log_ratio = tf.math.log([[2.0, 0.5], [2.0, 0.5]])
    loss = clipped_policy_loss(log_ratio, tf.constant([4.0, -4.0]), 0.25)
    # Good action: -(1.25 * 4 + 0.5 * 4) / 2. Bad action: -(2 * -4 + 0.75 * -4) / 2.
    np.testing.assert_allclose(loss, [-3.5, 5.5], rtol=1e-6)


def test_value_loss_is_the_mean_over_signals():
    # (2² + 4²) / 2
    assert value_loss(tf.constant([[3.0, 0.0]]), tf.constant([[1.0, 4.0]])).numpy() == [10]


def test_loss_gradients_agree_with_finite_differences():
    advantage, returns = tf.constant([1.0, -2.0], tf.float64), tf.constant([[1.0]], tf.float64)
    assert_gradient_matches(
        lambda x: clipped_policy_loss(x, advantage, 0.2), [[0.1, 0.5], [-0.5, 0.4]]
    )
    assert_gradient_matches(lambda x: value_loss(x, returns), [[0.3]])


def targets_of(learner, block, value):
    links = trajectory_links(block, learner.algorithm._behavior.time_horizon)
    values = np.full((len(links), 1), value, np.float32)
    return take(learner.algorithm._targets(block, values, links), block.steps)


@pytest.mark.parametrize("network", [{}, MEMORY])
def test_the_whole_loss_agrees_with_finite_differences(network):
    learner = Learner(make_behavior(network=network))
    ppo, batch = learner.algorithm, tensors(targets_of(learner, learner.play(1, 4), 0))
    shake(ppo.actor, scale=0.1)
    is_step = tf.constant([1.0] * 14 + [0.0] * 2)
    for part in (ppo.actor, ppo.critic):
        assert_weight_gradients_match(
            lambda: ppo.loss(batch, is_step, Scheduled(0, 5.0, 0.3))[0], part.trainable_variables
        )


@pytest.mark.parametrize(
    ("interrupted", "horizon", "expected"),
    [
        (False, 64, [3.5, 3, 2]),  # 2 + 2/2 + 2/4
        (True, 64, [4.5, 5, 6]),  # and 8/8 for what would have followed
        (False, 2, [5, 6, 2]),  # 2 + 2/2 + 8/4
    ],
)
def test_returns_bootstrap_at_time_limits_and_horizons_but_not_at_death(
    interrupted, horizon, expected
):
    signals = {"extrinsic": {"gamma": 0.5, "strength": 2}}
    learner = Learner(
        make_behavior(lambd=1, top={"reward_signals": signals, "time_horizon": horizon})
    )
    block = learner.play(episodes=1, length=3, agents=1, interrupted=interrupted, reward=1)
    targets = targets_of(learner, block, value=8)
    assert targets.returns.ravel().tolist() == expected
    assert (targets.advantages.mean(), targets.advantages.std()) == pytest.approx((0, 1), abs=1e-6)


def test_an_update_makes_the_official_number_of_steps_with_scheduled_settings():
    learner = Learner(make_behavior(learning_rate=1e-3, beta=1e-2, top={"max_steps": 1000}))
    figures = learner.algorithm.update(learner.play(), 500)
    assert learner.weights()["adam/iteration"] == 3 * (72 // 16)
    assert [figures[f"Policy/{name}"] for name in ("Learning Rate", "Beta", "Epsilon")] == (
        pytest.approx([(1e-3 + 1e-10) / 2, (1e-2 + 1e-5) / 2, 0.15])
    )


def test_a_gradient_that_is_not_finite_leaves_the_weights_alone():
    actor = make_model().actor()
    optimizer, before = Optimizer("adam", [actor]), [w.numpy() for w in actor.weights]
    with tf.GradientTape() as tape:
        loss = np.nan * tf.reduce_sum(actor.mean.kernel) + tf.reduce_sum(actor.mean.bias)
    optimizer.minimize(loss, tape, 0.1)
    assert all(map(np.array_equal, before, [w.numpy() for w in actor.weights]))
