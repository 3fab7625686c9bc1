"""Each preset learns its scene. The ball is in test_run_results.py."""

import pytest

from support.cli import call, scene


@pytest.mark.slow
@pytest.mark.parametrize("name", ["maze", "catch", "recall"])
def test_the_preset_reaches_good_play(name, tmp_path):
    outcome = call(tmp_path, *scene(name))
    assert (outcome.code, outcome.err) == (0, "")
    first, *_, last = outcome.rewards(name.capitalize()).values()
    print(first, last)
    assert first < 0.6
    assert last > 0.9
