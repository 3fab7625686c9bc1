import re
import shutil

import numpy as np
import pytest
import yaml
from mlagents_envs.base_env import ActionSpec

from brainforge.models.onnx.file import run_onnx
from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from brainforge.trainers.data.demonstrations import load_demonstrations
from support.cli import call, read_board, read_files, scene
from support.recordings import Entry, write_demo


def record(path, count=400, noise=0.0):
    """For the built-in ball. The expert acts on the first two numbers; the last never changes."""
    random = np.random.default_rng(0)
    seen = random.uniform(9, 11, (count, 8)) * [*[1] * 7, 0]
    actions = np.roll((seen[:, :2] - 10) / 2, 1, axis=0) + random.uniform(-noise, noise, (count, 2))
    entries = [Entry([row], action.tolist()) for row, action in zip(seen, actions, strict=True)]
    write_demo(path, entries, ActionSpec(2, ()))
    return seen[:-1].astype(np.float32)


def configure(folder, demo_path="ball.demo", units=16, **cloning):
    ball = {
        "hyperparameters": {"batch_size": 64, "buffer_size": 256, "learning_rate": 0.01},
        "network_settings": {"hidden_units": units, "num_layers": 1, "normalize": True},
        "behavioral_cloning": demo_path and {"demo_path": demo_path, **cloning},
        "summary_freq": 300,
    }
    (folder / "ball.yaml").write_text(yaml.dump({"behaviors": {"Ball": ball, "Other": {}}}))


def saved(folder, run="ppo"):
    return Checkpoint.load(folder / "results" / run / "Ball" / "checkpoint.npz").arrays


def named(arrays, ending):
    (array,) = (array for path, array in arrays.items() if path.endswith(ending))
    return array


@pytest.fixture(scope="module")
def clone_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    seen = record(folder / "ball.demo")
    configure(folder)
    outcome = call(folder, "clone", "ball.yaml", "--run-id", "cloned", "--seed", 1)
    assert (outcome.code, outcome.err) == (0, "")
    return folder, seen


@pytest.fixture
def cloned(clone_run, tmp_path):
    return shutil.copytree(clone_run[0], tmp_path / "project")


def test_the_exported_clone_acts_as_recorded_with_a_little_noise(clone_run):
    folder, seen = clone_run
    played = run_onnx((folder / "results/cloned/Ball.onnx").read_bytes(), {"obs_0": seen})
    best = played["deterministic_continuous_actions"]
    np.testing.assert_allclose(best, (seen[:, :2] - 10) / 2, atol=0.03)
    assert (played["continuous_actions"] - best).std() == pytest.approx(0.1, abs=0.02)
    deviation = named(saved(folder, "cloned"), "senses.obs_0/deviation")
    np.testing.assert_allclose(deviation, [*seen.std(axis=0)[:7], 1], rtol=1e-4)


def test_training_goes_on_from_a_clone_and_cloning_comes_and_goes_on_resume(cloned):
    def train(steps, *flags):
        outcome = call(cloned, *scene("ball", "ball.yaml", "--max-steps", steps, *flags))
        assert (outcome.code, outcome.err) == (0, "")
        return saved(cloned)

    clone = saved(cloned, "cloned")
    configure(cloned, demo_path=None)
    plain = train(300, "--initialize-from", "cloned")
    for path, array in clone.items():
        if path.startswith("actor"):
            np.testing.assert_array_equal(plain[path], array)
    assert named(plain, "handover") == named(clone, "handover") - 1
    # The game's numbers lie around 0, far from the recorded ones, and yet the mean hardly moves.
    np.testing.assert_allclose(*(named(a, "obs_0/mean") for a in (plain, clone)), atol=0.01)

    configure(cloned)
    assert named(train(700, "--resume"), "cloning/iteration") == 3 * (399 // 64)
    assert read_board(cloned / "results/ppo/Ball").Scalars("Losses/Pretraining Loss")
    assert named(train(750, "--resume"), "cloning/iteration") == 3 * (399 // 64)
    configure(cloned, demo_path=None)
    assert not any(path.startswith("cloning") for path in train(800, "--resume"))


def test_inference_needs_no_recording(cloned):
    (cloned / "ball.demo").unlink()
    arguments = scene("ball", "ball.yaml", "--inference", "--resume", "--run-id", "cloned")
    outcome = call(cloned, *arguments, interrupt_at="Step: 300")
    assert (outcome.err, min(outcome.rewards("Ball"))) == ("", 300)


def test_ctrl_c_keeps_the_weights_that_did_best_on_the_held_out_steps(tmp_path):
    seen = record(tmp_path / "ball.demo", count=101, noise=0.2)
    configure(tmp_path, units=64)
    outcome = call(tmp_path, "clone", "ball.yaml", "--seed", 1, interrupt_at="Updates: 600")
    losses = [float(loss) for loss in re.findall(r"Held-out Loss: (\S+)\.", outcome.out)]
    assert len(losses) == 6
    assert losses[-1] > min(losses) + 1e-4  # or the last weights would pass too

    held_out = np.r_[0:4, 40:43, 70:73]
    model = (tmp_path / "results/ppo/Ball.onnx").read_bytes()
    played = run_onnx(model, {"obs_0": seen[held_out]})["deterministic_continuous_actions"]
    spec = Checkpoint.load(tmp_path / "results/ppo/Ball/checkpoint.npz").brain.spec
    recorded = load_demonstrations(str(tmp_path / "ball.demo"), spec).choices.continuous
    assert np.square(played - recorded[held_out]).mean() == pytest.approx(min(losses), abs=2e-5)


@pytest.mark.parametrize(
    ("cloning", "flags", "phrase"),
    [
        ({"demo_path": None}, ["--force"], "No behaviour has anything to clone"),
        ({"demo_path": "absent.demo"}, ["--force"], "There is no recording at"),
        ({"demo_path": "empty.demo"}, ["--force"], "No step is recorded"),
        ({"demo_path": "."}, ["--force"], "other.demo does not fit"),
        ({"strength": 0}, ["--force"], "strength of its behavioral_cloning is 0"),
        ({}, ["--force", "--package", "new"], "is not a version"),
        ({}, [], "already holds a run"),
    ],
)
def test_bad_input_leaves_the_earlier_run_alone(cloned, cloning, flags, phrase):
    write_demo(cloned / "empty.demo", [], ActionSpec(2, ()))
    write_demo(cloned / "other.demo", [Entry([[0]], [0])] * 2, ActionSpec(1, ()))
    configure(cloned, **cloning)
    before = read_files(cloned)
    outcome = call(cloned, "clone", "ball.yaml", "--run-id", "cloned", *flags)
    assert outcome.code == 1
    assert phrase in outcome.err
    assert read_files(cloned) == before
