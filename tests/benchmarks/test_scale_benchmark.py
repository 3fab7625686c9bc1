"""The benchmark of many players times the right steps, against the right ceiling."""

import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def scale(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return import_module("scale")


def trace(*times):
    return np.array([(time, 0.25) for time in times])


def test_speed_counts_all_players_but_not_the_start(scale):
    # A buffer is 2 exchanges of 12 agents. 5 are skipped, and the next 4 take from 51 s to 53 s.
    case = scale.Case(players=2, milliseconds=250, buffer_size=24, updates=2)
    traces = [trace(1, 2, 51, 52, 53, 99), trace(3, 50, 51.5, 52.5)]
    speed = scale.summarize(traces, case)
    assert (case.ceiling, speed) == (96, (24, 0.25, (51, 53)))
    assert scale.figures(speed, case, speed._replace(steps_per_second=8))[1:3] == ["25.0%", "3.0x"]


def test_a_player_that_came_late_spoils_the_figure(scale):
    with pytest.raises(SystemExit, match="Not all players had started"):
        scale.summarize([trace(*range(9)), trace(7)], scale.Case(2, 250, 24, 2))


@pytest.mark.slow
def test_it_trains_with_players_that_sleep(tmp_path):
    (tmp_path / "ppo").mkdir()
    (tmp_path / "ppo/3DBall.yaml").write_text(
        "behaviors: {3DBall: {hyperparameters: {batch_size: 600, buffer_size: 1200}}}"
    )
    flags = ["--configs", tmp_path, "--players", "1", "--milliseconds", "2", "--updates", "1"]
    table = subprocess.check_output([sys.executable, BENCHMARKS / "scale.py", *flags], text=True)
    cells = [cell.strip() for cell in table.splitlines()[-1].split("|")]
    assert cells[1:4] == ["2 ms", "1", "brainforge"]
    assert 0 < float(cells[5].rstrip("%")) < 100
