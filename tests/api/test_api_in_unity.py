import sys

import pytest
import yaml

from support.policies import EXAMPLES
from support.reference import ReferenceGame

pytestmark = pytest.mark.reference


def test_unity_plays_a_model_with_a_users_encoder(reference_player, shared, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, str(EXAMPLES)])
    config = yaml.safe_load((shared / "reference-player" / "configs" / "ball.yaml").read_bytes())
    config["behaviors"]["Ball"]["network_settings"]["encoder"] = {"type": "my_plugins:Gated"}
    game = ReferenceGame(reference_player, tmp_path, "ball")
    game.train(config)
    assert game.play(1500)["Ball"] >= 9.5
