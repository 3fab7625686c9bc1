import subprocess
import sys

import numpy as np
import pytest

import brainforge
from brainforge.trainers.checkpoints.checkpoint import Checkpoint

BALL = {"behaviors": {"Ball": {"summary_freq": 500, "checkpoint_interval": 700}}}


@pytest.fixture
def train(tmp_path):
    def train(*callbacks, config=BALL, **flags):
        flags = {"base_port": 0, "seed": 1, "results_dir": tmp_path} | flags
        return brainforge.train(config, scene="ball", callbacks=callbacks, **flags)

    return train


class Diary(brainforge.Callback):
    def __init__(self):
        self.summaries, self.rewards, self.saves = [], [], []

    def on_summary(self, summary):
        self.summaries.append((summary.step, summary.mean_reward, np.mean(self.rewards)))

    def on_episodes(self, episodes):
        self.rewards += episodes.rewards.tolist()

    def on_checkpoint(self, saved):
        assert saved.model.is_file()
        self.saves.append((saved.step, Checkpoint.load(saved.checkpoint).step))


class StopAtFirstSummary(brainforge.Callback):
    def on_summary(self, summary):
        raise brainforge.StopTraining


def test_callbacks_follow_a_run_and_can_stop_it(train, tmp_path):
    diary = Diary()
    stopped = train(StopAtFirstSummary(), diary)

    assert (stopped.ending, stopped.folder) == ("stopped", tmp_path / "ppo")
    step, mean_reward, model, *_ = stopped.behaviors["Ball"]
    assert 500 <= step < 700 and model == tmp_path / "ppo/Ball.onnx" and model.is_file()
    assert mean_reward == pytest.approx(np.mean(diary.rewards[-100:]))
    [(summary_step, reported, counted)] = diary.summaries
    assert (summary_step, reported) == (500, pytest.approx(counted))
    assert diary.saves == [(step, step)]

    finished = train(diary, resume=True, max_steps=1000)
    assert finished.ending == "finished"
    assert [saved // 100 for saved, _ in diary.saves] == [5, 7, 10]


def test_a_callbacks_error_comes_out_once_the_run_is_saved(train, tmp_path):
    class Faulty(brainforge.Callback):
        def on_summary(self, summary):
            raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        train(Faulty())
    assert Checkpoint.load(tmp_path / "ppo/Ball/checkpoint.npz").step >= 500


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"max_step": 5}, "Did you mean 'max_steps'"),
        ({"num_envs": "many"}, "--num-envs: should be a whole number"),
        ({"config": "absent.yaml"}, "Cannot read the configuration absent.yaml"),
        (
            {"config": {"behaviors": {"Ball": {"time_horizon": 0}}}},
            "The configuration, behaviors.Ball.time_horizon: should be",
        ),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_made(train, tmp_path, arguments, message):
    with pytest.raises(brainforge.UserError, match=message):
        train(**arguments)
    assert not any(tmp_path.iterdir())


def test_every_name_loads_without_tensorflow():
    script = """
import sys, brainforge
assert "numpy" not in sys.modules
from brainforge import *
assert callable(train) and SideChannel.__module__.startswith("mlagents_envs.")
assert "tensorflow" not in sys.modules and not hasattr(brainforge, "absent")
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
