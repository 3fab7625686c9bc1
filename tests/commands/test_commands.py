"""What `cli.py` does for every command."""

import pkgutil

import pytest

from brainforge import commands
from brainforge.commands import inspect
from brainforge.output import CommandOutput
from support.cli import call


def test_every_module_is_listed_as_a_command():
    assert {module.name for module in pkgutil.iter_modules(commands.__path__)} == {*commands.NAMES}


@pytest.mark.parametrize(("flags", "out"), [([], "a\\x1b[2J\n"), (["--json"], "7\n")])
def test_stdout_holds_only_the_result_and_cannot_steer_a_terminal(
    tmp_path, monkeypatch, flags, out
):
    def run(options):
        print("from a game")
        return CommandOutput(7, "a\x1b[2J")

    monkeypatch.setattr(inspect, "run", run)
    assert call(tmp_path, "inspect", "anything", *flags) == (0, out, "from a game\n")
