"""PPO learns the reference player's scenes from their own configurations, and Unity plays them."""

import numpy as np
import pytest
import yaml

from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from support.reference import ReferenceGame

pytestmark = pytest.mark.reference


@pytest.fixture
def configs(shared):
    return shared / "reference-player" / "configs"


@pytest.mark.parametrize(
    ("scene", "steps", "targets"),
    [
        ("ball", 1500, {"Ball": 9.5}),
        ("errand", 1500, {"Courier": 0.7, "Latecomer": 0.9}),
        ("memory", 500, {"Recall": 0.9}),
        ("visual", 100, {"Looker": 0.9}),
        ("visual --sensors ColorRaw", 200, {"Looker": 0.9}),
    ],
)
def test_the_exported_model_scores_in_unity(
    scene, steps, targets, reference_player, configs, tmp_path
):
    name, *options = scene.split()
    game = ReferenceGame(reference_player, tmp_path, name, *options)
    game.train(configs / f"{name}.yaml")
    scores = game.play(steps)
    print(scores)
    for behavior, target in targets.items():
        assert scores[behavior] >= target


def test_a_late_behaviour_is_resumed_and_initialized_like_any_other(
    reference_player, configs, tmp_path
):
    game = ReferenceGame(reference_player, tmp_path, "errand", "--late-step", 20)
    config = yaml.safe_load((configs / "errand.yaml").read_bytes())

    def train(latecomer_steps, *flags, seed):
        config["behaviors"]["Courier"]["max_steps"] = 200
        config["behaviors"]["Latecomer"]["max_steps"] = latecomer_steps
        game.train(config, *flags, seed=seed)
        return Checkpoint.load(game.results / "Latecomer" / "checkpoint.npz")

    # None of these runs fills a buffer, so the weights only change if they are drawn again.
    first = train(50, seed=1)
    assert train(100, "--resume", seed=2).step > 100  # although Courier is finished at once
    restarted = train(10, "--force", "--initialize-from", "ppo", seed=3)
    assert restarted.step < 50
    np.testing.assert_equal(restarted.arrays, first.arrays)
