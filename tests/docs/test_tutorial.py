"""The tutorial's commands run as they are written, with Unity's runtime as the reader's build."""

import re
import shlex

import pytest

from support.cli import call
from support.reference import ReferenceGame


@pytest.mark.reference
def test_the_tutorial_ends_with_a_model_that_plays_in_unity(
    reference_player, tmp_path, pytestconfig
):
    build = tmp_path / "Builds" / "Ball.x86_64"
    build.parent.mkdir()
    build.write_text(f'#!/bin/sh\nexec "{reference_player}" "$@" --scene ball --strict\n')
    build.chmod(0o755)
    tutorial = (pytestconfig.rootpath / "docs" / "tutorial.md").read_text(encoding="utf-8")

    printed = {}
    for line in "".join(re.findall(r"```sh\n(.*?)```", tutorial, re.DOTALL)).splitlines():
        program, command, *arguments = shlex.split(line)
        outcome = call(tmp_path, command, *arguments)
        assert (program, outcome.code) == ("brainforge", 0), outcome.err
        printed[command] = outcome.out

    assert list(printed) == ["doctor", "train", "report", "sweep", "evaluate"]
    assert (tmp_path / "report.html").is_file()
    model = re.search(r"Copy the model you chose, here `(.+?)`", tutorial)[1]
    assert model in printed["evaluate"]
    game = ReferenceGame(reference_player, tmp_path, "ball")
    game.results = (tmp_path / model).parent
    assert game.play(steps=1000)["Ball"] > 5  # Random play scores 1, and the seed is drawn.
