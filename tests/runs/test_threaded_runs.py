"""Whole runs that learn while they play."""

import itertools
import threading

import numpy as np
import pytest
import yaml

from brainforge.trainers.algorithms.ppo import PPO
from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from brainforge.trainers.learning.learner import Learner
from support.cli import call, read_board, scene
from support.puppet import agent, vector
from support.scripted import SMALL, latest, train


def test_the_best_model_is_one_that_played_and_not_its_ruined_successor(tmp_path, monkeypatch):
    may_end, update, finish = threading.Semaphore(0), PPO.update, Learner.finish

    def slow_and_ruinous(self, block, moment):
        figures = update(self, block, moment)
        for weight in self.critic.trainable_variables:
            weight.assign(np.full(weight.shape, 7, np.float32))
        assert may_end.acquire(timeout=60)
        return figures

    def let_finish(self):
        if self._running:
            may_end.release()
        finish(self)

    monkeypatch.setattr(PPO, "update", slow_and_ruinous)
    monkeypatch.setattr(Learner, "finish", let_finish)

    def script(game):
        """The second buffer, which the first weights play, has the best episodes."""
        for turn in range(80):
            game.ask({"Ball": [agent(i, vector(i, 1)) for i in range(4)]})
            reward = float(33 <= turn < 66)
            game.ask({"Ball": [agent(i, vector(i, 1), reward=reward, done=True) for i in range(4)]})

    assert train(tmp_path, script, threaded=True).code == 0
    best = Checkpoint.load(tmp_path / "results/ppo/Ball/Ball-best.npz")
    assert (best.step, best.state["verdict"]["reward"]) == (264, 1)
    assert any((array == 7).all() for array in latest(tmp_path).arrays.values())
    assert not any((array == 7).all() for array in best.arrays.values())


def test_a_run_whose_steps_are_too_old_to_learn_from_says_so(tmp_path):
    def script(game):
        """Of 600 agents, 50 have their turn at a time: one step of each fills four buffers."""
        for first in itertools.islice(itertools.cycle(range(0, 600, 50)), 40):
            game.ask({"Ball": [agent(first + i, vector(i, 1)) for i in range(50)]})

    outcome = train(tmp_path, script, threaded=True, time_horizon=1)
    assert outcome.code == 0 and "too old to learn from" in outcome.err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("ball", {"trainer_type": "sac", "hyperparameters": {"save_replay_buffer": True}}),
        ("escape", {"trainer_type": "poca"}),
        ("duel", {"self_play": {"save_steps": 300, "swap_steps": 200, "team_change": 1000}}),
    ],
)
def test_a_run_is_interrupted_and_resumed(name, settings, tmp_path):
    sizes = {"batch_size": 64, "buffer_size": 1024} | settings.get("hyperparameters", {})
    more = {"hyperparameters": sizes, "summary_freq": 2500, "checkpoint_interval": 1100}
    behavior = SMALL | settings | more | {"threaded": True, "max_steps": 7000}
    (tmp_path / "run.yaml").write_text(yaml.safe_dump({"behaviors": {name.title(): behavior}}))
    first = call(tmp_path, *scene(name, "run.yaml"), interrupt_at="Step: 2500")
    step = latest(tmp_path, name.title()).step
    second = call(tmp_path, *scene(name, "run.yaml", "--resume"))
    assert (first.err, second.code, second.err) == ("", 0, "")
    assert 2500 <= step < 3000 and f"starting at step {step} " in second.out
    assert latest(tmp_path, name.title()).step > 7000
    lags = read_board(tmp_path / "results/ppo" / name.title()).Scalars("Policy/Lag")
    assert 0 < max(event.value for event in lags) <= 1
