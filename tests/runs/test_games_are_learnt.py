"""The presets with POCA, self-play and curiosity learn their scenes."""

import re

import pytest

from support.cli import call, scene


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "figure", "steps", "below", "above"),
    [
        ("escape", "Mean Group Reward", 70_000, 0.2, 0.7),
        ("duel", "ELO", 40_000, 1350, 1400),
        ("labyrinth", "Mean Reward", 150_000, 0.01, 0.9),
    ],
)
def test_the_presets_figure_rises(name, figure, steps, below, above, tmp_path):
    outcome = call(tmp_path, *scene(name, "--max-steps", steps))
    assert (outcome.code, outcome.err) == (0, "")
    first, *_, last = map(float, re.findall(rf"Step: .* {figure}: (-?\d+\.\d+)", outcome.out))
    assert first < below
    assert last > above
