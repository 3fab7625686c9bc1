"""Runs stored in each format version must open for ever. Never make their files anew."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

from brainforge.config.errors import UserError
from brainforge.config.section import deep_merge
from brainforge.models.onnx.file import run_onnx
from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from support.cli import call, scene


@pytest.mark.parametrize("name", ["duel", "ball"])
def test_a_run_of_format_1_resumes_whole_and_exports_the_same_policy(name, tmp_path):
    run = shutil.copytree(Path(__file__).with_name("format_1") / name, tmp_path / "results" / name)
    behavior = name.capitalize()
    stored, model = (
        Checkpoint.load(run / behavior / "checkpoint.npz"),
        (run / f"{behavior}.onnx").read_bytes(),
    )

    # One more turn, which is too short for an update.
    outcome = call(
        tmp_path,
        *scene(
            name, run / "configuration.yaml", "--resume", "--max-steps", stored.step, "--seed", 2
        ),
    )
    assert (outcome.code, outcome.err) == (0, "")
    resumed = Checkpoint.load(run / behavior / "checkpoint.npz")
    assert resumed.step > stored.step
    np.testing.assert_equal({key: resumed.arrays[key] for key in stored.arrays}, stored.arrays)

    feed = {
        port.name: np.ones([axis.dim_value or 1 for axis in port.type.tensor_type.shape.dim], "f4")
        for port in onnx.load_from_string(model).graph.input
    }
    then, now = run_onnx(model, feed), run_onnx((run / f"{behavior}.onnx").read_bytes(), feed)
    for output in (key for key in then if key.startswith(("deterministic", "recurrent"))):
        np.testing.assert_allclose(now[output], then[output], atol=1e-6)


def test_a_run_from_before_layer_norm_is_not_resumed_with_it():
    path = Path(__file__).with_name("format_1") / "ball" / "Ball" / "checkpoint.npz"
    stored = Checkpoint.load(path)
    changed = deep_merge(stored.settings, {"network_settings": {"layer_norm": True}})
    with pytest.raises(UserError, match="trained with layer_norm: false"):
        stored.check_fits(stored.brain, changed, path)
