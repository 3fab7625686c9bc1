"""Runs that build on an earlier one."""

import json

import numpy as np
import pytest
import yaml

from brainforge.config.loading import load_settings
from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from brainforge.trainers.checkpoints.run_folder import RunFolder
from brainforge.trainers.checkpoints.starting_points import StartingPoints
from brainforge.trainers.checkpoints.writer import RunWriter
from support.cli import call, read_board, read_files, scene


def ball(*more):
    return scene("ball", "ball.yaml", *more)


def latest(folder, run_id="ppo"):
    return Checkpoint.load(folder / "results" / run_id / "Ball" / "checkpoint.npz")


def test_resuming_restores_everything_and_continues_the_curves(trained):
    before, results = latest(trained), trained / "results" / "ppo"
    (trained / "ball.yaml").write_text("default_settings: {summary_freq: 1700}")
    # Too few steps for an update, so each array must come out as it went in.
    outcome = call(trained, *ball("--resume", "--max-steps", 34001, "--seed", 2))
    assert (outcome.code, outcome.err) == (0, "")
    assert outcome.rewards("Ball")[34000] > 9.5

    after = latest(trained)
    np.testing.assert_equal(after.arrays, before.arrays)
    assert any("adam" in name and array.any() for name, array in after.arrays.items())
    curve = read_board(results / "Ball").Scalars("Policy/Entropy")
    assert [event.step for event in curve][-3:] == [32000, 32300, 34000]
    status = json.loads((results / "run_logs" / "training_status.json").read_bytes())
    steps = [entry["steps"] for entry in status["Ball"]["checkpoints"]]
    assert steps[1:] == [before.step, after.step]


def test_resuming_a_finished_run_says_so_and_only_restores_its_model(trained):
    results = trained / "results" / "ppo"
    checkpoints = read_files(results / "Ball")
    (results / "Ball.onnx").unlink()
    outcome = call(trained, *ball("--resume"))
    assert outcome.code == 0
    assert "Ball has trained for 32000 steps. To train on, raise max_steps" in outcome.out
    assert (results / "Ball.onnx").is_file()
    assert read_files(results / "Ball") == checkpoints


def test_resuming_passes_over_damaged_checkpoints_and_keeps_the_new_one(trained):
    folder = trained / "results" / "ppo" / "Ball"
    whole, newest = sorted(folder.glob("Ball-[0-9]*.npz"))
    expected = Checkpoint.load(whole)
    for path in (newest, folder / "checkpoint.npz"):
        path.write_bytes(path.read_bytes()[:5000])
    (trained / "ball.yaml").write_text("default_settings: {keep_checkpoints: 1}")
    outcome = call(trained, *ball("--resume", "--max-steps", expected.step + 100))
    assert outcome.code == 0
    assert outcome.err.count("is damaged") == 2
    saved = Checkpoint.load(folder / f"Ball-{latest(trained).step}.npz")
    np.testing.assert_equal(saved.arrays, expected.arrays)


def test_a_forced_run_may_start_from_itself_and_sets_the_old_checkpoints_aside(trained):
    before, folder = latest(trained), trained / "results" / "ppo" / "Ball"
    old = {name: data for name, data in read_files(folder).items() if "events" not in name}
    old["Ball.onnx"] = (folder.parent / "Ball.onnx").read_bytes()
    outcome = call(trained, *ball("--force", "--initialize-from", "ppo", "--max-steps", 100))
    assert (outcome.code, outcome.err) == (0, "")
    after = latest(trained)
    assert after.step == 108
    np.testing.assert_equal(after.arrays, before.arrays)
    assert read_files(folder / "replaced") == old
    assert [path.name for path in folder.glob("Ball-[0-9]*.npz")] == ["Ball-108.npz"]
    assert read_board(folder).Tags()["scalars"] == []
    saved = yaml.safe_load((folder.parent / "configuration.yaml").read_bytes())
    assert saved["checkpoint_settings"]["force"] is False


def test_a_forced_run_that_has_yet_to_save_shows_no_result_of_the_old_one(trained):
    given = {"results_dir": str(trained / "results"), "force": True}
    settings = load_settings({"checkpoint_settings": given})
    folder = RunFolder(settings.checkpoint_settings)
    with folder.claim(), RunWriter(folder, StartingPoints(settings, folder)) as writer:
        writer.begin(settings, lessons={})
        assert not [*folder.path.glob("*.onnx"), *folder.logs.glob("timers.json")]


@pytest.mark.parametrize("is_bare_name", [True, False])
def test_init_path_picks_the_checkpoint_to_start_from(is_bare_name, trained):
    older = min((trained / "results" / "ppo" / "Ball").glob("Ball-[0-9]*.npz"))
    init_path = older.name if is_bare_name else older.relative_to(trained)
    (trained / "ball.yaml").write_text(f"default_settings: {{init_path: '{init_path}'}}")
    flags = ["--initialize-from", "ppo"] if is_bare_name else []
    assert call(trained, *ball("--run-id", "next", "--max-steps", 100, *flags)).code == 0
    assert latest(trained, "next").step == 108
    np.testing.assert_equal(latest(trained, "next").arrays, Checkpoint.load(older).arrays)


@pytest.mark.parametrize(
    ("flags", "is_trained"),
    [(["--resume"], True), (["--initialize-from", "ppo"], True), (["--force"], False)],
)
def test_inference_plays_past_max_steps_and_writes_nothing(flags, is_trained, trained):
    before = read_files(trained)
    arguments = ball("--inference", "--max-steps", 100, *flags)
    outcome = call(trained, *arguments, interrupt_at="Not Training.")
    [reward] = outcome.rewards("Ball").values()
    assert outcome.code == 0
    assert reward > 9.5 if is_trained else reward < 2
    assert ("plays untrained" in outcome.err) is not is_trained
    assert read_files(trained) == before


def test_the_saved_configuration_repeats_a_run_with_a_drawn_seed(tmp_path):
    start = ["train", "--scene", "ball"]
    assert call(tmp_path, *start, "--base-port", 0, "--max-steps", 4500).code == 0
    assert call(tmp_path, *start, "results/ppo/configuration.yaml", "--run-id", "again").code == 0
    np.testing.assert_equal(latest(tmp_path, "again").arrays, latest(tmp_path).arrays)
