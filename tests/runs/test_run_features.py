"""Self-play, curricula, replay buffers and episode budgets, through whole runs."""

import json

import numpy as np
import pytest

from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from support.cli import call, read_board, scene

LESSONS = """
behaviors:
  Duel: {max_steps: 3000, summary_freq: 500, self_play: {save_steps: 500, team_change: 2000}}
environment_parameters:
  wind:
    curriculum:
      - name: Calm
        value: 0
        completion_criteria:
          {behavior: Duel, measure: progress, threshold: 0.5, require_reset: true}
      - name: Gusty
        value: 1
        completion_criteria: {behavior: Duel, measure: elo, threshold: 9000}
      - {name: Storm, value: 2}
"""
GRAVITY = """
behaviors:
  Ball: {summary_freq: 500, hyperparameters: {buffer_size: 9999}}
environment_parameters:
  gravity:
    curriculum:
      - name: Earth
        value: 9
        completion_criteria: {behavior: Ball, threshold: 0, min_lesson_length: 40}
      - name: Sun
        value: {sampler_type: uniform, sampler_parameters: {min_value: 2000, max_value: 3000}}
"""


def train(folder, name, config, *flags):
    (folder / "config.yaml").write_text(config)
    outcome = call(folder, *scene(name, "config.yaml", *flags))
    assert (outcome.code, outcome.err) == (0, "")
    return outcome, Checkpoint.load(folder / f"results/ppo/{name.capitalize()}/checkpoint.npz")


def test_lessons_ratings_opponents_and_the_learning_team_survive_a_resume(tmp_path):
    outcome, first = train(tmp_path, "duel", LESSONS)
    assert "wind starts the lesson 'Gusty', because the progress of Duel is 0.5" in outcome.out
    assert (first.state["lessons"], first.state["learning_team"]) == ({"wind": 1}, 1)
    record = first.state["self_play"]
    assert len(record["ratings"]) == 6
    status = json.loads((tmp_path / "results/ppo/run_logs/training_status.json").read_bytes())
    assert (status["wind"]["lesson_num"], status["Duel"]["elo"]) == (1, record["elo"])
    assert record["elo"] != 1200
    board = read_board(tmp_path / "results/ppo/Duel")
    assert {"Self-play/ELO", "Self-play/Wins", "Self-play/Losses"} <= set(board.Tags()["scalars"])
    assert [event.value for event in board.Scalars("Environment/Lesson Number/wind")][::5] == [0, 1]

    outcome, second = train(tmp_path, "duel", LESSONS, "--resume", "--max-steps", first.step)
    assert "lesson" not in outcome.out
    assert second.step > first.step
    assert (second.state["lessons"], second.state["learning_team"]) == ({"wind": 1}, 1)
    assert second.state["self_play"]["elo"] == pytest.approx(record["elo"], abs=2)
    for name in (name for name in first.arrays if name.startswith("snapshot_")):
        assert np.array_equal(first.arrays[name], second.arrays[name])


def test_the_game_gets_each_lessons_values_after_a_resume_too(tmp_path):
    outcome, _ = train(tmp_path, "ball", GRAVITY, "--num-envs", 2, "--max-steps", 5000)
    rewards = list(outcome.rewards("Ball").values())
    assert rewards[1] > 0
    assert rewards[-1] < 0  # The ball falls at once.
    outcome, _ = train(tmp_path, "ball", GRAVITY, "--resume", "--max-steps", 6000)
    assert max(outcome.rewards("Ball").values()) < 0


def test_an_episode_budget_and_a_saved_replay_buffer(tmp_path):
    config = """
    behaviors:
      Ball:
        trainer_type: naf
        max_episodes: %d
        hyperparameters: {save_replay_buffer: true, steps_per_update: 10, buffer_size: 9999}
    """
    _, first = train(tmp_path, "ball", config % 60)
    _, second = train(tmp_path, "ball", config % 120, "--resume")
    assert 60 <= first.state["episodes"] < 72
    assert 120 <= second.state["episodes"] < 132
    # Each run leaves at most one block of 320 steps unlearned; a refill would leave more rows out.
    with np.load(tmp_path / "results/ppo/Ball/last_replay_buffer.npz") as replay:
        stored = np.count_nonzero(replay["next_row"] >= 0)
    assert stored > max(second.step - first.step, second.step - 2 * 340)
    assert second.arrays["adam/iteration"] == pytest.approx(stored / 10, abs=2)

    file = tmp_path / "results/ppo/Ball/last_replay_buffer.npz"
    file.write_bytes(file.read_bytes()[:-200])
    (tmp_path / "config.yaml").write_text(config % 130)
    outcome = call(tmp_path, *scene("ball", "config.yaml", "--resume"))
    assert outcome.code == 0 and "the buffer fills anew" in outcome.err


def test_another_run_can_start_from_an_actor_with_other_critics(tmp_path):
    _, first = train(tmp_path, "ball", "behaviors: {Ball: {max_steps: 20}}")
    config = "behaviors: {Ball: {trainer_type: poca, max_steps: 20, reward_signals: {rnd: {}}}}"
    outcome, second = train(
        tmp_path, "ball", config, "--force", "--initialize-from", "ppo", "--seed", 2
    )
    assert "start afresh: adam, critic, rnd" in outcome.out
    assert np.array_equal(first.arrays["actor.mean/kernel"], second.arrays["actor.mean/kernel"])


def test_options_can_change_on_a_resume(tmp_path):
    config = "behaviors: {Ball: {max_steps: %d, hyperparameters: {deviation: fixed, %s}}}"
    _, first = train(tmp_path, "ball", config % (20, ""))
    options = (
        "initial_deviation: 0.25, target_critic_tau: 0.1, kl_coefficient: 1, adaptive_kl_target: 1"
    )
    _, second = train(tmp_path, "ball", config % (60, options), "--resume", "--seed", 2)
    np.testing.assert_allclose(np.exp(second.arrays["actor/log_deviation"]), 0.25)
    target, critic = (
        second.arrays["target/critic.extrinsic.kernel"],
        first.arrays["critic.extrinsic/kernel"],
    )
    assert np.array_equal(target, critic)
