"""With `tf.config.run_functions_eagerly(True)`, a loss is plain Python and learns the same."""

import threading
from contextlib import contextmanager

import numpy as np
import pytest
import tensorflow as tf

from brainforge.trainers.algorithms import ppo
from support.learners import Harness
from support.specs import CONTINUOUS, make_behavior, sensor


@contextmanager
def running_eagerly():
    tf.config.run_functions_eagerly(True)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(False)


@pytest.mark.parametrize(
    ("trainer_type", "options"),
    [
        ("ppo", {"top": {"reward_signals": {"extrinsic": {}, "rnd": {}}}, "num_epoch": 1}),
        ("poca", {"target_kl": 1e-9}),
        ("sac", {"steps_per_update": 18}),
        ("td3", {"steps_per_update": 18}),
    ],
)
def test_eager_and_compiled_updates_agree(trainer_type, options):
    def learned():
        learner = Harness(make_behavior(trainer_type, **options), CONTINUOUS)
        before, block = learner.weights(), learner.play()
        figures = learner.learn(block)
        changes = {name: array - before[name] for name, array in learner.weights().items()}
        return changes | figures | {"log_probs": block.log_probs}

    compiled = learned()
    with running_eagerly():
        eager = learned()
    assert eager.keys() == compiled.keys()
    assert np.abs(compiled["actor.mean/kernel"]).max() > 1e-4
    for name, value in compiled.items():
        np.testing.assert_allclose(eager[name], value, rtol=1e-3, atol=1e-5, err_msg=name)


def test_a_loss_sees_numbers_at_every_minibatch_in_the_calling_thread(monkeypatch):
    seen, loss = [], ppo.clipped_policy_loss

    def watched(log_ratio, *others):
        seen.append((log_ratio.numpy().shape, threading.current_thread()))
        return loss(log_ratio, *others)

    monkeypatch.setattr(ppo, "clipped_policy_loss", watched)
    with running_eagerly():
        # A minibatch of so many entities would otherwise be taken in slices.
        behavior = make_behavior(num_epoch=1)
        Harness(behavior, CONTINUOUS, [sensor(64, 2)]).learn()
    assert seen == [((16, 2), threading.current_thread())] * (72 // 16)
