import math

import numpy as np
import pytest
import tensorflow as tf

from brainforge.trainers.algorithms.on_policy import Scheduled
from brainforge.trainers.algorithms.ppo import (
    adapted_kl_coefficient,
    clipped_policy_loss,
    clipped_value_loss,
    policy_objective,
)
from brainforge.trainers.data.experience import take
from brainforge.trainers.optimization.losses import total_loss, value_loss
from brainforge.trainers.optimization.optimizer import scheduled
from support.gradients import assert_gradient_matches, assert_weight_gradients_match
from support.learners import Harness
from support.specs import make_behavior, shake, tensors

MEMORY = {"memory": {"memory_size": 4, "sequence_length": 4}}
HALF = {"reward_signals": {"extrinsic": {"gamma": 0.5, "strength": 2}}}
ALL_STEPS, NOW = tf.ones(16), Scheduled(0, 0.2, 0.0)


def test_the_ratio_is_clipped_for_each_part_and_only_where_it_would_gain():
    log_ratio = tf.math.log([[2.0, 0.5], [2.0, 0.5]])
    loss = clipped_policy_loss(log_ratio, tf.constant([4.0, -4.0]), 0.25)
    # Good action: -(1.25 * 4 + 0.5 * 4) / 2. Bad action: -(2 * -4 + 0.75 * -4) / 2.
    np.testing.assert_allclose(loss, [-3.5, 5.5], rtol=1e-6)


def test_the_joint_ratio_is_the_product_and_padding_counts_for_nothing():
    log_ratio = tf.math.log([[2.0, 0.5], [1e30, 1e30]])
    arguments = (log_ratio, tf.constant([4.0, 9.0]), tf.constant([1.0, 0.0]), 0.25)
    assert float(policy_objective(*arguments, joint=True)[0]) == pytest.approx(-4)
    loss, figures = policy_objective(*arguments, joint=False)
    # KL: (2 - 1 - ln 2) + (0.5 - 1 + ln 2)
    moved = [figures["Policy/Approximate KL"], figures["Policy/Clip Fraction"]]
    np.testing.assert_allclose([loss, *moved], [-3.5, 0.5, 1], rtol=1e-6)


def test_value_loss_is_the_mean_over_signals():
    # (2² + 4²) / 2
    assert value_loss(tf.constant([[3.0, 0.0]]), tf.constant([[1.0, 4.0]])).numpy() == [10]


def test_the_clipped_value_loss_takes_the_larger_error():
    values, old, returns = tf.constant([[3.0], [-2.0]]), tf.zeros([2, 1]), tf.fill([2, 1], 4.0)
    # Towards the return, the value clipped to 1 is worse: 3². Away from it, -2 is: 6².
    assert clipped_value_loss(values, old, returns, 1.0).numpy().tolist() == [9, 36]


def test_loss_gradients_agree_with_finite_differences():
    advantage, ones = tf.constant([1.0, -2.0], tf.float64), tf.ones([2, 1], tf.float64)
    assert_gradient_matches(
        lambda x: clipped_policy_loss(x, advantage, 0.2), [[0.1, 0.5], [-0.5, 0.4]]
    )
    assert_gradient_matches(lambda x: value_loss(x, ones), [[0.3], [2.0]])
    assert_gradient_matches(lambda x: clipped_value_loss(x, 0 * ones, ones, 0.2), [[0.5], [-0.5]])


def estimates_of(learner, block, value):
    rollouts = learner.algorithm.rollouts
    values = None if value is None else np.full((len(block.rewards), 1), value, np.float32)
    return take(rollouts.estimate(block, rollouts.take_in(block)[0], values), block.steps)


def moved_away(**options):
    """Return a PPO, and 16 steps that it played before its actor changed."""
    learner = Harness(make_behavior(**options))
    ppo, block = learner.algorithm, learner.play(1, 4)
    batch = take(ppo.actor_loss.batch_of(block, None), block.steps)
    shake(ppo.actor, scale=0.5)
    return ppo, tensors(batch._replace(estimates=estimates_of(learner, block, 0)))


