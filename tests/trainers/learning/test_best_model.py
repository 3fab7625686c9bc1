"""A run keeps its best model, and evaluate finds the same one."""

import json
import shutil

import numpy as np
import pytest

from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from support import scripted
from support.cli import call, scene
from support.puppet import agent, vector

BALL = """
behaviors:
  Ball: {keep_checkpoints: 1, checkpoint_interval: 20000, %s}
"""
BEST = "results/ppo/Ball/Ball-best.onnx"


def train(folder, keys, *flags):
    (folder / "ball.yaml").write_text(BALL % keys)
    outcome = call(folder, *scene("ball", "ball.yaml", *flags))
    assert outcome.code == 0, outcome.err
    return outcome


def checkpoint(folder, name="Ball-best", run="ppo"):
    return Checkpoint.load(folder / "results" / run / "Ball" / f"{name}.npz")


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("best")
    return folder, train(folder, "stop_at_reward: 5")


def test_a_run_stops_at_its_reward_with_the_weights_that_earned_it(stopped):
    folder, outcome = stopped
    assert "reaches stop_at_reward" in outcome.out
    status = json.loads((folder / "results/ppo/run_logs/training_status.json").read_text())
    assert status["Ball"]["best_checkpoint"]["reward"] >= 5
    assert status["Ball"]["best_checkpoint"]["episodes"] >= 100
    np.testing.assert_equal(checkpoint(folder).arrays, checkpoint(folder, "checkpoint").arrays)


def test_the_best_model_outlives_a_collapse_after_a_resume(stopped, tmp_path):
    folder = shutil.copytree(stopped[0], tmp_path / "project")
    before = checkpoint(folder)
    ruinous = "hyperparameters: {learning_rate: 0.3, learning_rate_schedule: constant}"
    train(folder, ruinous, "--resume", "--max-steps", before.step + 15000)
    best = checkpoint(folder)
    assert best.state["verdict"]["reward"] >= before.state["verdict"]["reward"]
    assert best.step < checkpoint(folder, "checkpoint").step

    arguments = "ppo", "--checkpoints", "--scene", "ball", "--base-port", 0, "--seed", 1, "--json"
    first, last = json.loads(call(folder, "evaluate", *arguments).out)["rankings"]["Ball"]
    assert first["model"] == BEST
    assert first["interval"][0] > 5 > last["interval"][1]


def test_the_best_model_starts_a_new_run_which_stops_on_time(stopped, tmp_path):
    folder = shutil.copytree(stopped[0], tmp_path / "project")
    outcome = train(folder, f"init_path: {BEST}", "--run-id", "next", "--max-minutes", 1e-9)
    assert "minutes (max_minutes)" in outcome.out
    started = checkpoint(folder, "checkpoint", run="next")
    np.testing.assert_equal(started.arrays, checkpoint(folder).arrays)


@pytest.mark.parametrize(("threshold", "stops"), [(0.5, True), (2, False)])
def test_a_reward_stops_a_run_only_in_the_last_lesson(tmp_path, threshold, stops):
    def script(game):
        for _ in range(150):
            game.ask({"Ball": [agent(i, vector(i, 1)) for i in range(4)]})
            game.ask({"Ball": [agent(i, vector(i, 1), reward=1.0, done=True) for i in range(4)]})

    criteria = {"behavior": "Ball", "threshold": threshold}
    lessons = [
        {"name": "A", "value": 1, "completion_criteria": criteria},
        {"name": "B", "value": 2},
    ]
    played = scripted.train(
        tmp_path, script, parameters={"size": {"curriculum": lessons}}, stop_at_reward=1
    )
    assert (played.code, "reaches stop_at_reward" in played.out) == (0, stops)
