"""Unity's own recorder writes the demonstrations, and Unity's runtime plays the clone."""

import subprocess

import pytest
import yaml

from support.cli import call
from support.reference import ReferenceGame

pytestmark = pytest.mark.reference


@pytest.fixture
def clone(reference_player, shared, tmp_path):
    def record_and_clone(scene, steps):
        command = [reference_player, "--scene", scene, "--policy", "good", "--seed", "1"]
        command += ["--record-demo", "demos", "--steps", str(steps)]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, timeout=60)
        config = yaml.safe_load((shared / f"reference-player/configs/{scene}.yaml").read_bytes())
        (behavior,) = config["behaviors"].values()
        behavior["behavioral_cloning"] = {"demo_path": "demos"}
        (tmp_path / "clone.yaml").write_text(yaml.dump(config))
        outcome = call(tmp_path, "clone", "clone.yaml", "--seed", 1)
        assert (outcome.code, outcome.err) == (0, "")
        del behavior["behavioral_cloning"]
        return ReferenceGame(reference_player, tmp_path, scene), config

    return record_and_clone


def test_a_clone_balances_the_ball_and_ppo_keeps_it_up(clone):
    game, config = clone("ball", steps=10000)
    assert game.play(1500)["Ball"] >= 9
    # At three times the scene's own rate, PPO drops to about 7 if it gets the actor at once.
    config["behaviors"]["Ball"]["hyperparameters"]["learning_rate"] = 3e-3
    outcome = game.train(config, "--run-id", "onward", "--initialize-from", "ppo")
    rewards = outcome.rewards("Ball")
    assert len(rewards) == 8
    assert min(rewards.values()) >= 9


def test_a_clone_remembers(clone):
    game, _ = clone("memory", steps=1000)
    assert game.play(500)["Recall"] >= 0.9
