import numpy as np

from brainforge.config.sections.behavior import BehaviorSettings
from brainforge.trainers.algorithms.advantages import generalized_advantages
from brainforge.trainers.algorithms.lag import LagCorrection, importance
from brainforge.trainers.data.experience import NO_ROW
from support.learners import Harness

SETTINGS = BehaviorSettings.model_validate(
    {
        "hyperparameters": {"batch_size": 16, "buffer_size": 128, "learning_rate": 0.01},
        "network_settings": {"hidden_units": 8, "normalize": True},
        "time_horizon": 4,
    }
)


def test_importance_on_paper():
    # The whole action's chance went from 1/2 * 1/2 to 1/4 * 3/4, and from 1/4 * 1/2 to 1/2 * 1/2.
    present, played = np.log([[0.25, 0.75], [0.5, 0.5]]), np.log([[0.5, 0.5], [0.25, 0.5]])
    np.testing.assert_allclose(importance(present, played), [0.75, 1])


def test_v_trace_on_paper():
    rewards, values = np.float32([[1], [2], [4]]), np.zeros((3, 1), np.float32)
    weights, links = np.float32([[0.5], [0.25], [1]]), np.array([1, 2, NO_ROW])
    # From the end: 4, then (2 + 4 / 2) / 4 = 1, then (1 + 1 / 2) / 2.
    advantages = generalized_advantages(rewards, values, values, links, np.ones(1), 0.5, weights)
    assert advantages.tolist() == [[0.75], [1], [4]]


def test_old_steps_are_restated_and_those_past_the_bound_count_for_nothing():
    learner = Harness(SETTINGS)
    block = learner.play()
    learner.learn(block)
    lags = np.arange(len(block.rewards)) % 3
    corrected = LagCorrection(learner.algorithm.actor, most_lag=1)(block, lags)

    actor, (fresh, old, too_old) = (
        learner.algorithm.actor,
        (block.steps[lags[block.steps] == n] for n in range(3)),
    )
    policy = actor.distribution(actor.body.features(block.inputs), block.inputs.allowed)
    present = policy.log_prob(block.choices).numpy()
    assert np.array_equal(corrected.log_probs[fresh], block.log_probs[fresh])
    np.testing.assert_allclose(corrected.log_probs[old], present[old], atol=1e-5)
    assert (corrected.importance[fresh] == 1).all()
    assert 0 < corrected.importance[old].min() < corrected.importance[old].max() == 1

    rewards = corrected.rewards[:, np.newaxis]
    estimates = learner.algorithm.rollouts.estimate(corrected, rewards, np.ones_like(rewards))
    assert not estimates.advantages[too_old].any() and estimates.advantages[old].all()
    assert (estimates.returns[too_old] == 1).all()
