"""Runs stored in each format version must open for ever. Never make their files anew."""

import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from brainforge.config.errors import UserError
from brainforge.config.section import deep_merge
from brainforge.models.onnx.file import run_onnx
from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from support.cli import call, scene
from support.policies import EXAMPLES

STORED = Path(__file__).with_name("format_1")
SCENES = {"plugins": "ball"} | {name: name for name in ("ball", "duel", "escape", "maze", "recall")}


@pytest.fixture(params=SCENES)
def run(request, tmp_path, monkeypatch):
    """A copy of a stored run, beside the plug-ins that one of them names."""
    monkeypatch.setattr(sys, "path", [*sys.path, str(EXAMPLES)])
    return shutil.copytree(STORED / request.param, tmp_path / "results" / request.param)


def latest(run):
    return Checkpoint.load(run / SCENES[run.name].capitalize() / "checkpoint.npz")


def resume(run, max_steps):
    flags = [run / "configuration.yaml", "--resume", "--max-steps", max_steps, "--seed", 2]
    outcome = call(run.parents[1], *scene(SCENES[run.name], *flags))
    assert (outcome.code, outcome.err) == (0, "")
    return latest(run)


def assert_same_policy(old, new):
    feed = {
        port.name: np.ones([axis.dim_value or 1 for axis in port.type.tensor_type.shape.dim], "f4")
        for port in onnx.load_from_string(old).graph.input
    }
    then, now = run_onnx(old, feed), run_onnx(new, feed)
    outputs = [key for key in then if key.startswith(("deterministic", "recurrent"))]
    assert outputs
    for output in outputs:
        np.testing.assert_allclose(now[output], then[output], atol=1e-6)


def test_a_run_of_format_1_exports_the_same_policy_and_resumes_whole(run, tmp_path):
    stored, [file] = latest(run), run.glob("*.onnx")
    model = file.read_bytes()
    assert call(tmp_path, "export", run, "-o", "again.onnx", "--trust-code").code == 0
    assert_same_policy(model, (tmp_path / "again.onnx").read_bytes())

    resumed = resume(run, stored.step)  # One more turn is too short for an update.
    assert resumed.step > stored.step
    np.testing.assert_equal({key: resumed.arrays[key] for key in stored.arrays}, stored.arrays)
    assert resumed.state["lessons"] == stored.state["lessons"]
    assert_same_policy(model, file.read_bytes())


@pytest.mark.slow
def test_a_run_of_format_1_trains_on_with_its_optimizers(run):
    stored = latest(run)
    resumed = resume(run, stored.step + 1000)
    counts = [key for key in stored.arrays if key.endswith("/iteration")]
    assert counts and all(resumed.arrays[key] > stored.arrays[key] > 0 for key in counts)


def test_a_run_from_before_layer_norm_is_not_resumed_with_it():
    path = STORED / "ball" / "Ball" / "checkpoint.npz"
    stored = Checkpoint.load(path)
    changed = deep_merge(stored.settings, {"network_settings": {"layer_norm": True}})
    with pytest.raises(UserError, match="trained with layer_norm: false"):
        stored.check_fits(stored.brain, changed, path)
