import threading

import numpy as np
import optree
import pytest

from brainforge.config.settings import BehaviorSettings
from brainforge.trainers.acting.collector import PolicySlot
from brainforge.trainers.acting.network_policy import Policy
from brainforge.trainers.algorithms.base import Moment
from brainforge.trainers.algorithms.lag import LagCorrection, importance
from brainforge.trainers.algorithms.on_policy import generalized_advantages
from brainforge.trainers.checkpoints.status import Timers
from brainforge.trainers.data.experience import NO_ROW
from brainforge.trainers.learning.learner import Learner
from brainforge.trainers.metrics.stats import Stats
from support.learners import Harness
from support.specs import make_steps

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


class SlowLearner:
    """Plays on, while each update waits for `release` or until play can go no further."""

    def __init__(self, folder, settings=SETTINGS):
        self.learner = learner = Harness(settings)
        self.policy = Policy(learner.model, learner.algorithm.actor, 0, has_own_weights=True)
        self.seat = PolicySlot(self.policy, learner.recorder, Stats())
        self.updater = Learner(learner.algorithm, None, self.seat, settings, Timers(folder), 1)
        self.release, self.blocks = threading.Semaphore(0), []
        update, finish = learner.algorithm.update, self.updater.finish

        def held_update(block, moment):
            figures = update(block, moment)
            self.blocks.append((block, self.policy.version))
            assert self.release.acquire(timeout=60)
            return figures

        def let_finish():
            if self.updater._running:
                self.release.release()
            finish()

        learner.algorithm.update, self.updater.finish = held_update, let_finish

    def play(self, turns, agents=4):
        for turn in range(turns):
            steps = make_steps(self.learner.brain, range(agents), rewards=np.arange(agents))
            decisions = self.policy.act(steps).decisions
            self.seat.recorder.add(steps, decisions, turn, self.policy.version)
            if self.updater.is_due():
                self.updater.finish()
                self.updater.start(self.seat.recorder.take_block(), Moment(0, 0.0))


def test_play_goes_on_with_whole_old_weights_and_never_gets_two_updates_behind(tmp_path):
    game = SlowLearner(tmp_path)
    first = game.policy.weights()
    game.play(50)  # The first update began at turn 34.
    assert game.seat.recorder.pending_steps == 64
    assert optree.tree_all(optree.tree_map(np.array_equal, first, game.policy.weights()))

    game.play(100)
    game.updater.finish()
    lags = [set((version - block.versions[block.steps]).tolist()) for block, version in game.blocks]
    assert lags == [{0}, {0, 1}, {0, 1}, {0, 1}]
    latest = [variable.numpy() for variable in game.policy.actor.variables]
    assert all(map(np.array_equal, latest, game.policy.weights()))
    figures, _ = game.seat.stats.summarize()
    assert figures["Policy/Lag"] > 0.5 and figures["Policy/Too Old"] == 0


def test_a_fault_in_the_thread_reaches_the_loop(tmp_path):
    game = SlowLearner(tmp_path)
    game.learner.algorithm.update = lambda block, moment: 1 / 0
    with pytest.raises(ZeroDivisionError):
        game.play(100)


def test_a_crowd_that_fills_a_buffer_at_every_turn_is_not_too_old(tmp_path):
    game = SlowLearner(tmp_path, SETTINGS.model_copy(update={"time_horizon": 1}))
    game.play(6, agents=130)
    game.updater.finish()
    lags = [set((version - block.versions[block.steps]).tolist()) for block, version in game.blocks]
    assert lags == [{0}, {1}, {1}, {1}, {1}]
