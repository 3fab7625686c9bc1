import keras
import numpy as np
import pytest

from brainforge.trainers.algorithms import begin_warmup
from brainforge.trainers.optimization.critic_warmup import CriticWarmup
from support.learners import Harness
from support.specs import CONTINUOUS, make_behavior


def test_the_actor_waits_five_updates_and_then_takes_a_tenth_more_of_each_step():
    actor = keras.layers.Dense(1)
    actor.build((1, 1))
    warmup = CriticWarmup(actor)
    step = warmup.scale(lambda: actor.bias.assign([1.0]))

    def share():
        actor.bias.assign([0.0])
        step()
        warmup.count_update()
        return actor.bias.numpy().item()

    assert share() == 1
    warmup.begin()
    shares = [share() for _ in range(17)]
    assert shares == pytest.approx([0] * 5 + [n / 10 for n in range(1, 11)] + [1, 1])


def test_ppo_holds_a_shared_body_still_while_its_value_head_learns():
    learner = Harness(make_behavior(network={"num_layers": 1}, shared_critic=True), CONTINUOUS)
    actor, head = learner.algorithm.actor, learner.algorithm.critic.heads[0]
    skilled, untrained = actor.get_weights(), head.kernel.numpy()
    begin_warmup(learner.algorithm)
    block = learner.play()
    for _ in range(5):
        learner.learn(block)
    np.testing.assert_equal(actor.get_weights(), skilled)
    assert (head.kernel.numpy() != untrained).all()
    learner.learn(block)
    assert all((now != then).any() for now, then in zip(actor.get_weights(), skilled, strict=True))
