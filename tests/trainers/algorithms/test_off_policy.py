import math

import numpy as np
import pytest
import tensorflow as tf
from mlagents_envs.base_env import ActionSpec

from brainforge.config.errors import UserError
from brainforge.models.distributions import Gaussian
from brainforge.models.target import Target
from brainforge.trainers.acting.network_policy import NetworkPolicy
from brainforge.trainers.algorithms.ddpg import smoothed
from brainforge.trainers.algorithms.naf import quadratic_advantage
from brainforge.trainers.algorithms.off_policy import ReplayBatch
from brainforge.trainers.algorithms.sac import (
    coefficient_loss,
    expected_q,
    soft_value,
    squashed_log_prob,
)
from support.gradients import assert_gradient_matches, assert_weight_gradients_match
from support.learners import Harness
from support.specs import CONTINUOUS, HYBRID, make_behavior, make_steps, sensor, shake, tensors

HALF = {"reward_signals": {"extrinsic": {"gamma": 0.5, "strength": 2}}}
MEMORY = {"memory": {"memory_size": 4, "sequence_length": 4}}


def with_batch(trainer_type, actions=CONTINUOUS, play=None, **options):
    behavior = make_behavior(trainer_type, top=HALF, **options)
    learner, random = Harness(behavior, actions), np.random.default_rng(0)
    replay, length = learner.algorithm.replay, learner.model.sequence_length
    replay.add(learner.play(**play or {}))
    transitions = tf.nest.map_structure(
        lambda column: column[0], tensors(replay.gather(replay.draw((1, 16 // length), random)))
    )
    noise = tf.constant(random.normal(size=(16, actions.continuous_size)), tf.float32)
    return learner.algorithm, ReplayBatch(transitions, noise, length, learner.algorithm.signals)


def make_constant(algorithm, **biases):
    """Zeroes all weights, then gives the layers whose names start so these outputs."""
    for variable in algorithm.variables:
        name = variable.path.replace("/", ".").replace(".", "_")
        if name.endswith(("kernel", "bias")):
            value = next((v for key, v in biases.items() if name == f"{key}_bias"), 0)
            variable.assign(np.full(variable.shape, value, np.float32))


def test_squashing_adds_the_slope_of_tanh_to_the_density():
    sample = math.atanh(0.5)
    gaussian = Gaussian(tf.constant([[sample, 30.0]]), tf.zeros([1, 2]))
    # Two peaks of 1 / √τ; the slopes are 1 - 0.5², and 4 e^-60 where 1 - tanh² would give 0.
    expected = -math.log(math.tau) - math.log(0.75) - (math.log(4) - 60)
    assert squashed_log_prob(gaussian, gaussian.mean).numpy().item() == pytest.approx(expected)


def test_soft_values_and_coefficients_on_paper():
    q = tf.constant([[[4.0, 8.0, 1.0, 3.0]]])
    # Branches: 4/4 + 8 * 3/4 = 7, and 3. Their mean is 5.
    expected = expected_q(q, [tf.constant([[0.25, 0.75]]), tf.constant([[0.0, 1.0]])])
    entropies = tf.constant([[2.0, 0.5]])
    assert soft_value(expected, entropies, tf.constant([0.5, 4.0])).numpy().item() == 5 + 1 + 2
    # 3 * (2 - -2) + -1 * (0.5 - 1)
    loss = coefficient_loss(tf.constant([3.0, -1.0]), entropies, tf.constant([[-2.0, 1.0]]))
    assert loss.numpy().item() == 12.5


def test_the_quadratic_advantage_on_paper():
    lower = tf.constant([[[1.0, 0.0], [2.0, 3.0]]])
    # (a - μ)ᵀ L = (1, 1) L = (3, 3), and -(9 + 9) / 2.
    assert quadratic_advantage(tf.constant([[2.0, 1]]), tf.constant([[1.0, 0]]), lower) == -9


def test_smoothing_clips_the_noise_and_then_the_action():
    action = smoothed(tf.constant([0.0, 0.0, 0.9]), tf.constant([1.0, -9.0, 2.0]), 0.2, 0.5)
    np.testing.assert_allclose(action, [0.2, -0.5, 1])


def test_the_pure_losses_agree_with_finite_differences():
    ones = tf.ones([1, 2], tf.float64)
    assert_gradient_matches(quadratic_advantage, [[0.3, 1]], [[1, -1]], [[[1, 0], [2, 3]]])
    assert_gradient_matches(lambda logs: coefficient_loss(logs, 3 * ones, ones), [0.1, 0.2])
    assert_gradient_matches(lambda q, h: soft_value(q, h, 2 * ones[0]), [[1]], [[0.5, 1]])
    assert_gradient_matches(
        lambda mean, spread, x: squashed_log_prob(Gaussian(mean, spread), x),
        *[[[0.2]], [[1]], [[2]]],
    )


@pytest.mark.parametrize("network", [{}, MEMORY])
def test_the_losses_of_sac_agree_with_finite_differences(network):
    sac, batch = with_batch("sac", HYBRID, network=network)

    def figure(tag):
        return lambda: sac.losses(batch)[2][f"Losses/{tag} Loss"]

    for tag, network in [("Policy", sac.actor), ("Q2", sac.twins[1]), ("Value", sac.critic)]:
        assert_weight_gradients_match(figure(tag), network.trainable_variables, directions=2)


def test_the_losses_of_td3_and_naf_agree_with_finite_differences():
    td3, batch = with_batch("td3")
    assert_weight_gradients_match(lambda: td3.actor_loss(batch), td3.actor.trainable_variables)
    assert_weight_gradients_match(
        lambda: td3.critic_loss(batch)[0], td3.critics[1].trainable_variables
    )
    naf, batch = with_batch("naf")
    for network in (naf.actor, naf.critic, naf.curvature):
        assert_weight_gradients_match(lambda: naf.loss(batch)[0], network.trainable_variables)


@pytest.mark.parametrize(("interrupted", "backup"), [(False, 2), (True, 2 + 8 / 2)])
def test_every_target_bootstraps_at_a_time_limit_and_not_at_a_true_end(interrupted, backup):
    play = {"length": 1, "reward": 1, "interrupted": interrupted, "episodes": 6}
    sac, batch = with_batch("sac", play=play)
    make_constant(sac, target_critic_extrinsic=8, q1_extrinsic=1)
    assert sac.losses(batch)[2]["Losses/Q1 Loss"] == (1 - backup) ** 2 / 2

    td3, batch = with_batch("td3", play=play)
    make_constant(td3, target_q1_extrinsic=9, target_q2_extrinsic=8, q1_extrinsic=1, q2_extrinsic=2)
    assert td3.critic_loss(batch)[0] == (1 - backup) ** 2 / 2 + (2 - backup) ** 2 / 2
    assert td3.actor_loss(batch) == -1

    naf, batch = with_batch("naf", play=play)
    make_constant(naf, target_critic_extrinsic=8, critic_extrinsic=1)  # μ is 0, and L the identity
    advantage = -np.square(batch.transitions.choices.continuous.numpy().clip(-1, 1)).sum(1) / 2
    assert float(naf.loss(batch)[0]) == pytest.approx(np.mean((1 + advantage - backup) ** 2 / 2))


def test_entropy_raises_the_soft_value_for_both_parts_of_a_hybrid_action():
    sac, batch = with_batch("sac", ActionSpec(1, (4,)), init_entcoef=2)
    make_constant(sac, q1_extrinsic=5, q2_extrinsic=3)
    figures = sac.losses(batch._replace(noise=0 * batch.noise))[2]
    soft = 3 + 2 * (math.log(math.tau) / 2 + math.log(4))
    assert float(figures["Losses/Policy Loss"]) == pytest.approx(-soft)
    assert float(figures["Losses/Value Loss"]) == pytest.approx(soft**2 / 2)


@pytest.mark.parametrize(
    ("options", "action"),
    [({}, 2 * 0.2), ({"target_noise": 0}, 0), ({"target_noise_clip": 0.25}, 0.25)],
)
def test_the_target_is_valued_at_the_smoothed_action(options, action, monkeypatch):
    play = {"length": 1, "reward": 1, "interrupted": True, "episodes": 6}
    td3, batch = with_batch("td3", ActionSpec(1, ()), play, **options)
    make_constant(td3)  # The target actor gives 0, and the noise is 2.
    batch = batch._replace(noise=tf.fill([16, 1], 2.0))
    for critic in td3.critics:
        monkeypatch.setattr(critic, "values", lambda _, action: 10 * action[:, :, tf.newaxis])
    # Q(s, a) is 10 a, so both critics learn 2 * 1 + 10 * action / 2.
    taken = batch.transitions.choices.continuous.numpy().clip(-1, 1)
    expected = np.mean((10 * taken - (2 + 5 * action)) ** 2)
    assert float(td3.critic_loss(batch)[0]) == pytest.approx(expected, rel=1e-5)


def test_l_is_lower_triangular_with_a_positive_diagonal():
    naf, batch = with_batch("naf", ActionSpec(3, ()))
    shake(naf.curvature, scale=5)
    lower = naf.curvature(batch.features(naf.actor.body)).numpy()
    assert not np.triu(lower, 1).any()
    assert (np.diagonal(lower, axis1=1, axis2=2) > 0).all()
    assert np.tril(lower, -1).min() < 0


def test_a_target_moves_by_tau():
    sac, _ = with_batch("sac")
    target, head = Target("t", sac.critic), sac.critic.heads[0]
    head.bias.assign([8.0])
    target.follow(0.25)
    with target.weights_in_place():
        assert head(tf.zeros([1, 8])).numpy().item() == 2
    assert head(tf.zeros([1, 8])).numpy().item() == 8


def test_updates_keep_pace_with_steps_and_the_actor_is_delayed():
    behavior = make_behavior("td3", buffer_init_steps=100, steps_per_update=4, policy_delay=3)
    learner = Harness(behavior, CONTINUOUS)
    counts = []
    for _ in range(3):  # 72 steps each
        figures, weights = learner.learn(progress=0.5), learner.weights()
        counts.append((weights["value_adam/iteration"], weights["policy_adam/iteration"]))
    assert counts == [(0, 0), (44 // 4, 3), (116 // 4, 9)]
    assert figures["Policy/Exploration Noise"] == pytest.approx((0.3 + 0.05) / 2)


def test_the_targets_of_td3_move_by_tau_when_the_actor_does():
    td3, batch = with_batch("td3", tau=0.25)
    make_constant(td3, q2_extrinsic=8)
    (target,) = (v for v in td3.variables if v.path == "target/q2.extrinsic.bias")
    followed = []
    for _ in range(4):
        td3._step(batch, 0.0)
        followed.append(target.numpy().item())
    assert followed == [0, 8 / 4, 8 / 4, 2 + 6 / 4]


def test_a_resumed_run_refills_its_buffer_and_owes_no_updates():
    learner = Harness(make_behavior("naf", buffer_size=1000), CONTINUOUS)
    learner.step = 50_000
    learner.learn()
    assert learner.weights()["adam/iteration"] == 0
    figures = learner.learn()
    assert learner.weights()["adam/iteration"] == 2 * 72 - 1000 // 10
    assert figures["NAF/Q"] == pytest.approx(figures["NAF/V"] + figures["NAF/A"], abs=1e-5)


def test_sac_updates_with_a_camera_and_memory_and_keeps_its_coefficients():
    behavior = make_behavior("sac", MEMORY, steps_per_update=24)
    learner = Harness(behavior, HYBRID, [sensor(20, 20, 1)])
    before = learner.weights()
    learner.learn()
    changed = {name for name, array in learner.weights().items() if (array != before[name]).any()}
    assert {name for name in before if "adam" not in name} <= changed
    assert "entropy/log_coefficients" in changed


@pytest.mark.parametrize("trainer_type", ["ddpg", "td3", "naf"])
def test_deterministic_actors_refuse_branches(trainer_type):
    with pytest.raises(UserError, match=f"{trainer_type} needs continuous actions.*sac or ppo"):
        Harness(make_behavior(trainer_type))


def test_ddpg_has_one_critic_unless_it_is_given_twins():
    counts = [len(with_batch("ddpg", twin_critics=twins)[0].critics) for twins in (False, True)]
    assert counts == [1, 2]


@pytest.mark.parametrize(("kind", "correlation"), [("gaussian", 0), ("ornstein_uhlenbeck", 0.75)])
def test_each_agent_explores_by_its_own_noise_which_starts_anew_with_its_episode(kind, correlation):
    learner = Harness(
        make_behavior("ddpg", exploration=kind, noise=0.1, noise_theta=0.25), CONTINUOUS
    )
    seen = [np.zeros((1000, 3), np.float32)]
    forward = make_steps(learner.brain, range(1000), seen)
    backward = make_steps(learner.brain, range(1000)[::-1], seen)
    first = learner.policy.act(forward).actions.continuous
    second = learner.policy.act(backward).actions.continuous[::-1]
    learner.policy.finish(forward)
    anew = learner.policy.act(forward).actions.continuous
    assert first.std() == pytest.approx(0.1, rel=0.1)
    slopes = [np.sum(first * later) / np.sum(first**2) for later in (second, anew)]
    assert slopes == pytest.approx([correlation, 0], abs=0.07)
    assert (
        not NetworkPolicy(learner.model, learner.algorithm.actor, 0)
        .act(forward)
        .actions.continuous.any()
    )


def test_a_buffer_smaller_than_the_crowd_is_refused():
    learner = Harness(make_behavior("naf"), CONTINUOUS)
    with pytest.raises(UserError, match=r"buffer_size \(64\) is too small"):
        learner.learn(learner.play(episodes=1, agents=64))


def test_a_small_noise_does_not_rise_to_the_default_end():
    assert make_behavior("ddpg", noise=0.01).hyperparameters.final_noise == 0.01
