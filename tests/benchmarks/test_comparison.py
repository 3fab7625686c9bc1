"""Two checkouts are each charged for their own turns, and each runs its own code."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

from benchmarks import ROOT
from benchmarks.commands.speed import comparison_figures
from benchmarks.timing.comparison import ClockReading, checked_trainer, step_cost
from benchmarks.timing.measure import Trace

# Appended to __init__.py, it makes the trainer sleep whenever it answers the player.
SLOW_DOWN = """
import time
from brainforge.unity_envs.wire.server import Call

def _answer_late(*arguments, answer=Call.answer):
    time.sleep(0.02)
    return answer(*arguments)

Call.answer = _answer_late
"""


def test_a_run_is_not_charged_for_the_time_in_which_it_was_suspended():
    # It ran from 0 to 4 s on one core, and from 10 to 14 s on two. The 20 timed steps took from
    # 3 s to 12 s, of which it ran for 1 + 2 s and used 1 + 4 s of CPU time.
    readings = [ClockReading(*row) for row in [(0, 0, 0), (4, 4, 4), (10, 4, 4), (14, 8, 12)]]
    trace = Trace(times=np.array([1, 3, 11, 12, 13]), rewards=np.zeros((5, 10)))
    assert step_cost(trace, readings, range(20, 40)) == (3 / 20, 5 / 20)


def test_the_ratio_is_the_median_of_each_repeats_own():
    # The ratios are 2, 0.5 and 1.25, whereas the medians of the times are equal.
    wall = np.array([[1, 2], [2, 1], [4, 5]]) / 1000
    cpu = np.array([[2, 1]] * 3) / 1e6
    expected = ["500", "500", "1.250", "0.50-2.00", "2.0 µs", "1.0 µs", "0.500"]
    assert comparison_figures(wall, cpu) == expected


def test_a_folder_that_would_fall_back_on_the_installed_trainer_is_refused(tmp_path):
    with pytest.raises(SystemExit, match="is not a checkout of brainforge"):
        checked_trainer(tmp_path)


@pytest.mark.slow
def test_a_checkout_that_was_slowed_down_is_found_slower(tmp_path):
    for part in ("brainforge", "config", "models", "trainers", "unity_envs"):
        shutil.copytree(ROOT / part, tmp_path / part, symlinks=True)
    with (tmp_path / "brainforge/__init__.py").open("a") as file:
        file.write(SLOW_DOWN)
    (tmp_path / "ppo").mkdir()
    (tmp_path / "ppo/3DBall.yaml").write_text(
        "behaviors: {3DBall: {trainer_type: ppo, "
        "hyperparameters: {batch_size: 600, buffer_size: 1200}}}"
    )
    flags = ["--against", tmp_path, "--configs", tmp_path, "--scale", "0.01", "--repeats", "1"]
    command = [sys.executable, "-m", "benchmarks", "speed", "ball", *flags]
    row = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()[-1]
    ours, others = (float(cell.replace(",", "")) for cell in row.split("|")[2:4])
    # 12 agents wait 20 ms for each answer, which allows 600 steps a second. Part of that sleep
    # passes while the trainer is suspended, at most once in each turn of 50 ms.
    assert others < 1000 < ours
