from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from mlagents_envs.base_env import ActionSpec

from brainforge.models.columns import Choices, Inputs
from brainforge.models.distributions import ActionDistribution, Categorical, Gaussian
from brainforge.models.layers.heads import ClippedHead, DeterministicHead, SquashedHead
from brainforge.models.learning_model import LearningModel
from brainforge.trainers.acting.network_policy import NetworkPolicy
from brainforge.trainers.algorithms import actor_for
from brainforge.trainers.data.demonstrations import Demonstrations
from brainforge.trainers.data.experience import NO_ROW
from brainforge.trainers.imitation.cloning import LOSS, Cloning, cloning_loss
from support.gradients import assert_weight_gradients_match
from support.specs import (
    CONTINUOUS,
    HYBRID,
    make_behavior,
    make_brain,
    make_model,
    make_steps,
    shake,
    tensors,
)

MEMORY = {"memory": {"memory_size": 8, "sequence_length": 4, "previous_action": True}}


def episodes(actions, count=10, length=10):
    """An expert that acts on half of what it sees, and chooses by its sign."""
    rows = np.arange(count * (length + 1))
    seen = np.random.default_rng(0).uniform(-1, 1, (len(rows), 3)).astype(np.float32)
    is_last = rows % (length + 1) == length
    continuous, branches = actions
    return Demonstrations(
        Inputs((seen,), np.ones((len(rows), sum(branches)), bool), {}),
        Choices(seen[:, :continuous] / 2, (seen[:, : len(branches)] > 0).astype(np.int32)),
        np.zeros(len(rows), np.float32),
        np.where(is_last, NO_ROW, rows + 1),
        is_last,
    )


class Student:
    def __init__(self, trainer="ppo", actions=HYBRID, network=None, recorded=None, **keys):
        hyperparameters = {"learning_rate": 0.02, **keys.pop("hyperparameters", {})}
        top = {"behavioral_cloning": {"demo_path": "unused", **keys}}
        behavior = make_behavior(trainer, network, top, **hyperparameters)
        self.brain, self.recorded = make_brain(actions=actions), recorded or episodes(actions)
        self.model = LearningModel(self.brain.spec, behavior.network_settings, 0)
        self.actor = actor_for(self.model, behavior.hyperparameters)
        self.cloning = Cloning(self.model, self.actor, behavior, self.recorded, 0)

    def adam(self, name):
        return next(float(v.numpy()) for v in self.cloning.variables if v.name == name)


def test_the_loss_is_squared_error_in_the_games_scale_plus_cross_entropy():
    allowed = tf.constant([[1.0, 1, 0, 1, 1]] * 2)
    policy = ActionDistribution(
        Gaussian(tf.constant([[1.5, 4.0]] * 2), tf.math.log([[1.0, 2.0]])),
        (
            Categorical.masked(tf.zeros([2, 3]), allowed[:, :3]),
            Categorical(tf.math.log([[0.25, 0.75]] * 2)),
        ),
    )
    recorded = Choices(tf.constant([[0.0, 1.0]] * 2), tf.constant([[1, 0], [2, 0]]))
    loss = cloning_loss(make_model().actor(), policy, allowed, recorded, tf.constant([[0.0, 1.0]]))
    # The sample (1.5, 6) is (0.5, 2) in the game: (0.5² + 1²) / 2. The choices have the chances
    # 1/2 and 1/4, but the second row's first is forbidden, and is left out.
    np.testing.assert_allclose(loss, [0.625 + np.log(8) / 2, 0.625 + np.log(4) / 2], rtol=1e-6)


@pytest.mark.parametrize(
    ("head", "sample", "slope"),
    # 2 a da/du, for the action a of the sample u, where the recorded action is 0.
    [(ClippedHead, 6, 4 / 3), (SquashedHead, np.arctanh(0.5), 0.75), (DeterministicHead, 2, 4)],
)
def test_every_head_has_a_gradient_even_beyond_its_clip(head, sample, slope):
    actor, mean = make_model(actions=ActionSpec(1, ())).actor(head), tf.fill([1, 1], float(sample))
    with tf.GradientTape() as tape:
        tape.watch(mean)
        policy = ActionDistribution(Gaussian(mean, tf.zeros([1, 1])), ())
        loss = cloning_loss(actor, policy, tf.zeros([1, 0]), Choices(0.0, None), 0.0)
    np.testing.assert_allclose(tape.gradient(loss, mean), slope, rtol=1e-5)


