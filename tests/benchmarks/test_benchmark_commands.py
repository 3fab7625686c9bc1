"""Every command loads, and the manual shows how to run it."""

import re
import sys

import pytest

from benchmarks import ROOT
from benchmarks.__main__ import COMMANDS, main


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_explains_itself(name, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["benchmarks", name, "--help"])
    with pytest.raises(SystemExit, match="0"):
        main()
    assert f"python -m benchmarks {name}" in capsys.readouterr().out


def test_the_manual_names_exactly_these_commands():
    manual = " ".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/*.md"))
    assert set(re.findall(r"python -m benchmarks (\w[\w-]*)", manual)) == set(COMMANDS)
