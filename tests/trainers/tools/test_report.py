import json
import subprocess
import sys

import numpy as np
import pytest

from brainforge.trainers.metrics.tags import (
    ELO,
    ENTROPY,
    EXPLAINED_VARIANCE,
    GROUP_REWARD,
    KL,
    REWARD,
)
from brainforge.trainers.metrics.timers import time_split
from brainforge.trainers.tools.report.runs import read_curves
from support.boards import write_board, write_logs
from support.cli import call

NOISE = np.random.default_rng(0).normal(0, 0.1, 100)
LEARNT = np.minimum(np.linspace(0, 20, 100), 10) + NOISE


def report(folder, *runs):
    outcome = call(folder, "report", *runs, "--json")
    assert outcome.code == 0, outcome.err
    return json.loads(outcome.out)


@pytest.mark.parametrize("official", [False, True])
def test_a_resumed_run_drops_what_followed_its_checkpoint_and_the_pause(tmp_path, official):
    files = [
        write_board(tmp_path, {REWARD: [7, 8]}, after=2000, began=2e9, official=official),
        write_board(tmp_path, {REWARD: [0, 2, 3, 4, 5]}, official=official),
    ]
    curve = read_curves(files)[REWARD]
    assert curve.steps.tolist() == [1000, 2000, 3000, 4000]
    assert curve.values.tolist() == [0, 2, 7, 8]
    assert curve.seconds.tolist() == [10, 20, 30, 40]


def test_a_file_that_is_cut_short_is_read_up_to_there(tmp_path):
    path = write_board(tmp_path, {REWARD: [1, 2, 3]})
    path.write_bytes(path.read_bytes()[:-9])
    assert read_curves([path])[REWARD].values.tolist() == [1, 2]


def test_thinning_averages_a_curve_and_keeps_a_lesson_whole(tmp_path):
    curve = read_curves([write_board(tmp_path, {REWARD: [0, 1, 1, 1, 2, 4]})])[REWARD]
    assert curve.thinned(3).values.tolist() == [0.5, 1, 3]
    assert curve.thinned(3).steps.tolist() == [2000, 4000, 6000]
    assert curve.thinned(3, average=False).values.tolist() == [1, 1, 4]


@pytest.mark.parametrize(
    ("curves", "kinds"),
    [
        ({ENTROPY: np.linspace(1.4, 0.9, 100), EXPLAINED_VARIANCE: NOISE + 0.8}, []),
        ({ENTROPY: np.geomspace(1.4, 1e-4, 100)}, ["entropy_collapsed"]),
        ({ENTROPY: np.linspace(1.4, 0.01, 100)}, []),
        ({EXPLAINED_VARIANCE: NOISE}, ["critic_explains_nothing"]),
        ({EXPLAINED_VARIANCE: NOISE + (LEARNT < 9)}, []),
        ({KL: NOISE + 0.5}, ["large_updates"]),
        ({"Losses/Value Loss": [1] * 99 + [np.nan]}, ["not_finite"]),
        ({REWARD: NOISE}, ["reward_flat"]),
        ({REWARD: -LEARNT, ELO: 1200 + 20 * LEARNT}, []),
        ({ELO: [*(1200 + 20 * LEARNT[:80]), *[1210] * 20]}, ["reward_fell"]),
        ({REWARD: NOISE, GROUP_REWARD: LEARNT}, []),
        ({REWARD: np.linspace(0, 9, 100) + NOISE}, ["reward_rising"]),
        ({REWARD: [*LEARNT[:80], *[2] * 20]}, ["reward_fell"]),
    ],
)
def test_findings_name_each_fault_and_spare_a_healthy_run(tmp_path, curves, kinds):
    write_board(tmp_path / "run", {REWARD: LEARNT} | curves)
    findings = report(tmp_path, "run")["runs"]["run"]["findings"]
    assert [finding["kind"] for finding in findings] == kinds


def test_runs_are_compared_by_result_settings_and_time(tmp_path):
    for name, rate, game in (("a", 0.1, 8), ("b", 0.2, 1)):
        write_board(tmp_path / "results" / name, {REWARD: [1, 3, 2]})
        settings = {"ball": {"rate": rate, "same": 1}, "checkpoint_settings": {"run_id": name}}
        write_logs(tmp_path / "results" / name, settings, game=game, acting=1, update=1)
    result = report(tmp_path, "results", "a")
    assert result["differences"] == {"ball.rate": {"a": "0.1", "b": "0.2"}}
    a, b = result["runs"].values()
    ends = {"steps": 3000, "seconds": 30, "final_reward": 2, "best_reward": 3, "best_step": 2000}
    assert a["behaviors"] == {"Ball": ends | {"elo": None, "best_elo": None}}
    assert a["time"] == {"game": 8, "acting": 1, "learning": 1}
    assert "80% of the time. Add players" in a["findings"][0]["message"]
    assert b["findings"] == []


def test_the_official_timers_have_acting_inside_the_step_of_the_game():
    step = {"total": 10, "children": {"SubprocessEnvManager._take_step": {"total": 3}}}
    advance = {"total": 15, "children": {"env_step": step, "trainer_advance": {"total": 5}}}
    timers = {"children": {"TrainerController.advance": advance}}
    assert time_split(timers) == {"game": 7, "acting": 3, "learning": 5}


def test_namesakes_stay_apart_and_damaged_logs_cost_only_themselves(tmp_path):
    for parent in ("old", "new"):
        write_board(tmp_path / parent / "ppo", {REWARD: [1]})
    (tmp_path / "old" / "ppo" / "configuration.yaml").write_text("[a")
    outcome = call(tmp_path, "report", "old/ppo", "new/ppo", "--json")
    assert list(json.loads(outcome.out)["runs"]) == ["old/ppo", "new/ppo"]
    assert "configuration.yaml is damaged" in outcome.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent"], "There is no folder absent"),
        (["empty"], "There are no curves"),
        (["run", "-o", "run/configuration.yaml"], "is not an HTML file"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(tmp_path, arguments, message):
    write_board(tmp_path / "run", {REWARD: [1]})
    (tmp_path / "empty").mkdir()
    before = set(tmp_path.rglob("*"))
    outcome = call(tmp_path, "report", *arguments)
    assert outcome.code == 1
    assert message in outcome.err
    assert set(tmp_path.rglob("*")) == before


def test_report_and_doctor_do_not_load_tensorflow(tmp_path):
    write_board(tmp_path / "run", {REWARD: [1]})
    program = (
        "import sys; from brainforge.cli import main; assert main(['report', 'run']) == 0; "
        "assert main('doctor --scene ball --base-port 0 --steps 5'.split()) == 0; "
        "assert 'tensorflow' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True, timeout=60)
