"""What a finished run has printed and written."""

import json
import re
import time

import pytest

from brainforge.config.loading import PRESETS, load_settings
from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from support.cli import read_board, read_files

SUMMARY_STEPS = list(range(4000, 32001, 4000))


@pytest.fixture
def results(ball_run):
    return ball_run[0] / "results" / "ppo"


@pytest.fixture
def status(results):
    return json.loads((results / "run_logs" / "training_status.json").read_bytes())


def test_piped_output_is_the_official_lines_and_nothing_is_on_stderr(ball_run):
    _, outcome = ball_run
    assert (outcome.code, outcome.err) == (0, "")
    line = (
        r"\[INFO\] Ball\. Step: \d+\. Time Elapsed: [\d.]+ s\. "
        r"Mean Reward: -?[\d.]+\. Std of Reward: [\d.]+\. Training\.\n"
    )
    ending = (
        r"\[INFO\] Ball: the model is \S+Ball\.onnx\n"
        r"\[INFO\] Ball: the best model, .* is \S+Ball-best\.onnx\n\[INFO\] Time: game .*\n"
    )
    start = r"\[INFO\] Device: the CPU.*\n\[INFO\] Each Mean Reward is .*\n"
    assert re.fullmatch(f"{start}({line})+{ending}", outcome.out)
    assert list(outcome.rewards("Ball")) == SUMMARY_STEPS


def test_the_ball_is_learnt(ball_run):
    rewards = ball_run[1].rewards("Ball")
    assert rewards[4000] < 2
    assert rewards[32000] > 9.5


def test_the_layout_is_official_and_the_oldest_checkpoint_is_pruned(results, status):
    second, last = (entry["steps"] for entry in status["Ball"]["checkpoints"])
    assert 24000 <= second < 24012  # A turn has 12 steps.
    assert 32000 < last <= 32012
    files = read_files(results)
    assert {re.sub(r"tfevents.*", "tfevents", name) for name in files} == {
        "Ball.onnx",
        "Ball/checkpoint.npz",
        "Ball/events.out.tfevents",
        *(f"Ball/Ball-{step}.{end}" for step in (second, last, "best") for end in ("onnx", "npz")),
        "configuration.yaml",
        "run_logs/timers.json",
        "run_logs/training_status.json",
    }
    assert "Playing Ball" in (results / "run_logs" / "Player-0.log").read_text()
    assert files["Ball.onnx"] == files[f"Ball/Ball-{last}.onnx"]
    assert files["Ball.onnx"] != files[f"Ball/Ball-{second}.onnx"]
    assert Checkpoint.load(results / "Ball" / "checkpoint.npz").step == last


def test_the_status_file_leads_to_the_checkpoints(ball_run, results, status):
    folder, final = ball_run[0], status["Ball"]["final_checkpoint"]
    assert status["metadata"]["stats_format_version"] == "0.3.0"
    assert status["gravity"] == {"lesson_num": 0}
    assert folder / final["file_path"] == results / "Ball.onnx"
    assert final["reward"] > 9.5
    for entry in status["Ball"]["checkpoints"]:
        assert folder / entry["file_path"] == results / "Ball" / f"Ball-{entry['steps']}.onnx"
        assert Checkpoint.load(folder / entry["auxillary_file_paths"][0]).step == entry["steps"]
        assert results.parent.stat().st_mtime <= entry["creation_time"] <= time.time()


def test_the_timers_count_the_updates_and_hold_the_last_figures(ball_run, results):
    timers = json.loads((results / "run_logs" / "timers.json").read_bytes())
    assert timers["children"]["update"]["count"] == 15  # of 2052 steps each
    gauge = timers["gauges"]["Ball.Environment.CumulativeReward.mean"]
    assert gauge["count"] == len(SUMMARY_STEPS)
    assert gauge["value"] == pytest.approx(ball_run[1].rewards("Ball")[32000], abs=1e-3)


def test_tensorboard_has_the_official_tags_at_the_summary_steps(ball_run, results):
    board = read_board(results / "Ball")
    for tag in [
        "Environment/Cumulative Reward",
        "Environment/Episode Length",
        "Environment/Lesson Number/gravity",
        "Losses/Policy Loss",
        "Losses/Value Loss",
        "Policy/Beta",
        "Policy/Entropy",
        "Policy/Epsilon",
        "Policy/Extrinsic Reward",
        "Policy/Extrinsic Value Estimate",
        "Policy/Learning Rate",
    ]:
        assert [event.step for event in board.Scalars(tag)] == SUMMARY_STEPS, tag
    rewards = {event.step: event.value for event in board.Scalars("Environment/Cumulative Reward")}
    assert rewards == pytest.approx(ball_run[1].rewards("Ball"), abs=1e-3)
    assert board.Scalars("Ball/Gravity")[0].value == 9.5  # sent to the game, and reported by it

    scores = board.Histograms("Environment/Cumulative Reward_hist")[0].histogram_value
    assert scores.sum / sum(scores.bucket) == pytest.approx(rewards[4000])
    assert b"max_steps: 32000" in board.Tensors("Hyperparameters")[0].tensor_proto.string_val[0]


def test_the_saved_configuration_holds_the_preset_the_file_and_the_flags(ball_run, results):
    flags = {"env_settings": {"seed": 1, "base_port": 0}}
    given = load_settings(ball_run[0] / "ball.yaml", flags, preset=PRESETS["ball"])
    assert load_settings(results / "configuration.yaml").resolved() == given.resolved()
