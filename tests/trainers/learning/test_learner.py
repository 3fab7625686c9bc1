"""Updates in a thread, while the game plays on."""

import threading
from types import SimpleNamespace

import numpy as np
import optree
import pytest

from brainforge.config.sections.behavior import BehaviorSettings
from brainforge.trainers.acting.network_policy import NetworkPolicy
from brainforge.trainers.algorithms.base import Moment
from brainforge.trainers.learning.learner import Learner
from brainforge.trainers.metrics.stats import Stats
from brainforge.trainers.metrics.timers import Timers
from support.learners import Harness
from support.specs import make_steps

SETTINGS = BehaviorSettings.model_validate(
    {
        "hyperparameters": {"batch_size": 16, "buffer_size": 128, "learning_rate": 0.01},
        "network_settings": {"hidden_units": 8, "normalize": True},
        "time_horizon": 4,
    }
)


class SlowLearner:
    """Plays on, while each update waits for `release` or until play can go no further."""

    def __init__(self, settings=SETTINGS):
        self.harness = harness = Harness(settings)
        self.policy = NetworkPolicy(harness.model, harness.algorithm.actor, 0, has_own_weights=True)
        self.buffer, self.stats = harness.buffer, Stats()
        networks = SimpleNamespace(
            algorithm=harness.algorithm, cloning=None, settings=settings, brain=harness.brain
        )
        self.learner = Learner(networks, self.policy, self.buffer, self.stats, Timers(), 1)
        self.release, self.blocks = threading.Semaphore(0), []
        update, finish = harness.algorithm.update, self.learner.finish

        def held_update(block, moment):
            figures = update(block, moment)
            self.blocks.append((block, self.policy.version))
            assert self.release.acquire(timeout=60)
            return figures

        def let_finish():
            if self.learner._running:
                self.release.release()
            finish()

        harness.algorithm.update, self.learner.finish = held_update, let_finish

    def play(self, turns, agents=4):
        for turn in range(turns):
            steps = make_steps(self.harness.brain, range(agents), rewards=np.arange(agents))
            decisions = self.policy.act(steps).decisions
            self.buffer.add(steps, decisions, turn, self.policy.version)
            self.learner.poll()
            if self.learner.is_due:
                self.learner.start(self.learner.take_block(), Moment(0, 0.0))


def test_play_goes_on_with_whole_old_weights_and_never_gets_two_updates_behind():
    game = SlowLearner()
    first = game.policy.weights()
    game.play(50)  # The first update began at turn 34.
    assert game.buffer.pending_steps == 64
    assert optree.tree_all(optree.tree_map(np.array_equal, first, game.policy.weights()))

    game.play(100)
    game.learner.finish()
    lags = [set((version - block.versions[block.steps]).tolist()) for block, version in game.blocks]
    assert lags == [{0}, {0, 1}, {0, 1}, {0, 1}]
    latest = [variable.numpy() for variable in game.policy.actor.variables]
    assert all(map(np.array_equal, latest, game.policy.weights()))
    figures, _ = game.stats.take_summary()
    assert figures["Policy/Lag"] > 0.5 and figures["Policy/Too Old"] == 0


def test_a_fault_in_the_thread_reaches_the_loop():
    game = SlowLearner()
    game.harness.algorithm.update = lambda block, moment: 1 / 0
    with pytest.raises(ZeroDivisionError):
        game.play(100)


def test_a_crowd_that_fills_a_buffer_at_every_turn_is_not_too_old():
    game = SlowLearner(SETTINGS.model_copy(update={"time_horizon": 1}))
    game.play(6, agents=130)
    game.learner.finish()
    lags = [set((version - block.versions[block.steps]).tolist()) for block, version in game.blocks]
    assert lags == [{0}, {1}, {1}, {1}, {1}]
