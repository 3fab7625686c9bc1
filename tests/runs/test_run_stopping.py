"""A run that is watched, and stopped before its end."""

import os
import re
import signal
import subprocess

import pytest

from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from support.cli import call, scene, started

pty = pytest.importorskip("pty", reason="terminals and signals differ on Windows")

ENDLESS = scene("ball", "--max-steps", 50_000_000)


def assert_saved(folder, at_least):
    results = folder / "results" / "ppo"
    step = Checkpoint.load(results / "Ball" / "checkpoint.npz").step
    assert step >= at_least
    model = (results / "Ball" / f"Ball-{step}.onnx").read_bytes()
    assert (results / "Ball.onnx").read_bytes() == model


def test_a_terminal_shows_a_progress_bar_and_ctrl_c_saves(tmp_path):
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100", "NO_COLOR": "1"}
    bar = r"Ball .* [\d,]+/50,000,000 last 100: -?\d\.\d{3} [1-9][\d,]* steps/s \d+:\d\d:\d\d"
    with started(tmp_path, *ENDLESS, stdout=terminal, env=environment) as process:
        os.close(terminal)
        shown = b""
        while b"Step: 20000" not in shown:
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    shown += os.read(screen, 65536)
    os.close(screen)
    assert re.search(bar, re.sub(r"\x1b\[[\d;]*m", "", shown.decode()))
    assert_saved(tmp_path, at_least=20000)


def test_a_live_run_is_locked_outlives_its_pipe_and_saves_on_sigterm(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    with started(tmp_path, *ENDLESS, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert b"Device: the CPU" in process.stdout.readline()
        assert any(b"Step: 5000" in line for line in process.stdout)
        process.stdout.close()
        assert "Another trainer is using" in call(tmp_path, *ENDLESS, "--force").err
        watched = call(tmp_path, *ENDLESS, "--resume", "--inference", interrupt_at="starting at")
        assert (watched.code, watched.err) == (0, "")
        process.terminate()
        assert (process.wait(60), process.stderr.read()) == (0, b"")
    assert_saved(tmp_path, at_least=5000)
