import math

import numpy as np
import pytest
import tensorflow as tf

from brainforge.trainers.data.experience import Transitions, take
from brainforge.trainers.rewards.curiosity import forward_error, inverse_error
from brainforge.trainers.rewards.gail import discrimination_loss, gradient_penalty, information
from brainforge.trainers.rewards.rnd import novelty
from support.gradients import assert_gradient_matches, assert_weight_gradients_match
from support.learners import Harness
from support.specs import HYBRID, make_behavior, sensor, tensors

SMALL = {"network_settings": {"hidden_units": 8}, "learning_rate": 0.01}
GAIL = {"demo_path": "expert.demo", **SMALL}
FULL_GAIL = GAIL | {"use_actions": True, "use_vail": True}


def make_learner(trainer_type="ppo", sensors=None, hyperparameters=None, **signals):
    behavior = make_behavior(trainer_type, top={"reward_signals": signals}, **hyperparameters or {})
    return Harness(behavior, HYBRID, sensors)


def test_the_losses_on_paper():
    one = tf.constant([[1.0, 2.0]])
    assert forward_error(3 * one, one) == (4 + 16) / 2
    assert novelty(3 * one, one) == 4 + 16
    # (3 - 1)² for the continuous action; the right choice of two was given 1/4.
    guess, action = tf.constant([[3.0, math.log(3), 0.0]]), tf.constant([[1.0, 0.0, 1.0]])
    np.testing.assert_allclose(inverse_error(guess, action, [2]), [4 + math.log(4)], rtol=1e-6)
    # D(expert) = 3/4 and D(policy) = 1/2.
    loss = discrimination_loss(tf.constant([math.log(3)]), tf.constant([0.0]))
    np.testing.assert_allclose(loss, [math.log(4 / 3) + math.log(2)], rtol=1e-6)
    # (1 + 4 - 1) / 2 - ln 2, and (4 + 1 - 1) / 2.
    np.testing.assert_allclose(information(one, tf.math.log([2.0, 1.0])), [4 - math.log(2)])
    np.testing.assert_allclose(
        gradient_penalty([tf.constant([[3.0]]), tf.constant([[[4.0]]])]), [16]
    )


def test_the_pure_losses_agree_with_finite_differences():
    action = tf.constant([[0.5, 0, 1]], tf.float64)
    assert_gradient_matches(forward_error, [[1, 2]], [[0, 4]])
    assert_gradient_matches(lambda guess: inverse_error(guess, action, [2]), [[1, 2, 3]])
    assert_gradient_matches(lambda guess: novelty(guess, action), [[1, 2, 3]])
    assert_gradient_matches(discrimination_loss, [0.3], [-1])
    assert_gradient_matches(information, [[1, 2]], [0.5, -1])
    assert_gradient_matches(lambda slope: gradient_penalty([slope]), [[1, 2]])


@pytest.mark.parametrize(
    ("name", "settings"),
    [("curiosity", SMALL), ("rnd", SMALL), ("gail", GAIL), ("gail", FULL_GAIL)],
)
def test_each_whole_loss_agrees_with_finite_differences(name, settings):
    learner = make_learner(**{name: settings})
    signals, block = learner.algorithm.signals, learner.play(1, 4)
    signal, transitions = signals._learned[name].signal, tensors(Transitions.of(block, block.steps))
    drawn = tensors(take(signal.draw((1, 16), np.random.default_rng(0)), 0))
    weights = [weight for network in signal.networks for weight in network.trainable_variables]

    def loss():
        for beta in (v for v in signals.variables if v.name == "beta"):
            beta.assign(0.1)
        return signal.loss(signals._pairs(transitions), transitions.is_step, drawn)[0]

    assert_weight_gradients_match(loss, weights, directions=2)


def test_only_exploration_is_valued_beyond_the_end_and_each_signal_by_its_own_gamma():
    learner = make_learner(
        extrinsic={"gamma": 0.5},
        curiosity=SMALL | {"gamma": 0.25},
        gail=GAIL,
        rnd=SMALL | {"gamma": 0.75},
    )
    block = learner.play(episodes=1, length=1)
    ones = np.ones((len(block.rewards), 4), np.float32)
    returns = learner.algorithm.rollouts.estimate(block, ones, 8 * ones).returns
    assert returns[0].tolist() == [1, 1 + 2, 1, 1 + 6]


