import keras
import numpy as np
import pytest
import tensorflow as tf

from brainforge.config.plugins import trusting
from brainforge.trainers.optimization.optimizer import Optimizer
from support.learners import Harness
from support.paths import ROOT
from support.specs import CONTINUOUS, make_behavior


def dense(**options):
    layer = keras.layers.Dense(2, kernel_initializer="ones", name="net.layer", **options)
    layer.build((1, 1))
    return layer


def gradients(kernel, bias):
    return [tf.constant([kernel], tf.float32), tf.constant(bias, tf.float32)]


def values_of(*parts):
    return {variable.path: variable.numpy() for part in parts for variable in part.variables}


def test_two_steps_on_paper():
    layer = dense()
    optimizer = Optimizer("adam", [layer])
    optimizer.apply(gradients([2, -8], [0, 0]), 0.25)
    # The first step has the size of the learning rate, whatever the gradient's.
    np.testing.assert_allclose(layer.kernel, [[0.75, 1.25]], rtol=1e-5)
    optimizer.apply(gradients([2, 0], [0, 0]), 0.25)
    # A gradient g and then 0 give m = 0.09 g / 0.19 and v = 0.000999 g² / 0.001999.
    second = 0.25 * (0.09 / 0.19) / (0.999 / 1.999) ** 0.5
    np.testing.assert_allclose(layer.kernel, [[0.5, 1.25 + second]], rtol=1e-4)


@pytest.mark.parametrize("max_norm", [None, 0.5])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_gradient_that_is_not_finite_changes_neither_the_weights_nor_adam(bad, max_norm):
    layer = dense()
    optimizer = Optimizer("adam", [layer], max_norm)
    apply = tf.function(optimizer.apply, jit_compile=True, autograph=False)
    apply(gradients([1, 2], [3, 4]), tf.constant(0.1))
    before = values_of(layer, optimizer)
    assert before.pop("adam/skipped_steps") == 0
    assert all(array.all() for array in before.values())  # So momentum would move every weight.

    apply(gradients([bad, 2], [3, 4]), tf.constant(0.2))
    np.testing.assert_equal(values_of(layer, optimizer), before | {"adam/skipped_steps": 1})
    apply(gradients([1, 2], [3, 4]), tf.constant(0.2))
    after = values_of(layer, optimizer)
    assert all((array != after[path]).all() for path, array in before.items())


def test_a_layers_constraint_holds_after_a_step():
    layer = dense(bias_constraint="non_neg")
    Optimizer("adam", [layer]).apply(gradients([0, 0], [1, -1]), 0.5)
    np.testing.assert_allclose(layer.bias, [0, 0.5], rtol=1e-5)


def test_the_variables_have_the_keys_and_types_of_format_1():
    saved = values_of(Optimizer("my_adam", [dense()]))
    assert {key: (array.dtype.name, array.shape) for key, array in saved.items()} == {
        "my_adam/iteration": ("int64", ()),
        "my_adam/learning_rate": ("float32", ()),
        "my_adam/skipped_steps": ("int64", ()),  # A checkpoint may lack this one.
        "my_adam/net.layer_kernel_momentum": ("float32", (1, 2)),
        "my_adam/net.layer_kernel_velocity": ("float32", (1, 2)),
        "my_adam/net.layer_bias_momentum": ("float32", (2,)),
        "my_adam/net.layer_bias_velocity": ("float32", (2,)),
    }


@pytest.mark.parametrize(
    ("trainer_type", "keys"),
    [
        ("ppo", {"adam/actor_log_deviation_momentum", "adam/critic.rnd_bias_velocity"}),
        ("poca", {"adam/actor.mean_bias_momentum", "adam/critic.acting_kernel_velocity"}),
        ("sac", {"policy_adam/entropy_log_coefficients_momentum", "value_adam/iteration"}),
        ("td3", {"policy_adam/learning_rate", "value_adam/q2.surprise_kernel_velocity"}),
        ("naf", {"adam/curvature.entries_kernel_momentum"}),
        ("my_plugins:A2C", {"adam/iteration", "adam/critic.body.dense_0_kernel_momentum"}),
    ],
)
def test_algorithms_and_signals_keep_the_keys_of_format_1(trainer_type, keys, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    signals = {"rnd": {}, "surprise": {"type": "my_plugins:Surprise"}}
    with trusting():
        behavior = make_behavior(trainer_type, top={"reward_signals": signals})
    paths = [variable.path for variable in Harness(behavior, CONTINUOUS).algorithm.variables]
    of_signals = {
        "rnd_adam/rnd.predictor.body.dense_0_kernel_momentum",
        "surprise_adam/surprise_dense_bias_velocity",
        "surprise_adam/iteration",
    }
    assert keys | of_signals <= set(paths)
    assert paths.count("adam/iteration") <= 1
