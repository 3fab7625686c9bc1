import re
import runpy
import shutil
import sys
import zlib

import numpy as np
import pytest

import brainforge
from brainforge.models.onnx.file import run_onnx
from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from support.cli import call, scene
from support.policies import EXAMPLES


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())


def test_the_released_examples_are_unchanged():
    """Users' programs are modelled on them, so they must run as they are. Add new ones instead."""
    released = {
        "cartpole.yaml": 0x3875625A,
        "my_plugins.py": 0x9F3F1567,
        "my_plugins.yaml": 0x76DA6D44,
        "read_policy.mjs": 0x0E678DE8,
        "read_policy.py": 0x633D369E,
        "side_channels.py": 0x525A8020,
        "stop_early.py": 0x29DFA6AF,
    }
    texts = {name: (EXAMPLES / name).read_text(encoding="utf-8") for name in released}
    assert {name: zlib.crc32(text.encode()) for name, text in texts.items()} == released


def test_stop_early(capsys):
    runpy.run_path(str(EXAMPLES / "stop_early.py"))
    printed = capsys.readouterr().out
    *earlier, last = map(float, re.findall(r"reward (\S+)", printed))
    assert max(earlier) < 2 <= last
    assert "stopped with results/early/Ball.onnx" in printed.replace("\\", "/")
    assert float(re.findall(r"scores (\S+)", printed)[0]) > 1.5
    assert float(printed.split()[-1]) > 0


def test_side_channels(capsys):
    example = runpy.run_path(str(EXAMPLES / "side_channels.py"))
    reported = re.findall(r"player (\d) last sent Ball/Gravity: (\S+)", capsys.readouterr().out)
    assert reported == [("0", "5"), ("1", "15")]

    # Each model is played in a new game, which must get the opening messages too.
    model = shutil.copy("results/channels/Ball.onnx", "copy.onnx")
    channels = [example["Gravity"](3), example["Listener"](9)]
    brainforge.evaluate(
        "channels", model, scene="ball", episodes=1, base_port=0, side_channels=channels
    )
    assert example["heard"][9, "Ball/Gravity"] == 3


def test_plugins_train_resume_and_export(tmp_path):
    for name in ("my_plugins.py", "my_plugins.yaml"):
        shutil.copy(EXAMPLES / name, tmp_path)
    command = scene("ball", "my_plugins.yaml", "--max-steps")
    assert call(tmp_path, *command, 20000).rewards("Ball")[20000] > 5  # Random play scores 0.5.
    before = Checkpoint.load(tmp_path / "results/ppo/Ball/checkpoint.npz").arrays

    assert call(tmp_path, *command, 21000, "--resume").code == 0
    after = Checkpoint.load(tmp_path / "results/ppo/Ball/checkpoint.npz").arrays
    assert after["surprise_adam/iteration"] > before["surprise_adam/iteration"]
    for path in ("actor.body.obs_0/encoder/dense_1/kernel", "surprise/dense/kernel"):
        assert 0 < np.abs(after[path] - before[path]).max() < 0.1

    assert call(tmp_path, "export", "ppo", "-o", "ball.onnx", "--trust-code").code == 0
    seen = np.random.default_rng(0).normal(size=(4, 8)).astype(np.float32)
    played = run_onnx((tmp_path / "ball.onnx").read_bytes(), {"obs_0": seen})
    decision = brainforge.load_policy("ppo", trust_code=True).act([seen], deterministic=True)
    np.testing.assert_allclose(
        played["deterministic_continuous_actions"], decision.continuous, atol=1e-5
    )
    assert list(decision.values) == ["extrinsic", "surprise"]
