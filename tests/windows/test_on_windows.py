"""Whole commands on Windows, where consoles, pipes and open files behave in their own ways."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from support.cli import call, read_files, run, scene, started
from support.console import run_in_console
from support.sweeps import begin_with_good_trials
from support.waiting import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows: see .ci/windows")

BALL = """
default_settings: {summary_freq: 1000, checkpoint_interval: 2000, keep_checkpoints: 1}
torch_settings: {device: cuda}
"""
TALKING_SIGNAL = """
import sys
from brainforge.plugins import RewardSignal

class Talking(RewardSignal):
    def reward(self, pairs):
        print("to stdout: \\u7403")
        print("to stderr: \\u7403", file=sys.stderr)
        return pairs.action[:, 0]
"""
SWEEP = """
default_settings: {max_steps: 1000, summary_freq: 500}
sweep:
  parameters: {reward_signals.own: [{type: 'talking:Talking'}]}
"""


@pytest.fixture(scope="module")
def interrupted(tmp_path_factory):
    """The folder, exit code and screen of a run that was stopped with Ctrl-C."""
    folder = tmp_path_factory.mktemp("a project é")
    (folder / "ball.yaml").write_text(BALL)
    arguments = scene("ball", "ball.yaml", "--max-steps", 50_000_000)
    return folder, *run_in_console(folder, *arguments, ctrl_c_at="Step: 3000")


def saved_step(results):
    """Return the step of the latest checkpoint, after checking that its model was exported."""
    step = Checkpoint.load(results / "Ball" / "checkpoint.npz").step
    assert (results / "Ball" / f"Ball-{step}.onnx").is_file()
    return step


def test_a_run_that_asks_for_cuda_trains_on_the_cpu_and_ctrl_c_saves_it(interrupted):
    folder, code, screen = interrupted
    assert code == 0, screen
    assert screen.split("[INFO] ")[1].startswith("Device: the CPU, not cuda, because")
    assert "WSL2" in screen
    assert saved_step(folder / "results" / "ppo") >= 3000
    assert (folder / "results" / "ppo" / "Ball.onnx").is_file()


def test_a_run_resumes_while_its_files_are_open_elsewhere_and_catches_up(interrupted, tmp_path):
    folder = shutil.copytree(interrupted[0], tmp_path / "project")
    results = folder / "results" / "ppo"
    first = saved_step(results)
    old_model = results / "Ball" / f"Ball-{first}.onnx"
    arguments = scene("ball", "ball.yaml", "--resume", "--max-steps", first + 8000)
    with ExitStack() as held:
        for file in filter(os.path.isfile, results.rglob("*")):
            held.enter_context(file.open("rb"))
        with pytest.raises(PermissionError):  # or this would test nothing
            old_model.unlink()
        with started(folder, *arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            process.stdout.close()  # A closed pipe must not end it either.

            def has_saved_again():
                models = results.glob("Ball/Ball-[0-9]*.onnx")
                return process.poll() is not None or set(models) - {old_model}

            wait_until(has_saved_again, seconds=240, pause=0.05)
            held.close()
            errors = process.stderr.read().decode(errors="replace")
            assert process.wait() == 0, errors
    last = saved_step(results)
    assert last >= first + 8000
    [model] = results.glob("Ball/Ball-[0-9]*.onnx")
    assert (results / "Ball.onnx").read_bytes() in (
        model.read_bytes(),
        (results / "Ball" / "Ball-best.onnx").read_bytes(),
    )


def test_a_sweep_s_trial_prints_to_its_log(tmp_path):
    (tmp_path / "talking.py").write_text(TALKING_SIGNAL)
    (tmp_path / "sweep.yaml").write_text(SWEEP)
    code, screen = run_in_console(tmp_path, "sweep", "sweep.yaml", "--scene", "ball", "--trials", 1)
    assert code == 0, screen
    [trial] = json.loads((tmp_path / "results/sweep/ranking.json").read_text())["trials"]
    assert trial["state"] == "complete"
    log = (tmp_path / trial["run"] / "run_logs" / "train.log").read_text(encoding="utf-8")
    for text in ("to stdout: 球", "to stderr: 球", "Ball. Step: 500."):
        assert text in log


def test_a_sweep_outlasts_an_open_ranking_and_is_never_half_replaced(tmp_path):
    (tmp_path / "c.yaml").write_text("env_settings: {seed: 1}")
    begin_with_good_trials(tmp_path, step=3)
    sweep, results = ["sweep", "c.yaml", "--scene", "ball", "--trials", 3], tmp_path / "results"
    assert call(tmp_path, *sweep, "--resume").code == 0
    with (results / "sweep" / "ranking.json").open():
        assert call(tmp_path, *sweep, "--resume").code == 0
        before = read_files(results)
        assert "Close the program" in call(tmp_path, *sweep, "--force").err
    assert read_files(results) == before


def test_a_dll_that_cannot_be_loaded_is_named_with_the_cure(tmp_path, monkeypatch):
    library = tmp_path / "site-packages" / "tensorflow"
    library.mkdir(parents=True)
    (library / "__init__.py").write_text("from tensorflow import _native")
    (library / "_native.pyd").write_text("This is no DLL.")
    monkeypatch.setenv("PYTHONPATH", str(library.parent), prepend=os.pathsep)
    outcome = run(tmp_path, *scene("ball"))
    assert outcome.code == 1
    assert "tensorflow cannot be loaded (ImportError: DLL load failed" in outcome.err
    assert "Visual C++ Redistributable" in outcome.err