@pytest.mark.parametrize(("trainer", "network"), [("ppo", MEMORY), ("sac", None)])
def test_the_gradient_matches_finite_differences(trainer, network):
    student = Student(trainer, network=network)
    shake(student.actor)
    batch = tensors(student.cloning.gather(np.arange(3), is_noisy=True))
    assert_weight_gradients_match(
        lambda: tf.reduce_mean(student.cloning.losses(batch)[0]), student.actor.trainable_variables
    )


@pytest.mark.parametrize(("trainer", "actions"), [("ppo", HYBRID), ("ddpg", CONTINUOUS)])
def test_the_game_receives_the_recorded_actions(trainer, actions):
    student = Student(trainer, actions, {"deterministic": True}, num_epoch=100)
    student.cloning.update(step=1, new_steps=1)
    steps, recorded = student.recorded.steps, student.recorded.choices
    seen = make_steps(student.brain, steps, [student.recorded.inputs.observations[0][steps]])
    sent = NetworkPolicy(student.model, student.actor, 0).act(seen).actions
    assert np.abs(sent.continuous - recorded.continuous[steps]).mean() < 0.04
    assert (sent.discrete != recorded.discrete[steps]).sum() < 5
    if trainer == "ppo":  # The loss is on a sample, so the deviation falls too.
        assert student.actor.head.log_deviation.numpy().max() < -1


def test_sequences_get_the_memory_and_previous_action_that_play_would_give():
    recorded = episodes(HYBRID, count=2)
    player = Student(network=MEMORY | {"deterministic": True})
    shake(player.actor, scale=1.0)
    act, log_probs = partial(make_steps, player.brain), []
    policy = NetworkPolicy(player.model, player.actor, 0)
    for row in recorded.steps:
        output = policy.act(act([row // 11], [recorded.inputs.observations[0][[row]]]))
        recorded.choices.continuous[row], recorded.choices.discrete[row] = output.actions
        log_probs.append(output.decisions.log_probs[0, 2:])

    student = Student(network=MEMORY, recorded=recorded)
    shake(student.actor, scale=1.0)
    # Each episode is three sequences, and a pass takes the memory one further.
    losses = [student.cloning.evaluate(student.cloning.sequences) for _ in range(3)]
    assert losses[2] == pytest.approx(-np.mean(log_probs), abs=1e-5)
    assert losses[0] != pytest.approx(losses[2], abs=1e-3)


@pytest.mark.parametrize(
    ("trainer", "keys", "step", "minibatches", "rate"),
    [
        # 100 recorded steps, and the trainer's batch_size is 16.
        ("ppo", {"hyperparameters": {"num_epoch": 9}}, 10**6, 3 * 6, 0.02),
        ("ppo", {"batch_size": 50, "num_epoch": 2, "strength": 0.5, "steps": 400}, 100, 4, 0.0075),
        ("ppo", {"samples_per_update": 40}, 0, 3 * 2, 0.02),
        ("ppo", {"samples_per_update": 1, "batch_size": 1000}, 0, 3, 0.02),
        ("ppo", {"steps": 100}, 100, 0, None),
        ("sac", {"hyperparameters": {"steps_per_update": 2}}, 1000, 64 / 2, 0.02),
        ("sac", {"hyperparameters": {"buffer_init_steps": 1000}}, 1000, 0, None),
    ],
)
def test_the_keys_mean_what_they_do_in_ml_agents(trainer, keys, step, minibatches, rate):
    student = Student(trainer, CONTINUOUS, {"num_layers": 1}, **keys)
    figures = student.cloning.update(step, new_steps=64)
    assert student.adam("iteration") == minibatches
    assert (LOSS in figures) == bool(rate)
    if rate:
        assert student.adam("learning_rate") == pytest.approx(rate)


def test_actions_out_of_reach_are_clipped_with_a_warning(caplog):
    recorded = episodes(CONTINUOUS)
    recorded.choices.continuous[:2] = [[-5, 0.5], [1, 3]]
    batch = Student("ppo", CONTINUOUS, recorded=recorded).cloning.gather(np.arange(2), False)
    assert batch.choices.continuous.tolist() == [[-1, 0.5], [1, 1]]
    assert "reach ±5, but the policy's are limited to ±1" in caplog.text
