"""The benchmark of many players times the right steps, against the right ceiling."""

import subprocess
import sys

import numpy as np
import pytest

from benchmarks import ROOT
from benchmarks.commands.scale import figures
from benchmarks.timing.scaling import ScaleCase, summarize

CASE = ScaleCase(2, milliseconds=250, settings={"hyperparameters": {"buffer_size": 24}}, updates=2)


def trace(*times):
    return np.array([(time, 0.25) for time in times])


def test_speed_counts_all_players_but_not_the_start():
    # A buffer is 2 exchanges of 12 agents. 5 are skipped, and the next 4 take from 51 s to 53 s.
    traces = [trace(1, 2, 51, 52, 53, 99), trace(3, 50, 51.5, 52.5)]
    speed = summarize(traces, CASE)
    assert (CASE.ceiling, speed) == (96, (24, 0.25, (51, 53)))
    assert figures(speed, CASE, speed._replace(steps_per_second=8))[1:3] == ["25.0%", "3.0x"]


def test_a_player_that_came_late_is_an_error():
    with pytest.raises(SystemExit, match="Not all players had started"):
        summarize([trace(*range(9)), trace(7)], CASE)


@pytest.mark.slow
def test_it_trains_with_players_that_sleep(tmp_path):
    (tmp_path / "ppo").mkdir()
    (tmp_path / "ppo/3DBall.yaml").write_text(
        "behaviors: {3DBall: {hyperparameters: {batch_size: 600, buffer_size: 1200}}}"
    )
    flags = ["--configs", tmp_path, "--players", "1", "--milliseconds", "2", "--updates", "1"]
    command = [sys.executable, "-m", "benchmarks", "scale", *flags]
    table = subprocess.check_output(command, cwd=ROOT, text=True)
    cells = [cell.strip() for cell in table.splitlines()[-1].split("|")]
    assert cells[1:4] == ["2 ms", "1", "brainforge"]
    assert 0 < float(cells[5].rstrip("%")) < 100
