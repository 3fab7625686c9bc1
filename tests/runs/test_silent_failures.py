"""Games in which a run could fail to learn without a word."""

import numpy as np
import onnx
import pytest

from support.cli import read_board
from support.puppet import agent, vector
from support.scripted import latest, train

FAST = {"batch_size": 32, "buffer_size": 256, "learning_rate": 0.01}


def guessing_game(turns, freak=None, agents=16):
    """Each turn is an episode, won by an action of the observation's sign."""

    def script(game):
        random, rewards = np.random.default_rng(0), []
        for turn in range(turns):
            signs = random.choice([-1.0, 1.0], agents)
            seen = signs.copy()
            if turn == turns // 2 and freak == "sensor":
                seen[0] *= 1e6
            if turn == turns // 2 and freak == "reward":
                rewards[0] = -1e9
            ends = [agent(i, vector(0), reward=r, done=True) for i, r in enumerate(rewards)]
            asks = [agent(i, vector(value)) for i, value in enumerate(seen)]
            actions = game.ask({"Ball": ends + asks})["Ball"]
            rewards = [float(a.continuous[0] * s > 0) for a, s in zip(actions, signs, strict=True)]

    return script


def curve(folder, tag):
    return [point.value for point in read_board(folder / "results/ppo/Ball").Scalars(tag)]


@pytest.mark.parametrize(("freak", "source"), [("sensor", "'Vector'"), ("reward", "the reward")])
def test_one_freak_value_is_named_and_costs_no_skill(freak, source, tmp_path):
    outcome = train(tmp_path, guessing_game(400, freak), hyperparameters=FAST, summary_freq=320)
    assert f"{source} reached" in outcome.err
    assert min(curve(tmp_path, "Environment/Cumulative Reward")[-8:]) > 0.9


def test_a_policy_that_does_not_move_has_no_ratio_clipped(tmp_path):
    def script(game):
        for turn in range(80):  # The observations drift, so each update changes their scale.
            game.ask({"Ball": [agent(i, vector(i * turn, turn)) for i in range(8)]})

    train(tmp_path, script, hyperparameters=FAST | {"learning_rate": 1e-12})
    first, *later = curve(tmp_path, "Policy/Clip Fraction")
    # Each agent's last decision before an update goes into the next buffer, with the old scale.
    assert first == 0 and max(later) <= 8 / 256


def test_a_crowd_gets_updates_within_its_budget(tmp_path):
    def script(game):
        while True:
            game.ask({"Ball": [agent(i) for i in range(300)]})

    train(tmp_path, script, max_steps=6000, summary_freq=300)
    assert len(curve(tmp_path, "Losses/Policy Loss")) >= 9


@pytest.mark.parametrize(("turns", "has_updated"), [(20, False), (40, True)])
def test_a_crowd_with_steps_to_spare_is_not_cut_into_short_pieces(turns, has_updated, tmp_path):
    def script(game):
        for _ in range(turns):  # Each turn would fill the buffer.
            game.ask({"Ball": [agent(i) for i in range(130)]})

    train(tmp_path, script)
    assert bool(latest(tmp_path).arrays["adam/iteration"]) == has_updated


def test_gradients_that_keep_overflowing_stop_the_run_and_name_the_sensor(tmp_path):
    def script(game):
        for _ in range(3000):
            game.ask({"Ball": [agent(i, vector(1e11, name="Far")) for i in range(8)]})

    outcome = train(tmp_path, script, network_settings={"hidden_units": 8, "normalize": False})
    assert outcome.code != 0
    assert "keep overflowing" in outcome.err and "the sensor 'Far'" in outcome.err
    assert all(np.isfinite(array).all() for array in latest(tmp_path).arrays.values())


def test_the_model_is_the_best_one_if_the_last_is_clearly_worse(tmp_path):
    def script(game):
        for turn in range(200):
            ends = [agent(i, reward=turn < 100, done=True) for i in range(16 * bool(turn))]
            game.ask({"Ball": ends + [agent(i) for i in range(16)]})

    outcome, run = train(tmp_path, script), tmp_path / "results" / "ppo"
    assert "So the model holds the best weights." in outcome.out
    last = run / "Ball" / f"Ball-{latest(tmp_path).step}.onnx"
    model = onnx.load(run / "Ball.onnx")
    assert onnx.load(last).graph != model.graph == onnx.load(run / "Ball/Ball-best.onnx").graph
    assert model.doc_string.startswith("The best weights of the run, from step")


def test_a_game_that_pays_less_after_a_resume_in_the_editor_gets_a_new_best_model(tmp_path):
    def paying(reward):
        def script(game):
            for turn in range(60):
                ends = [agent(i, reward=reward, done=True) for i in range(16 * bool(turn))]
                game.ask({"Ball": ends + [agent(i) for i in range(16)]})

        return script

    train(tmp_path, paying(5))
    outcome = train(tmp_path, paying(1), "--resume")
    assert "the game has changed" in outcome.out and "clearly worse" not in outcome.out
    assert "with a mean reward of 1.000" in outcome.out
