"""Trainers that are killed, or whose disk fills up."""

import random
import shutil
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from brainforge.trainers.checkpoints.run_folder import BehaviorFolder
from support.cli import call, read_board, scene, started
from support.scripted import latest
from support.waiting import is_alive, wait_until

DUEL = """
behaviors:
  Duel:
    checkpoint_interval: 1500
    summary_freq: 1000
    max_steps: 1000000
    self_play: {save_steps: 1000, team_change: 4000}
environment_parameters:
  stage:
    curriculum:
      - name: first
        value: 1
        completion_criteria: {behavior: Duel, measure: progress, threshold: 0.003}
      - {name: second, value: 2}
"""
SAC = """
behaviors:
  Ball:
    trainer_type: sac
    checkpoint_interval: 13000
    summary_freq: 2000
    network_settings: {{hidden_units: 32}}
    hyperparameters:
      {{batch_size: 64, learning_rate: 0.003, tau: 0.02, init_entcoef: 0.02, steps_per_update: 5,
      buffer_size: 50000, save_replay_buffer: {}}}
"""


def read_until(process, phrase):
    assert any(phrase in line for line in process.stdout), f"It never said {phrase!r}."


def kill_with_hung_players(process):
    children = psutil.Process(process.pid).children(recursive=True)
    players = [child for child in children if "--scene" in child.cmdline()]
    assert players
    try:
        for player in players:
            player.suspend()
        process.kill()
        wait_until(lambda: not any(map(is_alive, children)))
    finally:
        for child in filter(is_alive, children):
            child.kill()


def assert_resumes_exactly(folder, arguments, behavior):
    """Stopped before it learns, a resumed run must write out all that it read."""
    before = latest(folder, behavior)
    outcome = call(folder, *arguments, "--resume", interrupt_at="starting at step")
    assert (outcome.code, outcome.err) == (0, "")
    after = latest(folder, behavior)
    assert (after.step, after.state) == (before.step, before.state)
    np.testing.assert_equal(after.arrays, before.arrays)
    return after


def test_self_play_with_lessons_is_whole_at_any_moment_and_resumes(tmp_path, log):
    (tmp_path / "duel.yaml").write_text(DUEL)
    arguments, chance = scene("duel", "duel.yaml", "--num-envs", 2), random.Random(0)
    folder = BehaviorFolder(tmp_path / "results" / "ppo", "Duel")
    with started(tmp_path, *arguments, stdout=subprocess.PIPE, text=True) as process:
        read_until(process, "Step: 7000")
        trainer, steps = psutil.Process(process.pid), []
        # The files of a frozen trainer are those that a kill at that moment would leave.
        for _ in range(20):
            time.sleep(chance.uniform(0, 0.1))
            trainer.suspend()
            wait_until(lambda: trainer.status() == psutil.STATUS_STOPPED)
            steps.append(folder.load_newest()[0].step)
            trainer.resume()
        assert steps == sorted(steps) and not log.messages

        def is_frozen_in_mid_write():
            trainer.suspend()
            wait_until(lambda: trainer.status() == psutil.STATUS_STOPPED)
            return any(folder.path.glob("*.partial")) or trainer.resume()

        wait_until(is_frozen_in_mid_write)
        kill_with_hung_players(process)

    resumed = assert_resumes_exactly(tmp_path, arguments, "Duel")
    assert resumed.state["lessons"] == {"stage": 1}
    assert resumed.state["self_play"]["elo"] != 1200
    assert len({name.split("/")[0] for name in resumed.arrays if "snapshot" in name}) > 3
    assert not any(folder.path.glob("*.partial"))


@pytest.mark.slow
def test_sac_resumes_with_its_skill_and_no_burst_with_or_without_its_buffer(tmp_path):
    kept, lost = tmp_path / "kept", tmp_path / "lost"
    kept.mkdir()
    (kept / "sac.yaml").write_text(SAC.format(True))
    arguments = scene("ball", "sac.yaml")
    with started(kept, *arguments, stdout=subprocess.PIPE, text=True) as process:
        read_until(process, "Step: 14000")
        kill_with_hung_players(process)
    before = assert_resumes_exactly(kept, arguments, "Ball")
    assert {"entropy", "target", "value_adam"} <= {
        n.split("/")[0].split(".")[0] for n in before.arrays
    }
    shutil.copytree(kept, lost)
    (lost / "sac.yaml").write_text(SAC.format(False))

    # One update for every 5 steps, but none while a lost buffer refills to a tenth.
    for folder, waiting in ((kept, 0), (lost, before.step // 10)):
        outcome = call(folder, *arguments, "--resume", "--max-steps", before.step + 4000)
        assert (outcome.code, outcome.err) == (0, "")
        assert min(outcome.rewards("Ball").values()) > 7
        counts = [saved.arrays["value_adam/iteration"] for saved in (before, latest(folder))]
        assert counts[1] - counts[0] == pytest.approx((4000 - waiting) / 5, abs=60)


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's files")
def test_a_full_disk_ends_the_run_with_a_message_and_harms_no_checkpoint(tmp_path):
    (tmp_path / "ball.yaml").write_text(
        "default_settings: {checkpoint_interval: 10000, summary_freq: 100}"
    )
    arguments = scene("ball", "ball.yaml", "--max-steps", 50_000_000)
    folder = BehaviorFolder(tmp_path / "results" / "ppo", "Ball")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with started(tmp_path, *arguments, **pipes) as process:
        read_until(process, "Step: 10200")
        status = folder.path.parent / "run_logs" / "training_status.json"
        wait_until(lambda: "best_checkpoint" in status.read_text())  # the last of a save
        # Writes now fail in mid-file, as they do at a disk's last free block.
        room = next(tmp_path.rglob("events.*")).stat().st_size + 100
        assert room < folder.latest.stat().st_size
        psutil.Process(process.pid).rlimit(psutil.RLIMIT_FSIZE, (room, room))
        errors = process.communicate(timeout=60)[1]
    assert process.returncode == 1
    warning, error = errors.splitlines()
    assert "curves will catch up" in warning
    assert f"[ERROR] Cannot write {folder.latest.relative_to(tmp_path)}" in error
    assert read_board(folder.path).Scalars("Policy/Entropy")[-1].step >= 10200
    assert latest(tmp_path).step >= 10000
    assert all(map(Checkpoint.load, tmp_path.rglob("*.npz")))
    assert not any(tmp_path.rglob("*.partial"))