@pytest.mark.parametrize(
    "options",
    [{}, {"network": MEMORY}, {"shared_critic": True}, {"kl_coefficient": 2, "deviation": "state"}],
)
def test_the_whole_loss_agrees_with_finite_differences(options):
    ppo, batch = moved_away(**options)
    is_step = tf.constant([1.0] * 14 + [0.0] * 2)
    for part in (ppo.actor, ppo.critic):
        assert_weight_gradients_match(
            lambda: total_loss(ppo.losses, batch, is_step, Scheduled(0, 50.0, 0.3))[0],
            part.trainable_variables,
        )


def test_each_option_enters_the_loss():
    def loss(now=NOW, **options):
        ppo, batch = moved_away(**options)
        return float(total_loss(ppo.losses, batch, ALL_STEPS, now)[0])

    ppo, batch = moved_away(kl_coefficient=3)
    policy = ppo.actor.distribution(ppo.actor.body.features(batch.inputs), batch.inputs.allowed)
    error, plain = total_loss(ppo.losses, batch, ALL_STEPS, NOW)[1]["Losses/Value Loss"], loss()
    assert loss(kl_coefficient=3) - plain == pytest.approx(
        3 * np.mean(batch.old_policy.kl(policy)), abs=1e-5
    )
    assert loss(value_loss_weight=2) - plain == pytest.approx(1.5 * float(error), abs=1e-5)
    assert loss(NOW._replace(beta=2)) - plain == pytest.approx(-2 * np.mean(policy.entropy()))
    assert loss(clip_ratio=False) == loss(NOW._replace(epsilon=1e9)) < plain
    assert loss(clip_value_loss=True) > plain

    # Without a clip, the policy loss is -mean(r A): r is the parts' mean ratio, or their product.
    ratios = np.exp(policy.log_prob(batch.choices) - batch.log_probs)
    change = np.mean((ratios.mean(axis=1) - ratios.prod(axis=1)) * batch.estimates.advantages)
    assert abs(change) > 0.01
    joint, apart = loss(joint_ratio=True, clip_ratio=False), loss(clip_ratio=False)
    assert joint - apart == pytest.approx(change, abs=1e-5)


@pytest.mark.parametrize(
    ("interrupted", "horizon", "expected"),
    [
        (False, 64, [3.5, 3, 2]),  # 2 + 2/2 + 2/4
        (True, 64, [4.5, 5, 6]),  # and 8/8 for what would have followed
        (False, 2, [5, 6, 2]),  # 2 + 2/2 + 8/4
    ],
)
def test_returns_bootstrap_at_time_limits_and_horizons_but_not_at_a_true_end(
    interrupted, horizon, expected
):
    learner = Harness(make_behavior(lambd=1, top=HALF | {"time_horizon": horizon}))
    block = learner.play(episodes=1, length=3, agents=1, interrupted=interrupted, reward=1)
    estimates = estimates_of(learner, block, value=8)
    assert estimates.returns.ravel().tolist() == expected
    advantages = estimates.advantages
    assert (advantages.mean(), advantages.std()) == pytest.approx((0, 1), abs=1e-6)


@pytest.mark.parametrize(("interrupted", "expected"), [(False, [3.5, 3, 2]), (True, [4, 4, 4])])
def test_without_a_critic_returns_are_plain_and_a_time_limit_is_not_terminal(interrupted, expected):
    learner = Harness(make_behavior(use_critic=False, top=HALF | {"time_horizon": 2}))
    block = learner.play(episodes=1, length=3, agents=1, interrupted=interrupted, reward=1)
    np.testing.assert_allclose(estimates_of(learner, block, None).returns.ravel(), expected)
    assert not any("critic" in name for name in learner.weights())


def test_normalized_rewards_are_divided_by_the_deviation_of_their_sums():
    learner = Harness(make_behavior(normalize_rewards=True, top=HALF))
    block = learner.play(episodes=1, length=2, agents=1, reward=8)
    # The sums are 8 and 8 / 2 + 8, whose deviation is 2; then comes the strength, 2.
    np.testing.assert_allclose(
        learner.algorithm.rollouts.take_in(block)[0][block.steps], [[8], [8]]
    )


