from typing import get_args

import keras
import numpy as np
import pytest
import tensorflow as tf
from mlagents_envs.base_env import ActionSpec

from brainforge.config.errors import UserError
from brainforge.config.sections.network import VisEncodeType
from brainforge.models.layers.encoders import VISUAL_ENCODERS
from support.learners import Harness
from support.specs import CONTINUOUS, DISCRETE, make_behavior, make_model, sensor, shake, tensors


def kernels(network):
    return [tuple(w.shape) for w in network.trainable_variables if w.name == "kernel"]


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        # 84 -> 20 -> 9
        ("simple", [(8, 8, 3, 16), (4, 4, 16, 32), (9 * 9 * 32, 8)]),
        ("nature_cnn", [(8, 8, 3, 32), (4, 4, 32, 64), (3, 3, 64, 64), (7 * 7 * 64, 8)]),
        ("match3", [(3, 3, 3, 35), (3, 3, 35, 144), (80 * 80 * 144, 8)]),
        ("fully_connected", [(84 * 84 * 3, 8)]),
        (
            "resnet",  # 84 -> 41 -> 20 -> 9
            [
                (3, 3, 3, 16),
                *[(3, 3, 16, 16)] * 4,
                (3, 3, 16, 32),
                *[(3, 3, 32, 32)] * 9,
                (2592, 8),
            ],
        ),
    ],
)
def test_image_encoders_have_the_official_shapes(kind, expected):
    actor = make_model([sensor(84, 84, 3)], vis_encode_type=kind).actor()
    assert kernels(actor.body.encoder.encoders[0]) == expected


def test_every_vis_encode_type_has_an_encoder():
    assert set(get_args(VisEncodeType)) == set(VISUAL_ENCODERS)


@pytest.mark.parametrize("kind", [k for k, e in VISUAL_ENCODERS.items() if e.smallest_side > 1])
def test_the_smallest_image_works_and_a_smaller_one_is_explained(kind):
    side = VISUAL_ENCODERS[kind].smallest_side
    assert kernels(make_model([sensor(side, side, 1)], vis_encode_type=kind).actor())
    with pytest.raises(UserError, match=f"{kind} needs {side} or more.*fully_connected"):
        make_model([sensor(side - 1, 50, 1)], vis_encode_type=kind).actor()


def test_a_critic_shares_the_body_only_when_asked():
    model = make_model([sensor(3), sensor(4)], num_layers=3)
    actor = model.actor()
    assert kernels(model.critic(["a", "b"])) == [(7, 8), (8, 8), (8, 8), (8, 1), (8, 1)]
    assert model.critic(["a"], actor.body).body is actor.body


def test_weights_follow_the_seed():
    first, again, other = (make_model(seed=seed).actor().get_weights() for seed in (1, 1, 2))
    assert all(map(np.array_equal, first, again))
    assert not all(map(np.array_equal, first, other))


def test_a_plugins_unnamed_layers_get_the_same_keys_and_weights_whatever_came_before():
    def build():
        with make_model().building("mine"):
            layers = [keras.layers.Dense(2), keras.layers.Dense(2)]
            for layer in layers:
                layer(tf.zeros([1, 3]))
        return {layer.kernel.path: layer.kernel.numpy().tolist() for layer in layers}

    first, outside = build(), keras.layers.Dense(2)
    assert list(first) == ["mine/dense/kernel", "mine/dense_1/kernel"]
    assert build() == first
    assert keras.layers.Dense(2).name != outside.name


