"""`check` runs the code that a file names only when it is told to trust it."""

import json
import sys

import pytest

from support.cli import call

CONFIG = """
default_settings:
  trainer_type: theirs:Algorithm
  hyperparameters: {buffer_size: 64, own: 7}
  network_settings: {encoder: {type: "theirs:Encoder", units: 5}}
  reward_signals: {bonus: {type: "theirs:Signal", network_settings: {hidden_units: 9}}}
behaviors:
  Heir: {reward_signals: {bonus: {strength: 0.5}}}
  Plain: {trainer_type: ppo, hyperparameters: {batch_size: 32}}
"""


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "theirs.py").write_text("open('ran', 'w').close()\n1 / 0\n")

    def check(config, *flags):
        (tmp_path / "run.yaml").write_text(config)
        return call(tmp_path, "check", "run.yaml", "--json", *flags)

    return check


@pytest.mark.parametrize("flags", [[], ["--preset", "tuned"], ["--scene", "ball"]], ids=str)
def test_no_code_runs_and_no_default_is_made_up_for_it(check, tmp_path, flags):
    outcome = check(CONFIG, *flags)
    assert outcome.code == 0 and not (tmp_path / "ran").exists()
    assert "Did not import theirs:Algorithm, theirs:Encoder, theirs:Signal" in outcome.err
    read = json.loads(outcome.out)
    assert "learning_rate" not in read["default_settings"]["hyperparameters"]
    assert read["default_settings"]["hyperparameters"]["own"] == "7"
    heir, plain = read["behaviors"]["Heir"], read["behaviors"]["Plain"]
    assert heir["network_settings"]["encoder"] == {"type": "theirs:Encoder", "units": "5"}
    assert heir["reward_signals"]["bonus"]["network_settings"]["hidden_units"] == 9
    assert plain["hyperparameters"]["buffer_size"] == 64


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("buffer_size: 64", "buffer_size: -1", "line 4, default_settings.hyperparameters.buffer"),
        ("own: 7", "batch_size: 65", "batch_size (65) is larger than buffer_size (64)"),
        ("hidden_units: 9", "hiden_units: 9", "Did you mean 'hidden_units'?"),
        ("theirs:Algorithm", "pppo", "Did you mean 'ppo'?"),
    ],
)
def test_all_else_is_still_checked(check, right, wrong, message):
    outcome = check(CONFIG.replace(right, wrong))
    assert outcome.code == 1 and message in outcome.err


def test_trusted_code_runs_and_its_fault_is_given_with_its_line(check, tmp_path):
    outcome = check(CONFIG, "--trust-code")
    assert (tmp_path / "ran").exists() and outcome.code == 1
    assert "ZeroDivisionError" in outcome.err and "theirs.py, line 2" in outcome.err
