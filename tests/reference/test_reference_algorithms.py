"""Every algorithm and feature learns in Unity's runtime, judged by its exported model there."""

import subprocess

import pytest

from support.reference import ReferenceGame

pytestmark = pytest.mark.reference

QUICK_SAC = {"learning_rate": 1e-3, "init_entcoef": 0.1, "steps_per_update": 2}
QUICK_PPO = {"batch_size": 128, "buffer_size": 1024, "learning_rate": 1e-3, "beta": 1e-3}


def learn(game, steps=1500, **behaviors):
    game.train({"behaviors": behaviors})
    scores = game.play(steps)
    print(scores)
    return scores


@pytest.fixture
def ball(reference_player, tmp_path):
    return ReferenceGame(reference_player, tmp_path, "ball")


@pytest.mark.parametrize("trainer_type", ["sac", "ddpg", "td3", "naf"])
def test_off_policy_defaults_learn_the_ball(trainer_type, ball):
    settings = {"trainer_type": trainer_type, "network_settings": {"normalize": True}}
    ball.train({"behaviors": {"Ball": settings | {"max_steps": 60000}}})
    [last] = (ball.results / "Ball").glob("Ball-[0-9]*.onnx")
    last.replace(ball.results / "Ball.onnx")  # The best model must not cover for it.
    assert ball.play(1500)["Ball"] >= 9


def test_sac_learns_masked_branches(reference_player, tmp_path):
    sac = {
        "trainer_type": "sac",
        "hyperparameters": QUICK_SAC,
        "network_settings": {"hidden_units": 64},
        "reward_signals": {"extrinsic": {"gamma": 0.9}},
    }
    game = ReferenceGame(reference_player, tmp_path, "errand")
    scores = learn(game, Courier=sac | {"max_steps": 16000}, Latecomer=sac | {"max_steps": 4000})
    assert scores["Courier"] >= 0.8
    assert scores["Latecomer"] >= 0.9


def test_sac_learns_to_remember(reference_player, tmp_path):
    network = {"hidden_units": 32, "memory": {"sequence_length": 8, "memory_size": 32}}
    sac = {"trainer_type": "sac", "hyperparameters": QUICK_SAC, "network_settings": network}
    game = ReferenceGame(reference_player, tmp_path, "memory")
    assert learn(game, 500, Recall=sac | {"max_steps": 6000})["Recall"] >= 0.9


@pytest.mark.parametrize(
    ("options", "network"),
    [
        ({"clip_ratio": False, "kl_coefficient": 1, "adaptive_kl_target": 0.01}, {}),
        ({"use_critic": False}, {}),
        ({}, {"architecture": "classic"}),
    ],
    ids=["kl-penalty", "no-critic", "classic"],
)
def test_ppo_variants_learn_the_ball(options, network, ball):
    network = {"normalize": True, "hidden_units": 64, **network}
    settings = {"hyperparameters": QUICK_PPO | options, "network_settings": network}
    assert learn(ball, Ball=settings | {"max_steps": 50000})["Ball"] >= 9


@pytest.mark.parametrize("trainer_type", ["ppo", "sac"])
def test_gail_learns_the_ball_with_no_reward_from_the_game(
    trainer_type, ball, reference_player, tmp_path
):
    recording = ["--scene", "ball", "--policy", "good", "--seed", "1", "--steps", "5000"]
    subprocess.run([reference_player, *recording, "--record-demo", tmp_path / "demos"], check=True)
    settings = {
        "trainer_type": trainer_type,
        "hyperparameters": {"ppo": QUICK_PPO, "sac": QUICK_SAC | {"steps_per_update": 5}}[
            trainer_type
        ],
        "network_settings": {"normalize": True, "hidden_units": 64},
        "reward_signals": {"gail": {"demo_path": "demos", "use_actions": True}},
        "max_steps": 50000,
    }
    assert learn(ball, Ball=settings)["Ball"] >= 9


def test_entities_goals_and_hybrid_actions(reference_player, shared, tmp_path):
    game = ReferenceGame(reference_player, tmp_path, "hybrid")
    game.train(shared / "reference-player/configs/hybrid.yaml")
    assert game.play(200)["Picker"] >= 0.8


@pytest.mark.parametrize(
    ("config", "opponent", "target"),
    [("teams", "random", 0.85), ("teams-self-play", "trainer", 0.5)],
)
def test_a_team_beats_a_random_one(config, opponent, target, reference_player, shared, tmp_path):
    training, judged = (
        ReferenceGame(reference_player, tmp_path, "teams", "--opponent", rival)
        for rival in (opponent, "random")
    )
    training.train(shared / f"reference-player/configs/{config}.yaml")
    assert judged.play(1500)["Puller"] >= target
