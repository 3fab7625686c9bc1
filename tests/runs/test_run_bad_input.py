"""Bad input gets a short message with cause and cure, and changes no result, even with --force."""

import socket
import subprocess
import sys

import pytest

from brainforge.commands import NAMES
from support.cli import COMMAND, call, read_files, run, scene


def assert_refused(folder, arguments, *phrases, how=call):
    before = read_files(folder)
    outcome = how(folder, *arguments)
    assert outcome.code == 1
    assert outcome.err.startswith("[ERROR] ")
    assert outcome.err.count("\n") <= 6
    for phrase in phrases:
        assert phrase in outcome.err
    assert read_files(folder) == before


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["train", "--env", "Builds/Ball", "--force"], "There is no build at"),
        (["train", "absent.yaml", "--force"], "Cannot read the configuration absent.yaml"),
        (scene("ball"), "already holds a run. Continue it with --resume"),
        (scene("ball", "--inference"), "Add --resume"),
        (scene("ball", "--resume", "--run-id", "pop"), "no run to resume"),
        (scene("ball", "--force", "--initialize-from", "pop"), "no run to initialize from"),
        (scene("ball", "--force", "--env", "Ball"), "Keep one"),
        (scene("ball", "--force", "--max-steps", "many"), "--max-steps: should be a whole number"),
        (scene("ball", "--results-dir", "ball.yaml"), "Choose another --results-dir"),
        (scene("ball", "--run-id", "x" * 300), "x" * 300),
        (scene("ball", "--force", "--env-args", "--agents", "0"), "exited with code 2"),
        (scene("maze", "--force", "--initialize-from", "ppo"), "no checkpoint or model of 'Maze'"),
    ],
)
def test_wrong_flags(arguments, phrase, trained):
    assert_refused(trained, arguments, phrase)


@pytest.mark.parametrize(
    ("settings", "flag", "phrase"),
    [
        ("max_step: 5", "--force", "line 1, behaviors.Ball.max_step: unknown key. Did you mean"),
        ("init_path: absent.npz", "--force", "no checkpoint at absent.npz"),
        ("init_path: results/ppo/Ball.onnx", "--force", "with --initialize-from"),
        ("network_settings: {num_layers: 3}", "--resume", "num_layers: 2, but it is now 3"),
        ("behavioral_cloning: {demo_path: a}", "--force", "There is no recording at"),
    ],
)
def test_wrong_settings(settings, flag, phrase, trained):
    (trained / "ball.yaml").write_text(f"behaviors: {{Ball: {{{settings}}}}}")
    assert_refused(trained, scene("ball", "ball.yaml", flag), phrase)


def test_the_checkpoint_of_another_game(trained):
    (trained / "ball.yaml").write_text(
        "default_settings: {init_path: results/ppo/Ball/checkpoint.npz}"
    )
    arguments = scene("maze", "ball.yaml", "--force")
    assert_refused(trained, arguments, "2 continuous actions", "discrete branches [4]")


def test_a_run_of_the_official_trainer_is_not_resumed_from_scratch(tmp_path):
    pickle = tmp_path / "results" / "ppo" / "Ball" / "checkpoint.pt"
    pickle.parent.mkdir(parents=True)
    pickle.write_bytes(b"weeks of training")
    assert_refused(tmp_path, scene("ball", "--resume"), "checkpoints of mlagents-learn")


def test_a_busy_port(trained):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        arguments = scene("ball", "--force", "--base-port", port)
        assert_refused(trained, arguments, f"Port {port} is in use", "--base-port", how=run)


@pytest.mark.skipif(sys.platform == "win32", reason="the build is a shell script")
def test_a_player_that_never_answers(trained):
    build = trained / "Silent.x86_64"
    build.write_text("#!/bin/sh\nexec sleep 60\n")
    build.chmod(0o755)
    arguments = ["train", "--env", build, "--force", "--base-port", 0, "--timeout-wait", 1]
    assert_refused(trained, arguments, "did not connect", "--timeout-wait")


@pytest.mark.parametrize("command", NAMES)
def test_debug_adds_the_traceback(tmp_path, command):
    wrong = "--steps=0" if command == "doctor" else "absent"
    assert "Traceback" not in call(tmp_path, command, wrong).err
    assert "Traceback" in call(tmp_path, command, wrong, "--debug").err


def test_check_does_not_import_tensorflow(tmp_path):
    command = [COMMAND[0], "-X", "importtime", *COMMAND[1:], "check", "--scene", "ball", "--json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert '"max_steps": 60000' in done.stdout
    assert "pydantic" in done.stderr
    assert "tensorflow" not in done.stderr


def test_a_run_that_has_lost_its_configuration_does_not_resume_on_the_preset(trained):
    (trained / "results" / "ppo" / "configuration.yaml").unlink()
    arguments = scene("ball", "--resume", "--preset", "tuned")
    assert_refused(trained, arguments, "would lose its settings")
