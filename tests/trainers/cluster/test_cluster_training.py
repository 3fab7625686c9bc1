"""What trains on one machine trains on two nodes."""

import re

import numpy as np
import pytest
import yaml

from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from support.cli import call, read_board, scene
from support.clusters import LocalCluster
from support.reference import ReferenceGame

pytestmark = [pytest.mark.ray, pytest.mark.slow]


@pytest.fixture(scope="module")
def on_cluster():
    with LocalCluster() as cluster:
        cluster.add_node()
        yield ["--num-envs", 2, "--ray-address", cluster.address]


def curve(folder, behavior, tag):
    return [event.value for event in read_board(folder / "results/ppo" / behavior).Scalars(tag)]


@pytest.mark.parametrize(
    ("name", "figure", "steps", "below", "above"),
    [
        ("recall", "Mean Reward", 40_000, 0.6, 0.97),
        ("escape", "Mean Group Reward", 80_000, 0.2, 0.8),
        ("duel", "ELO", 40_000, 1250, 1400),
    ],
)
def test_memory_groups_and_self_play_learn(name, figure, steps, below, above, on_cluster, tmp_path):
    """No seed repeats a cluster's run. The goals lie just below the ranges in docs/scale.md."""
    early = {"recall": 5000, "escape": 10000, "duel": 2000}[name]  # before much is learned
    (tmp_path / "run.yaml").write_text(f"default_settings: {{summary_freq: {early}}}")
    outcome = call(tmp_path, *scene(name, "run.yaml", "--max-steps", steps, *on_cluster))
    assert (outcome.code, outcome.err) == (0, "")
    first, *_, last = map(float, re.findall(rf"Step: .* {figure}: (-?\d+\.\d+)", outcome.out))
    assert first < below and last > above
    assert ("Team 1 learns now" in outcome.out) == (name == "duel")
    assert 0 < max(curve(tmp_path, name.title(), "Policy/Lag")) <= 2
    assert np.mean(curve(tmp_path, name.title(), "Policy/Too Old")) < 0.05


def test_replay_lessons_statistics_and_resuming(on_cluster, tmp_path):
    criteria = {"measure": "progress", "behavior": "Ball", "threshold": 0.5, "require_reset": True}
    lessons = [{"name": "Low", "value": 3, "completion_criteria": criteria}]
    config = {
        "behaviors": {"Ball": {"trainer_type": "td3", "summary_freq": 1000, "max_steps": 8000}},
        "environment_parameters": {
            "gravity": {"curriculum": [*lessons, {"name": "High", "value": 7}]}
        },
    }
    (tmp_path / "td3.yaml").write_text(yaml.safe_dump(config))
    for more in ([], ["--resume", "--max-steps", 30_000]):
        outcome = call(tmp_path, *scene("ball", "td3.yaml", *on_cluster, *more))
        assert outcome.code == 0, outcome.err
    assert re.search(r"starting at step [89]\d{3} ", outcome.out)
    gravity = curve(tmp_path, "Ball", "Ball/Gravity")
    assert gravity[0] == 3 and set(gravity[7:]) == {7}
    saved = Checkpoint.load(tmp_path / "results/ppo/Ball/checkpoint.npz")
    assert saved.step > 30_000 and saved.arrays["value_adam/iteration"] > 0


@pytest.mark.reference
def test_unitys_ball_is_learnt_in_few_more_steps(on_cluster, reference_player, shared, tmp_path):
    """One machine passes 9.5 within the config's 24,000 steps."""
    game = ReferenceGame(reference_player, tmp_path, "ball")
    game.train(shared / "reference-player/configs/ball.yaml", "--max-steps", 36_000, *on_cluster)
    assert game.play(steps=1000)["Ball"] >= 9.5
