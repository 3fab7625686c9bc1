"""`brainforge export`, and runs that start from a JSON policy."""

import json
import shutil

import numpy as np
import onnx
import pytest
import yaml

from brainforge.models.onnx.file import run_onnx
from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from brainforge.trainers.tools.saved_networks import rebuild_actor
from brainforge.unity_envs.steps import Brain
from support.cli import call, read_files, scene
from support.learners import Harness
from support.policies import make_policy, read_with
from support.specs import CONTINUOUS, HYBRID, make_behavior, shake, tensors

POLICY = make_policy(8, 12, 2, name="Cloned", rl={"source": "a player"}, author="someone")


def save(path, behavior=None, actions=HYBRID, name="Test", step=7):
    """Writes a checkpoint as a run would, and returns its learner."""
    behavior = behavior or make_behavior(network={"activation": "tanh"})
    learner = Harness(behavior, actions)
    shake(learner.algorithm.actor)
    learner.model.senses.update([np.float32([[0, 1, 2], [4, 2, 3]])], np.arange(2))
    brain = Brain(name, 0, learner.brain.spec, "4.0.0")
    Checkpoint(brain, behavior.model_dump(mode="json"), step, learner.weights()).save(path)
    return learner


def train(folder, *flags, **settings):
    settings = {"init_path": "policy.json", "max_steps": 10, **settings}
    (folder / "ball.yaml").write_text(yaml.safe_dump({"behaviors": {"Ball": settings}}))
    return call(folder, *scene("ball", "ball.yaml", *flags))


def export(folder, *arguments):
    outcome = call(folder, "export", *arguments)
    assert (outcome.code, outcome.err) == (0, "")


@pytest.fixture(scope="module")
def saved_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    run = folder / "results" / "ppo"
    save(run / "A%2FB" / "A%2FB-5.npz", name="A/B", step=5)
    save(run / "A%2FB" / "checkpoint.npz", name="A/B", step=9)
    memory = {"memory_size": 4, "sequence_length": 2, "previous_action": True}
    save(run / "Test" / "checkpoint.npz", make_behavior(network={"memory": memory}))
    shutil.copy(run / "Test" / "checkpoint.npz", folder / "renamed.onnx")
    return folder


@pytest.fixture
def project(saved_run, tmp_path):
    """The run `ppo`, with a tanh behaviour 'A/B' at steps 5 and 9, and 'Test' with memory."""
    return shutil.copytree(saved_run, tmp_path / "project")


@pytest.mark.parametrize("trainer_type", ["ppo", "poca", "sac", "ddpg", "td3", "naf"])
def test_the_actor_of_any_algorithm_is_rebuilt_from_its_checkpoint(trainer_type, tmp_path):
    path = tmp_path / "saved.npz"
    learner = save(path, make_behavior(trainer_type, {"normalize": True}), CONTINUOUS)
    _, rebuilt = rebuild_actor(Checkpoint.load(path), path)
    inputs = tensors(learner.model.example_inputs(4))

    def act(actor):
        gaussian, _ = actor.distribution(actor.body.features(inputs), inputs.allowed)
        return actor.for_game(gaussian.sample(1.0))

    np.testing.assert_array_equal(act(rebuilt), act(learner.algorithm.actor))


@pytest.mark.parametrize(
    ("arguments", "file", "step"),
    [
        ("results/ppo --behavior A/B --format json", "A%2FB-9.json", 9),
        ("ppo --behavior A/B --step 5 -o web/new.JSON", "web/new.JSON", 5),
        ("results/ppo/A%2FB --step 9 --format json --output results", "results/A%2FB-9.json", 9),
        ("results/ppo/A%2FB/A%2FB-5.npz --format json -o policy.txt", "policy.txt", 5),
    ],
)
def test_the_checkpoint_and_the_file_are_chosen_as_asked(arguments, file, step, project):
    before = read_files(project)
    export(project, *arguments.split())
    after = read_files(project)
    written = json.loads(after.pop(file))
    assert (written["name"], written["training"]) == ("A/B", f"brainforge ppo, {step} steps")
    assert after == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nowhere", "There is no checkpoint at nowhere"),
        ("results", "There are no checkpoints in results"),
        ("ppo", "holds 'A/B', 'Test'. Name one with --behavior"),
        ("ppo --behavior A/B --step 6", "no checkpoint of step 6. Choose from: 5, 9."),
        ("results/ppo/Test/checkpoint.npz --step 6", "holds 'Test' at step 7"),
        ("ppo --format onnx -o results/ppo/Test/checkpoint.npz", "may be a checkpoint"),
        ("ppo --behavior A/B -o renamed.onnx", "may be a checkpoint"),
        ("ppo --behavior A/B -o policy.txt", "Cannot tell the format"),
        ("ppo --behavior A/B --format json -o model.onnx", "does not go with the name"),
        ("ppo --behavior A/B -o a.json --deterministic", "are for ONNX"),
        ("ppo --behavior A/B --package latest", "is not a version"),
        ("ppo --behavior A/B --package 1.9.1 --deterministic", "draws discrete actions itself"),
        ("ppo --behavior Test --package 1.9.1", "cannot write memory"),
        ("ppo --behavior Test -o a.json", "take memory out"),
    ],
)
def test_a_refused_export_says_why_and_changes_nothing(arguments, message, project):
    before = read_files(project)
    outcome = call(project, "export", *arguments.split())
    assert outcome.code == 1
    assert message in outcome.err
    assert read_files(project) == before


