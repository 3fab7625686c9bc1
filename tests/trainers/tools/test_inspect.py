import json
import subprocess
import sys

import numpy as np
import pytest
import yaml
from mlagents_envs.base_env import ActionSpec

from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from brainforge.trainers.checkpoints.run_folder import BehaviorFolder
from support.cli import call
from support.recordings import Entry, write_demo
from support.specs import make_behavior, make_brain

ONE = ActionSpec(1, ())


def inspect(path):
    outcome = call(path.parent, "inspect", path.name, "--json")
    assert (outcome.code, outcome.err) == (0, "")
    return json.loads(outcome.out, parse_constant=pytest.fail)


@pytest.fixture
def run_folder(tmp_path):
    folder = BehaviorFolder(tmp_path / "run", "Test")
    folder.path.mkdir(parents=True)
    (tmp_path / "run" / "configuration.yaml").write_text("{}")
    settings = make_behavior().model_dump(mode="json")
    for step, path in [(10, folder.numbered(10)), (25, folder.latest)]:
        Checkpoint(make_brain(), settings, step, {"weight": np.ones(2)}).save(path)
    return tmp_path / "run"


def test_recordings_are_counted_as_the_official_reader_counts(shared):
    found = inspect(shared / "samples" / "demos")
    assert len(found["files"]) >= 11
    for name, file in found["files"].items():
        path = (shared / "samples" / "demos" / name).with_suffix(".expected.json")
        expected = json.loads(path.read_text())
        assert file["records"] == expected["header"]["number_steps"]
        if records := expected.get("records"):
            assert file["reward_sum"] == pytest.approx(records["reward_sum"], 1e-9)
            assert file["finished_episodes"] == records["num_done"]
    assert found["records"] == sum(file["records"] for file in found["files"].values())


def test_a_recording_is_described_in_yaml_and_json_alike(tmp_path):
    entries = [Entry([[0, 0]], [0], reward=t, done=t == 1, interrupted=t == 1) for t in range(5)]
    write_demo(tmp_path / "a.demo", entries, ONE, closed=False)
    assert inspect(tmp_path / "a.demo") == {
        "kind": "recording",
        "name": "Demo",
        "behavior": "Test",
        "sensors": [{"name": "obs_0", "shape": [2]}],
        "continuous_actions": 1,
        "discrete_branches": [],
        "records": 5,
        "steps": 3,
        "finished_episodes": 1,
        "interrupted_episodes": 1,
        "reward_sum": 10,
        "cut_short": True,
    }
    assert yaml.safe_load(call(tmp_path, "inspect", "a.demo").out) == inspect(tmp_path / "a.demo")


def test_an_empty_recording_and_a_nan_reward_are_no_errors(tmp_path):
    write_demo(tmp_path / "empty.demo", [], ONE)
    write_demo(tmp_path / "nan.demo", [Entry([[0]], [0], reward=np.nan)], ONE)
    empty, nan = inspect(tmp_path)["files"].values()
    assert (empty["records"], empty["reward_sum"], empty["cut_short"]) == (0, 0, False)
    assert nan["reward_sum"] is None


def test_models_show_what_unity_reads(shared):
    found = {path.stem: inspect(path) for path in (shared / "samples/models").glob("*.onnx")}
    assert all(model["constants"]["version_number"] in ([2], [3]) for model in found.values())
    hallway = found["Hallway_lstm"]
    assert hallway["constants"]["memory_size"] == [hallway["inputs"]["recurrent_in"][-1]]
    assert "LSTM" in hallway["operators"]
    assert "recurrent_out" in hallway["outputs"]


def test_a_run_is_found_by_its_id(run_folder, tmp_path):
    (tmp_path / "results").mkdir()
    run_folder.rename(tmp_path / "results" / "first")
    assert inspect(tmp_path / "first")["behaviors"]["Test"]["step"] == 25


def test_a_run_shows_its_newest_checkpoint(run_folder):
    found = inspect(run_folder)["behaviors"]["Test"]
    assert (found["step"], found["checkpoints"], found["model"]) == (25, [10], None)
    assert (found["trainer_type"], found["discrete_branches"]) == ("ppo", [3, 2])
    older = inspect(run_folder / "Test" / "Test-10.npz")
    assert (older["step"], older["settings"]["network_settings"]["hidden_units"]) == (10, 8)


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("a.demo", "no .demo recording"),
        ("a.onnx", "no ONNX model"),
        ("a.npz", "damaged"),
        ("a.pt", "pickles"),
        ("a.txt", "cannot describe"),
    ],
)
def test_other_files_are_refused(tmp_path, name, phrase):
    assert "There is nothing at" in call(tmp_path, "inspect", name).err
    (tmp_path / name).write_text("some words")
    outcome = call(tmp_path, "inspect", name, "--json")
    assert (outcome.code, outcome.out) == (1, "")
    assert phrase in outcome.err


def test_tensorflow_is_not_loaded(run_folder):
    script = "import sys; from brainforge.cli import main; code = main(sys.argv[1:]);"
    script += "sys.exit(code or 'tensorflow' in sys.modules)"
    subprocess.run([sys.executable, "-c", script, "inspect", run_folder], check=True, timeout=60)
