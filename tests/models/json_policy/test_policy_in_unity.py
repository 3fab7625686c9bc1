"""Unity plays the model of a run that started from a JSON policy."""

import json

import pytest
import yaml

from support.cli import call
from support.policies import make_policy
from support.reference import ReferenceGame

pytestmark = pytest.mark.reference


def test_a_policy_keeps_its_skill_through_json_and_onnx(reference_player, shared, tmp_path):
    game = ReferenceGame(reference_player, tmp_path, "ball")
    config = yaml.safe_load((shared / "reference-player" / "configs" / "ball.yaml").read_bytes())
    config["behaviors"]["Ball"]["network_settings"]["activation"] = "tanh"
    game.train(config)
    assert call(tmp_path, "export", game.results, "--output", "policy.json").code == 0

    game.train({"behaviors": {"Ball": {"init_path": "policy.json", "max_steps": 10}}}, "--force")
    assert game.play(1500)["Ball"] >= 9.5


def test_a_bernoulli_branch_passes_unitys_checks_and_plays(reference_player, tmp_path):
    game = ReferenceGame(reference_player, tmp_path, "memory")
    (tmp_path / "policy.json").write_text(json.dumps(make_policy(3, 4, 1)))
    network = {"heads": [{"type": "bernoulli"}]}
    settings = {"init_path": "policy.json", "network_settings": network, "max_steps": 10}
    game.train({"behaviors": {"Recall": settings}})
    assert abs(game.play(500)["Recall"]) < 0.5  # Without memory it can only guess.