def test_only_a_named_file_is_replaced(project):
    file, arguments = project / "A%2FB-9.json", ["ppo", "--behavior", "A/B", "--format", "json"]
    file.write_text("mine")
    assert "exists already" in call(project, "export", *arguments).err
    assert file.read_text() == "mine"
    export(project, *arguments, "--output", file)
    assert json.loads(file.read_bytes())["inputDim"] == 3


def test_package_1_gets_model_version_2(project):
    export(project, "ppo", "--behavior", "A/B", "--package", "1.9.1")
    graph = onnx.load(project / "A%2FB-9.onnx").graph
    (version,) = (tensor for tensor in graph.initializer if tensor.name == "version_number")
    assert onnx.numpy_helper.to_array(version) == 2
    assert {port.name for port in graph.input} == {"vector_observation", "action_masks"}


def test_a_deterministic_model_remembers_the_action_that_it_took(project):
    export(project, "ppo", "--behavior", "Test", "--deterministic")
    # The memory is 4 of the LSTM, 2 continuous actions, and branches of 3 and 2 one-hot.
    shapes = {"obs_0": (50, 3), "action_masks": (50, 5), "recurrent_in": (50, 1, 11)}
    feed = {name: np.ones(shape, np.float32) for name, shape in shapes.items()}
    played = run_onnx((project / "Test-7.onnx").read_bytes(), feed)
    for kind in ("continuous", "discrete"):
        best = played[f"deterministic_{kind}_actions"]
        np.testing.assert_array_equal(played[f"{kind}_actions"], best)
    remembered = played["recurrent_out"][:, 0, 4:6]
    np.testing.assert_array_equal(remembered, played["deterministic_continuous_actions"])


def test_a_run_from_a_policy_goes_on_and_is_exported_once_the_file_is_gone(tmp_path):
    (tmp_path / "policy.json").write_text(json.dumps(POLICY))
    assert train(tmp_path).code == 0  # too short for an update
    (tmp_path / "policy.json").unlink()
    export(tmp_path, "ppo", "--output", "untrained.json")
    assert json.loads((tmp_path / "untrained.json").read_bytes()) == POLICY

    small = {"batch_size": 32, "buffer_size": 64}
    assert (
        train(tmp_path, "--resume", max_steps=200, time_horizon=4, hyperparameters=small).code == 0
    )
    export(tmp_path, "ppo", "--output", "waiting.json")  # for the critic
    assert json.loads((tmp_path / "waiting.json").read_bytes()) == POLICY
    assert (
        train(tmp_path, "--resume", max_steps=600, time_horizon=4, hyperparameters=small).code == 0
    )
    export(tmp_path, "ppo", "--output", "trained.json")
    trained = json.loads((tmp_path / "trained.json").read_bytes())
    assert trained["layers"] != POLICY["layers"]
    assert trained | {"layers": POLICY["layers"]} == POLICY

    assert train(tmp_path, "--initialize-from", "ppo", "--run-id", "next", init_path=None).code == 0
    export(tmp_path, "next", "--output", "next.json")
    assert json.loads((tmp_path / "next.json").read_bytes()) == trained

    export(tmp_path, "next", "--output", "next.onnx")
    seen = np.random.default_rng(0).normal(0, 3, (20, 8)).astype(np.float32)
    played = run_onnx((tmp_path / "next.onnx").read_bytes(), {"obs_0": seen})
    read = [one["continuous"] for one in read_with("python", tmp_path / "trained.json", seen)]
    assert np.abs(read).max() > 1
    np.testing.assert_allclose(played["deterministic_continuous_actions"], read, rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("policy", "settings", "message"),
    [
        (POLICY | {"inputStd": [0] * 8}, {}, "inputStd[0] should be"),
        (POLICY, {"trainer_type": "sac"}, "only PPO can start from a JSON policy"),
    ],
)
def test_a_policy_that_cannot_be_used_is_refused_before_the_run(
    policy, settings, message, tmp_path
):
    (tmp_path / "policy.json").write_text(json.dumps(policy))
    outcome = train(tmp_path, **settings)
    assert outcome.code == 1
    assert message in outcome.err
    assert not (tmp_path / "results").exists()
