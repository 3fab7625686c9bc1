"""An error's message blames the right party, and keeps the cause."""

import errno
import sys
from importlib import import_module
from types import SimpleNamespace

import pytest

from brainforge.commands import inspect
from brainforge.output import CommandOutput, print_output
from support.cli import call

GAME = """import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv

class Game(CartPoleEnv):
    def step(self, action):
        {}

gymnasium.register("{}-v0", Game)
"""


@pytest.fixture
def write_module(tmp_path, monkeypatch):
    """Writes a module that can be imported until the test ends."""

    def write(text, folder="project"):
        path = tmp_path / folder / "faulty.py"
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        monkeypatch.syspath_prepend(path.parent)
        return path

    yield write
    sys.modules.pop("faulty", None)


@pytest.mark.parametrize(
    ("folder", "statement", "cause"),
    [
        ("project", "1 / 0", "ZeroDivisionError: division by zero"),
        ("project", "open('level.txt')", "FileNotFoundError"),
        ("project", "import json; json.loads('{')", "JSONDecodeError"),
        ("site-packages", "1 / 0", "ZeroDivisionError"),
    ],
)
def test_a_game_s_exception_names_its_line(tmp_path, write_module, folder, statement, cause):
    path = write_module(GAME.format(statement, tmp_path.name), folder)
    outcome = call(tmp_path, "doctor", "--gym", f"faulty:{tmp_path.name}-v0", "--steps", 5)
    assert outcome.code == 1
    assert f"Your code failed at {path}, line 6 ({cause}" in outcome.err
    assert "report" not in outcome.err


def test_a_plugin_that_fails_on_its_import_names_its_line(tmp_path, write_module):
    path = write_module("\nundefined_name")
    (tmp_path / "c.yaml").write_text("behaviors: {A: {reward_signals: {a: {type: 'faulty:A'}}}}")
    outcome = call(tmp_path, "sweep", "c.yaml", "--scene", "ball")
    assert "NameError" in outcome.err
    assert outcome.err.count(f"{path}, line 2") == 1


def test_a_wrong_call_to_brainforge_names_the_caller(tmp_path, write_module, monkeypatch):
    path = write_module("from brainforge.config.text import aligned\ndef run(_): aligned(7)")
    monkeypatch.setattr(inspect, "run", import_module("faulty").run)
    assert f"A call to brainforge from {path}, line 2 failed" in call(tmp_path, "inspect", "a").err


def test_a_fault_with_no_code_of_the_user_s_is_our_own(tmp_path, monkeypatch):
    monkeypatch.setattr(inspect, "run", inspect.add_arguments)
    assert "brainforge failed (AttributeError" in call(tmp_path, "inspect", "a").err


def test_a_library_that_cannot_be_loaded_is_named_with_the_first_cause(
    tmp_path, write_module, monkeypatch
):
    # TensorFlow wraps the loader's error in a long text like this.
    text = "raise ImportError('advice ' * 500) from ImportError('libnative: no such file')"
    write_module(text, "site-packages")
    monkeypatch.setattr(inspect, "run", lambda _: import_module("faulty"))
    message = "The library faulty cannot be loaded (ImportError: libnative: no such file)."
    assert message in call(tmp_path, "inspect", "a").err


def test_a_long_message_keeps_its_end(tmp_path, monkeypatch):
    def run(_):
        raise ValueError("trace " * 500 + "the cause")

    monkeypatch.setattr(inspect, "run", run)
    error = call(tmp_path, "inspect", "a").err
    assert "the cause)" in error
    assert len(error) < 1200


def test_a_full_disk_is_not_mistaken_for_a_closed_pipe(monkeypatch):
    def write(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(sys, "stdout", SimpleNamespace(write=write))
    with pytest.raises(OSError, match="No space"):
        print_output(CommandOutput(7, "seven"), as_json=False)
