"""Sweeps whose trials run on the nodes of a real cluster, each in a folder of its own."""

import json
import os
import signal
import subprocess
from contextlib import chdir
from pathlib import Path

import pytest

from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from brainforge.trainers.tools.sweep.bundle import TrialBundle
from brainforge.trainers.tools.sweep.trial import TrialSpec
from support.cli import call, read_board, started
from support.clusters import LocalCluster, wait_until
from support.sweeps import begin_with_good_trials

CONFIG = """
env_settings: {seed: 1}
default_settings: {max_steps: %d, summary_freq: 500}
sweep: {parameters: {hyperparameters.learning_rate: [0]}}
"""
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


@pytest.fixture(scope="module")
def cluster():
    """Its head runs no trials."""
    with LocalCluster(head_cpus=0) as cluster:
        cluster.add_node()
        yield cluster


def sweep(folder, max_steps, address, *flags):
    (folder / "c.yaml").write_text(CONFIG % max_steps)
    return ["sweep", "c.yaml", "--ray-address", address, "--json", *flags]


def is_training(logs):
    return any("Step: " in log.read_text() for log in logs)


@pytest.mark.ray
@pytest.mark.slow
def test_a_lost_node_s_trial_runs_again_and_all_results_come_back(cluster, tmp_path):
    doomed = cluster.add_node()
    flags = "--scene", "ball", "--trials", 2, "--jobs", 2
    with started(tmp_path, *sweep(tmp_path, 12_000, cluster.address, *flags), **PIPES) as process:
        wait_until(lambda: is_training(doomed.folder.glob("**/train.log")))
        cluster.kill_node(doomed)
        out, err = process.communicate(timeout=120)
    assert process.returncode == 0, err
    assert err.count("begins again") == err.count(f"was lost on Node {doomed.id[:8]}") == 1
    first, second = json.loads(out)["trials"]
    assert (first["state"], first["score"]) == ("complete", second["score"])  # They share a seed.
    for run in (tmp_path / trial["run"] for trial in (first, second)):
        assert Checkpoint.load(run / "Ball/checkpoint.npz").step >= 12_000
        assert (run / "run_logs/train.log").read_text().count("the model is") == 1
        assert len(read_board(run / "Ball").Scalars("Environment/Cumulative Reward")) > 20
    assert "ray_address" not in (tmp_path / "results/sweep/best.yaml").read_text()


@pytest.mark.ray
@pytest.mark.slow
def test_ctrl_c_fetches_a_stopped_trial_and_a_resumed_sweep_prunes_it(cluster, tmp_path):
    flags = "--scene", "ball", "--trials", 4, "--resume"
    command, results = sweep(tmp_path, 40_000, "local", *flags), tmp_path / "results/sweep"
    begin_with_good_trials(tmp_path, step=8)

    with started(tmp_path, *command, start_new_session=True, **PIPES) as process:
        wait_until(lambda: is_training(results.glob("trial-3/run_logs/train.log")))
        os.killpg(process.pid, signal.SIGINT)
        out, err = process.communicate(timeout=120)
    assert len(json.loads(out)["trials"]) == 3, err
    assert 0 < Checkpoint.load(results / "trial-3/Ball/checkpoint.npz").step < 40_000

    outcome = call(tmp_path, *sweep(tmp_path, 40_000, cluster.address, *flags))
    last = json.loads(outcome.out)["trials"][-1]
    assert (last["number"], last["state"]) == (4, "pruned")


@pytest.mark.ray
@pytest.mark.slow
def test_a_missing_build_and_a_failed_trial_name_their_node(cluster, tmp_path):
    command = sweep(tmp_path, 100, cluster.address, "--env", "Game.x86_64", "--trials", 1)
    outcome = call(tmp_path, *command)
    assert outcome.code == 1
    assert f", node-1): There is no build at {tmp_path / 'Game.x86_64'}" in outcome.err

    (tmp_path / "Game.x86_64").write_text("#!/bin/sh\nexit 3")
    (tmp_path / "Game.x86_64").chmod(0o755)
    call(tmp_path, *command, "--resume")
    [trial] = json.loads((tmp_path / "results/sweep/ranking.json").read_text())["trials"]
    assert trial["state"] == "failed"
    assert ", node-1): " in trial["error"]
    assert "The trial failed" in (tmp_path / trial["run"] / "run_logs/train.log").read_text()


def test_a_trial_takes_along_the_files_that_it_reads(tmp_path):
    here, there = tmp_path / "here", tmp_path / "there"
    files = [
        *("results/old/A/checkpoint.npz", "results/old/A/A-5.npz", "results/old/A/A-9.npz"),
        *("demos/a.demo", "demos/notes.txt", "far/B.onnx", "far/B.npz"),
    ]
    for name in files:
        (here / name).parent.mkdir(parents=True, exist_ok=True)
        (here / name).write_text(name)
    config = {
        "env_settings": {},
        "checkpoint_settings": {"initialize_from": "old"},
        "behaviors": {
            "A": {"init_path": "A-5.onnx", "behavioral_cloning": {"demo_path": "demos"}},
            "B": {"init_path": str(here / "far/B.onnx")},
            "C": {"init_path": "../absent.json"},
        },
    }
    flags = {"checkpoint_settings": {"results_dir": str(here / "results"), "run_id": "s/trial-0"}}
    with chdir(here):
        bundle = TrialBundle(TrialSpec(config, flags, None, None, Path("run_logs/train.log")))
    there.mkdir()
    with chdir(there):
        bundle.unpack()

    a, b, c = bundle.spec.config["behaviors"].values()
    assert (a, c) == (config["behaviors"]["A"], config["behaviors"]["C"])
    assert (there / b["init_path"]).with_suffix(".npz").read_text() == "far/B.npz"
    assert bundle.spec.log == Path("results/s/trial-0/run_logs/train.log")
    assert all((there / name).is_file() for name in (files[0], files[1], files[3]))
    arrived = {path.read_text() for path in there.rglob("*.*")}
    assert set(files) - arrived == {"results/old/A/A-9.npz", "demos/notes.txt"}