def test_memory_agrees_with_the_lstm_of_keras():
    memory = make_model(memory={"memory_size": 6}).actor().body.lstm
    shake(memory)
    sequences = np.random.default_rng(0).normal(size=(5, 2, 8)).astype("f4")  # time, batch
    state = np.zeros((10, 6), "f4")
    state[:2] = 0.5
    outputs, last = memory(tf.constant(sequences.reshape(10, 8)), tf.constant(state), 5)

    lstm = keras.layers.LSTM(3, return_sequences=True, return_state=True)
    lstm.build((2, 5, 8))
    lstm.set_weights([memory.from_input.kernel, memory.from_hidden.kernel, memory.from_input.bias])
    expected, *states = lstm(sequences.swapaxes(0, 1), initial_state=[tf.fill((2, 3), 0.5)] * 2)
    np.testing.assert_allclose(outputs, np.swapaxes(expected, 0, 1).reshape(10, 3), atol=1e-6)
    np.testing.assert_allclose(last, np.hstack(states), atol=1e-6)


def test_actions_reach_the_game_clipped_to_three_and_divided_by_three():
    sent = make_model().actor().for_game(tf.constant([-9.0, 1.5, 9.0]))
    np.testing.assert_allclose(sent, [-1, 0.5, 1])


def test_each_branch_gets_its_own_part_of_the_mask():
    model = make_model()
    actor = model.actor()
    features = actor.body.features(tensors(model.example_inputs(1)))
    first, second = actor.distribution(features, tf.constant([[0, 0, 1, 1, 0]])).branches
    assert np.exp(first.log_probs).tolist() == [[0, 0, 1]]
    assert np.exp(second.log_probs).tolist() == [[1, 0]]


def test_a_behavior_without_actions_is_explained():
    with pytest.raises(UserError, match="nothing to learn"):
        make_model(actions=ActionSpec(0, ()))


def test_layers_can_differ_in_size_and_take_another_activation():
    body = make_model(hidden_units=[5, 4, 3], activation="tanh").actor().body
    assert kernels(body) == [(3, 5), (5, 4), (4, 3)]
    assert {layer.activation for layer in body.dense.links} == {keras.activations.tanh}


def test_layer_norm_standardises_the_units_before_their_activation():
    body = make_model(hidden_units=[2], activation="relu", layer_norm=True).actor().body
    (layer,) = body.dense.links
    layer.set_weights([np.eye(3, 2), np.zeros(2)])
    # 1 and 7 have mean 4 and deviation 3, so they become -1 and 1, whatever their scale.
    features = body.dense(tf.constant([[1.0, 7.0, 0.0], [700.0, 100.0, 0.0]]))
    np.testing.assert_allclose(features, [[0, 1], [1, 0]], atol=1e-5)


def test_the_classic_network_has_a_stream_for_each_sensor_and_few_biases():
    sensors = [sensor(20, 20, 3), sensor(3), sensor(1, name="cell")]
    model = make_model(
        sensors, DISCRETE, architecture="classic", discrete_observations={"cell": 4}, memory={}
    )
    actor = model.actor()
    assert kernels(actor) == [
        *[(8, 8, 3, 16), (4, 4, 16, 32), (32, 8), (8, 8)],
        *[(3, 8), (8, 8), (4, 8), (8, 8)],
        *[(3 * 8 + 5, 256), (64, 256)],  # the LSTM, which sees the previous action
        *[(64, 3), (64, 2)],
    ]
    biased = [w.path.removeprefix("actor.body.") for w in actor.weights if w.name == "bias"]
    assert [path.removesuffix("/bias") for path in biased] == [
        *("obs_0.conv_0", "obs_0.conv_1", "obs_1.dense_0", "obs_1.dense_1", "lstm.input")
    ]


@pytest.mark.parametrize(
    ("actions", "activation", "streams"), [(DISCRETE, "silu", 1), (CONTINUOUS, "tanh", 2)]
)
def test_classic_control_decides_the_streams(actions, activation, streams):
    network = {"architecture": "classic", "memory": {"sequence_length": 4}}
    bodies = Harness(make_behavior(network=network), actions).model.recurrent_bodies
    assert len(bodies) == streams
    assert bodies[0].encoder.encoders[0].links[1].links[0].activation.__name__ == activation
