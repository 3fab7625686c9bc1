import json

from optuna.trial import TrialState

from brainforge.config.loading import PRESETS, load_settings
from brainforge.trainers.tools.sweep.folder import SweepFolder
from brainforge.trainers.tools.sweep.space import SearchSpace
from brainforge.trainers.tools.sweep.study import Study
from support.cli import call, read_board, run
from support.sweeps import begin_with_good_trials

CONFIG = """
env_settings: {seed: 1}
default_settings: {max_steps: %d, summary_freq: 500}
sweep:
  parameters: {%s}
"""
BONUS = """
from brainforge.plugins import RewardSignal

class Bonus(RewardSignal):
    def reward(self, pairs):
        return pairs.action[:, 0]
"""


def write(folder, max_steps, parameters):
    (folder / "c.yaml").write_text(CONFIG % (max_steps, parameters))
    return ["sweep", "c.yaml", "--scene", "ball"]


def test_a_sweep_survives_a_failed_trial_and_its_best_file_repeats_the_best(tmp_path):
    command = write(
        tmp_path, 3000, "init_path: [null, absent.json], time_horizon: {min: 8, max: 60}"
    )
    outcome = call(tmp_path, *command, "--trials", 2, "--jobs", 2, "--json")
    assert outcome.code == 0, outcome.err
    good, bad = json.loads(outcome.out)["trials"]
    assert (good["state"], bad["state"]) == ("complete", "failed")
    assert "absent.json" in bad["error"]

    again = call(tmp_path, "train", "results/sweep/best.yaml", "--scene", "ball", "--base-port", 0)
    assert (again.code, again.err) == (0, "")
    trial, repeat = (
        [
            point.value
            for point in read_board(tmp_path / folder / "Ball").Scalars(
                "Environment/Cumulative Reward"
            )
        ]
        for folder in (good["run"], "results/ppo")
    )
    assert trial == repeat

    table = call(tmp_path, *command, "--trials", 2, "--resume").out.splitlines()
    assert table[0].split() == ["Trial", "State", "Score", "init_path", "time_horizon"]
    assert table[1].split()[:2] == [str(good["number"]), "complete"]


def test_a_resumed_sweep_prunes_a_trial_that_lags(tmp_path, monkeypatch):
    command = write(tmp_path, 60_000, "hyperparameters.learning_rate: [0]")
    monkeypatch.chdir(tmp_path)
    begin_with_good_trials(tmp_path, step=3)

    last = json.loads(call(tmp_path, *command, "--trials", 4, "--resume", "--json").out)["trials"][
        -1
    ]
    assert (last["number"], last["state"]) == (3, "pruned")
    assert last["score"] < 2
    [model] = (tmp_path / last["run"]).glob("Ball/Ball-[0-9]*.onnx")
    assert 18_000 <= int(model.stem.removeprefix("Ball-")) < 60_000


def test_a_sweep_trains_the_plugins_that_its_file_names(tmp_path):
    (tmp_path / "bonus.py").write_text(BONUS)
    command = write(tmp_path, 600, "reward_signals.own: [{type: 'bonus:Bonus'}]")
    outcome = run(tmp_path, *command, "--trials", 1)
    assert outcome.code == 0, outcome.err
    assert "bonus:Bonus" in (tmp_path / "results/sweep/trial-0/configuration.yaml").read_text()


def test_a_sweep_that_starts_from_a_run_can_be_resumed(tmp_path, monkeypatch):
    command = write(tmp_path, 3000, "time_horizon: [8]")
    monkeypatch.chdir(tmp_path)
    start = {"checkpoint_settings": {"initialize_from": "old"}}
    settings = load_settings(tmp_path / "c.yaml", start, preset=PRESETS["ball"])
    with SweepFolder(settings.checkpoint_settings).open() as storage:
        study = Study(storage, SearchSpace(settings, "ball"), seed=1)
        study.tell(study.ask(), TrialState.COMPLETE, 9)

    outcome = call(tmp_path, *command, "--trials", 1, "--initialize-from", "old", "--resume")
    assert outcome.code == 0, outcome.err
    assert "initialize_from: old" in (tmp_path / "results/sweep/best.yaml").read_text()
