"""Runs that build on an earlier one."""

import json
import os

import numpy as np
import pytest
import yaml

from brainforge.config.loading import load_settings
from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from brainforge.trainers.checkpoints.run_folder import RunFolder
from brainforge.trainers.checkpoints.saved_settings import game_fingerprint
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


def test_a_forced_run_may_start_from_itself_and_sets_the_whole_old_run_aside(trained):
    before, folder = latest(trained), trained / "results" / "ppo" / "Ball"
    old = read_files(folder.parent)
    outcome = call(trained, *ball("--force", "--initialize-from", "ppo", "--max-steps", 100))
    assert (outcome.code, outcome.err) == (0, "")
    after = latest(trained)
    assert after.step == 108
    np.testing.assert_equal(after.arrays, before.arrays)
    assert read_files(folder.parent / "replaced-1") == old
    assert [path.name for path in folder.glob("Ball-[0-9]*.npz")] == ["Ball-108.npz"]
    assert read_board(folder).Tags()["scalars"] == []
    saved = yaml.safe_load((folder.parent / "configuration.yaml").read_bytes())
    assert saved["checkpoint_settings"]["force"] is False


def test_each_replaced_run_stays_apart_and_can_be_read(trained):
    for steps in (100, 200):
        assert call(trained, *ball("--force", "--max-steps", steps)).code == 0
    places = ["results/ppo/replaced-1", "results/ppo/replaced-2", "results/ppo"]
    runs = json.loads(call(trained, "report", *places, "--json").out)["runs"].values()
    assert [run["behaviors"]["Ball"]["steps"] // 100 for run in runs] == [320, 1, 2]


def test_resume_alone_takes_the_game_and_the_settings_that_the_run_saved(trained):
    def saved():
        return yaml.safe_load((trained / "results" / "ppo" / "configuration.yaml").read_bytes())

    before = saved()
    outcome = call(trained, "train", "--resume", "--max-steps", 32500)
    assert (outcome.code, outcome.err) == (0, "")
    assert latest(trained).step > 32500
    assert "Changed: behaviors.Ball.max_steps, from 32000 to 32500" in outcome.out
    assert all("max_steps" in line for line in outcome.out.splitlines() if "Changed" in line)
    assert saved()["environment_parameters"] == before["environment_parameters"]


def test_resume_alone_never_imports_code_that_the_run_names(trained):
    path = trained / "results" / "ppo" / "configuration.yaml"
    (trained / "named.py").write_text("open('imported', 'w')")
    saved = yaml.safe_load(path.read_bytes())
    saved["behaviors"]["Ball"]["trainer_type"] = "named:Algorithm"
    path.write_text(yaml.safe_dump(saved))
    outcome = call(trained, "train", "--resume")
    assert outcome.code != 0 and "If you trust that file, give it as the YAML" in outcome.err
    assert not (trained / "imported").exists()


def test_resuming_from_an_earlier_checkpoint_keeps_the_later_ones(trained):
    folder = trained / "results" / "ppo" / "Ball"
    older, newer = sorted(folder.glob("Ball-[0-9]*.npz"))
    expected, later = Checkpoint.load(older), newer.read_bytes()
    (trained / "ball.yaml").write_text(f"behaviors: {{Ball: {{init_path: {older.name}}}}}")
    for more in (100, 200):  # The second time, it goes on from where it has got to.
        outcome = call(trained, *ball("--resume", "--max-steps", expected.step + more))
        assert outcome.code == 0 and ("are now in" in outcome.out) == (more == 100)
        assert 0 < latest(trained).step - expected.step - more <= 12
    np.testing.assert_equal(latest(trained).arrays, expected.arrays)
    assert (folder.parent / "replaced-1" / "Ball" / newer.name).read_bytes() == later
    assert Checkpoint.load(folder.parent / "replaced-1/Ball/Ball-best.npz").step > expected.step


def test_resuming_with_another_reward_signal_keeps_the_policy(trained):
    before = latest(trained).arrays
    signals = "{extrinsic: {}, curiosity: {strength: 0.02}}"
    (trained / "ball.yaml").write_text(f"behaviors: {{Ball: {{reward_signals: {signals}}}}}")
    assert call(trained, *ball("--resume", "--max-steps", 32200)).code == 0
    after = latest(trained)
    actor = [name for name in before if name.startswith("actor")]
    assert actor and after.step > 32200
    np.testing.assert_equal([after.arrays[n] for n in actor], [before[n] for n in actor])


def test_the_best_model_of_another_game_is_set_aside(trained):
    folder = trained / "results" / "ppo" / "Ball"
    old, step = (
        (folder / "Ball-best.onnx").read_bytes(),
        Checkpoint.load(folder / "Ball-best.npz").step,
    )
    (trained / "ball.yaml").write_text("environment_parameters: {gravity: 30}")
    outcome = call(trained, *ball("--resume", "--max-steps", 34000))
    assert "the game has changed" in outcome.out
    assert (folder / f"Ball-best-{step}.onnx").read_bytes() == old
    assert Checkpoint.load(folder / "Ball-best.npz").step > 32000


def test_a_build_s_fingerprint_changes_with_a_new_build_and_not_with_its_logs(tmp_path):
    build, data = tmp_path / "Game.x86_64", tmp_path / "Game_Data"
    (data / "ML-Agents").mkdir(parents=True)
    for file in (build, data / "level0"):
        file.touch(0o755)
        os.utime(file, (1e9, 1e9))
    settings = load_settings({"env_settings": {"env_path": str(build)}})
    first = game_fingerprint(settings, None)
    (data / "ML-Agents" / "timers.json").touch()
    assert first.is_complete and game_fingerprint(settings, None) == first
    (data / "level0").touch()
    assert game_fingerprint(settings, None) != first


def test_a_behaviour_with_no_steps_to_train_only_plays(trained):
    arguments = ball("--run-id", "next", "--initialize-from", "ppo", "--max-steps", 0)
    outcome = call(trained, *arguments)
    assert outcome.code == 0 and "Ball only plays" in outcome.out
    flags = "--scene", "ball", "--base-port", 0, "--episodes", 12, "--json"
    score = json.loads(call(trained, "evaluate", "next", *flags).out)["behaviors"]["Ball"]
    assert score["mean_reward"] > 9


def test_inference_under_a_new_run_id_writes_curves(trained):
    arguments = ball("--inference", "--run-id", "watch", "--initialize-from", "ppo")
    assert call(trained, *arguments, interrupt_at="Not Training.").code == 0
    [point] = read_board(trained / "results/watch/Ball").Scalars("Environment/Cumulative Reward")
    assert point.value > 9.5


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
