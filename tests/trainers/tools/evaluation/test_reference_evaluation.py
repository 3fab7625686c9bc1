"""Evaluate agrees with Unity's runtime, and training goes on from the official trainer's models."""

import json
import re
import subprocess

import pytest
import yaml

from support.cli import call
from support.reference import ReferenceGame

pytestmark = pytest.mark.reference


def assert_agrees(player, model, scene, steps, episodes, agents):
    """Returns the mean reward."""
    options = "--scene", scene, "--strict", "--agents", str(agents)
    in_unity = [player, *options, "--seed", "2", "--steps", str(steps)]
    log = subprocess.run([*in_unity, "--model", model], capture_output=True, text=True, check=True)
    [theirs] = re.findall(rf"behavior={model.stem}\?team=0 .*mean_reward=(\S+)", log.stdout)
    outcome = call(
        model.parent,
        *("evaluate", model, "--env", player, "--base-port", 0, "--seed", 1, "--json"),
        *("--episodes", episodes, "--env-args", *options),
    )
    ours = json.loads(outcome.out)["behaviors"][model.stem]
    margin = ours["interval"][1] - ours["mean_reward"]
    assert abs(float(theirs) - ours["mean_reward"]) <= 1.5 * margin  # Unity's is a sample too.
    return ours["mean_reward"]


@pytest.mark.parametrize(
    ("scene", "name", "steps", "episodes", "good"),
    [("ball", "Ball", 5000, 600, 9.5), ("memory", "Recall", 500, 1500, 0.95)],
)
def test_an_official_model_keeps_its_score(
    scene, name, steps, episodes, good, official, reference_player, shared, tmp_path
):
    model = official / f"{name}.onnx"
    assert assert_agrees(reference_player, model, scene, steps, episodes, agents=100) > good

    config = yaml.safe_load((shared / f"reference-player/configs/{scene}.yaml").read_bytes())
    config["behaviors"][name] |= {"init_path": str(model), "max_steps": 9100, "summary_freq": 1500}
    rewards = ReferenceGame(reference_player, tmp_path, scene).train(config).rewards(name)
    assert len(rewards) == 6
    assert min(rewards.values()) > good


def test_official_attention_and_goals_train_on_and_resume(
    official, reference_player, shared, tmp_path
):
    config = yaml.safe_load((shared / "reference-player/configs/hybrid.yaml").read_bytes())
    picker = config["behaviors"]["Picker"]
    picker["network_settings"] = {"hidden_units": 16, "normalize": True}
    picker |= {"init_path": str(official / "Picker.onnx"), "summary_freq": 1000}
    game = ReferenceGame(reference_player, tmp_path, "hybrid")
    rewards = game.train(config, "--max-steps", 2000).rewards("Picker")
    rewards |= game.train(config, "--max-steps", 4000, "--resume").rewards("Picker")
    assert len(rewards) == 4
    assert min(rewards.values()) > 0.85  # An untrained actor scores under 0.5.
    assert game.play(200)["Picker"] > 0.85


def test_a_half_trained_model_of_ours_scores_as_in_unity(reference_player, shared, tmp_path):
    """Couriers come and go, decide at their own moments, and have masks."""
    game = ReferenceGame(reference_player, tmp_path, "errand", "--late-step", 10**6)
    game.train(shared / "reference-player/configs/errand.yaml", "--max-steps", 3000)
    model = game.results / "Courier.onnx"
    reward = assert_agrees(reference_player, model, "errand", 4000, 200, agents=6)
    assert -0.35 < reward < 0.7  # Random play scores -0.41, and good play 0.89.