def test_an_update_makes_the_official_number_of_steps_with_scheduled_settings():
    learner = Harness(make_behavior(learning_rate=1e-3, beta=1e-2))
    figures = learner.learn(progress=0.5)
    assert learner.weights()["adam/iteration"] == 3 * (72 // 16)
    assert [figures[f"Policy/{name}"] for name in ("Learning Rate", "Beta", "Epsilon")] == (
        pytest.approx([(1e-3 + 1e-10) / 2, (1e-2 + 1e-5) / 2, 0.15])
    )
    assert figures["Policy/Approximate KL"] > 0


@pytest.mark.parametrize(("share", "explained"), [(1, 1), (0.5, 0.75), (0, 0), (-1, -3)])
def test_explained_variance_on_paper(share, explained, monkeypatch):
    # With gamma 0 the returns are the rewards. Values of `share` times those, plus a constant,
    # leave (1 - share)² of their variance unexplained.
    learner = Harness(make_behavior(top={"reward_signals": {"extrinsic": {"gamma": 0}}}))
    block = learner.play()
    monkeypatch.setattr(learner.algorithm, "_values", lambda _: share * block.rewards[:, None] + 5)
    monkeypatch.setattr(learner.algorithm.rollouts, "_steps", lambda *_, also: {})
    assert learner.learn(block)["Policy/Explained Variance"] == pytest.approx(explained, abs=1e-5)


def test_an_exponential_schedule_leaves_its_share_at_the_end():
    settings = make_behavior(learning_rate_schedule="exponential", exponential_decay=0.25)
    rates = [scheduled(settings.hyperparameters, "learning_rate", at) for at in (0, 0.5, 1, 2)]
    assert rates == pytest.approx([3e-4, 1.5e-4, 0.75e-4, 0.75e-4], abs=1e-9)


def test_the_kl_coefficient_doubles_and_halves():
    assert [adapted_kl_coefficient(4, kl, 0.01) for kl in (0.001, 0.012, 0.02)] == [2, 4, 8]


def test_options_that_act_on_a_whole_update():
    behavior = make_behavior(
        learning_rate=0.01,
        target_kl=1e-6,
        kl_coefficient=1,
        adaptive_kl_target=1e-9,
        target_critic_tau=1e-6,
        deviation="fixed",
        initial_deviation=0.5,
        max_grad_norm=1e-3,
    )
    learner = Harness(behavior)
    block, before = learner.play(), learner.weights()
    first, after = learner.learn(block), learner.weights()
    assert after["adam/iteration"] == 2  # The second minibatch is the first to see a change.
    assert after["kl_factor"] == 2
    np.testing.assert_allclose(after["actor/log_deviation"], math.log(0.5))
    momenta = np.concatenate([array.ravel() for name, array in after.items() if "momentum" in name])
    assert 0 < np.linalg.norm(momenta) < 0.2 * 1e-3
    # The critic has learned and its target has barely followed, so the estimates stand still.
    bias, followed = "critic.extrinsic/bias", "target/critic.extrinsic.bias"
    assert 0 < abs(after[followed] - before[followed]) < 1e-4 * abs(after[bias] - before[bias])
    tag = "Policy/Extrinsic Value Estimate"
    assert learner.learn(block)[tag] == pytest.approx(first[tag], abs=1e-5)


def test_a_deviation_can_depend_on_the_state():
    ppo, batch = moved_away(deviation="state")
    spread = ppo.actor.head(ppo.actor.body.features(batch.inputs)).log_deviation
    assert np.std(spread, axis=0).min() > 0


def test_an_update_whose_gradients_are_not_finite_changes_nothing_though_adam_has_momentum():
    learner = Harness(make_behavior())
    block = learner.play()
    learner.learn(block)
    before = learner.weights()
    assert all(array.any() for name, array in before.items() if "momentum" in name)
    learner.learn(block._replace(rewards=np.full_like(block.rewards, np.nan)), progress=0.5)
    skipped = {"adam/skipped_steps": 12, "adam/skipped_steps_1": 12}
    np.testing.assert_equal(learner.weights(), before | skipped)