def test_signals_learn_to_pay_for_the_unseen_and_for_the_experts_steps():
    learner = make_learner(
        hyperparameters={"num_epoch": 20},
        curiosity=SMALL | {"strength": 2},
        gail=FULL_GAIL,
        rnd=SMALL,
    )
    signals, block = learner.algorithm.signals, learner.play()
    fixed = {name: array for name, array in learner.weights().items() if "rnd.fixed" in name}
    assert not signals.take_in(block)[0][:, 0].any()  # Curiosity waits for its first update.
    figures = learner.learn(block)

    def mean_rewards(shift):
        inputs = block.inputs._replace(observations=(block.inputs.observations[0] + shift,))
        return signals.take_in(block._replace(inputs=inputs))[0][block.steps].mean(axis=0)

    familiar, strange = mean_rewards(0), mean_rewards(3.5)
    assert (strange > 2 * familiar).all()
    assert mean_rewards(1000)[0] == pytest.approx(1 / 2)  # at most 1 / strength
    assert fixed
    assert all(np.array_equal(array, learner.weights()[name]) for name, array in fixed.items())
    assert figures["Policy/GAIL Expert Estimate"] > figures["Policy/GAIL Policy Estimate"]
    assert figures["Policy/GAIL Beta"] > 0
    assert {"Policy/Rnd Reward", "Policy/Gail Value Estimate", "Losses/RND Loss"} <= set(figures)


@pytest.mark.parametrize(("start", "information", "end"), [(1, 2.5, 1.001), (1e-4, 0, 0)])
def test_gails_beta_follows_the_excess_information_but_stays_at_0_or_above(
    start, information, end, monkeypatch
):
    learner = make_learner(gail=FULL_GAIL)
    signals, block = learner.algorithm.signals, learner.play(1, 4)
    gail, steps = signals._learned["gail"].signal, tensors(Transitions.of(block, block.steps))
    drawn = tensors(take(gail.draw((1, 16), np.random.default_rng(0)), 0))
    monkeypatch.setattr(
        "brainforge.trainers.rewards.gail.information", lambda *_: information * tf.ones(16)
    )
    gail._discriminator.beta.assign(start)
    gail.loss(signals._pairs(steps), steps.is_step, drawn)
    # It moves by 5e-4 * (information - 0.5).
    assert float(gail._discriminator.beta) == pytest.approx(end)


@pytest.mark.parametrize("use_actions", [False, True])
def test_gail_sees_actions_at_the_games_scale_only_if_asked(use_actions):
    learner = make_learner(gail=GAIL | {"use_actions": use_actions})
    signals, block = learner.algorithm.signals, learner.play(1, 1)
    block.choices.continuous[:], block.choices.discrete[:] = 1.5, 1
    gail = signals._learned["gail"].signal
    ours = gail._state_action(signals._pairs(tensors(Transitions.of(block, block.steps)))).action[0]
    action = [0.5, 0.5, 0, 1, 0, 0, 1]
    assert ours.numpy().tolist() == ([*action, 1] if use_actions else [])
    assert gail._expert.action[0].tolist() == ([*action, 0] if use_actions else [])


@pytest.mark.slow
def test_sac_trains_its_signals_at_their_own_pace():
    paces = {"steps_per_update": 24, "reward_signal_steps_per_update": 9}
    learner = make_learner(
        "sac", [sensor(3), sensor(2, 2)], paces, extrinsic={}, gail=GAIL, rnd=SMALL
    )
    figures, weights = learner.learn(), learner.weights()
    assert [weights[f"{name}_adam/iteration"] for name in ("value", "gail", "rnd")] == [3, 8, 8]
    assert np.isfinite([figures["Policy/Gail Value"], figures["Losses/Q1 Loss"]]).all()


def test_curiosity_fits_a_classic_encoder_of_several_sensors():
    classic = {"network_settings": {"architecture": "classic", "hidden_units": 8}}
    learner = make_learner(sensors=[sensor(3), sensor(2)], curiosity=classic)
    assert learner.weights()["curiosity.forward.out/kernel"].shape == (256, 2 * 8)
