"""An actor takes over the weights of the official trainer's files."""

import numpy as np
import onnx
import pytest
import yaml
from mlagents_envs.base_env import ActionSpec

from brainforge.config.errors import UserError
from brainforge.models.layers.heads import DeterministicHead, SquashedHead
from brainforge.models.onnx.file import feed_for, read_onnx, run_onnx
from brainforge.models.onnx.importer import import_onnx
from brainforge.models.onnx.policy import OnnxPolicy
from support.specs import CONTINUOUS, HYBRID, make_model, sensor, tensors

MEMORY = {"memory": {"memory_size": 128}}
NORMALIZE = {"normalize": True}
# Each file's sensors, actions and network_settings.
SAMPLES = {
    "3DBall": ([(8,)], CONTINUOUS, NORMALIZE),
    "3DBallHard_v1": ([(27,), (18,)], CONTINUOUS, NORMALIZE),
    "GridFoodCollector_hybrid": ([(40, 40, 5)], ActionSpec(3, (2,)), {"hidden_units": [256]}),
    "Hallway_lstm": ([(105,), (3,)], ActionSpec(0, (5,)), MEMORY),
    "PushBlockCollab_grid": ([(20, 20, 6), (10,)], ActionSpec(0, (7,)), {"hidden_units": 256}),
    "Sorter_attention": ([(20, 23), (10,), (8,)], ActionSpec(0, (3, 3, 3)), {}),
    "hybrid_lstm": ([(8,)], ActionSpec(2, (2, 3)), MEMORY | NORMALIZE),
    "user_Asteroids_torch2.2": ([(244,), (6,)], ActionSpec(0, (2, 3, 2)), {}),
}


def imported(path, shapes, actions, settings, *head):
    sensors = [shape if hasattr(shape, "name") else sensor(*shape) for shape in shapes]
    model = make_model(sensors, actions, **{"hidden_units": 128, **settings})
    actor = model.actor(*head)
    import_onnx(path, model, actor)
    return model, actor


def inner_values(path, feed, *operators):
    """What the file's nodes of each kind compute, which says more than a sampled action."""
    file = read_onnx(path)
    names = [[n.output[0] for n in file.graph.node if n.op_type == kind] for kind in operators]
    for name in (name for kind in names for name in kind):
        file.graph.output.append(onnx.helper.make_empty_tensor_value_info(name))
    played = run_onnx(file.SerializeToString(), feed)
    return [[played[name] for name in kind] for kind in names]


def assert_same_distribution(path, model, actor, version=3):
    inputs = model.example_inputs(16, seed=5)
    feed = feed_for(version, *inputs[:2], inputs.memories.get(actor.body.name))
    products, deviations, branches = inner_values(path, feed, "Gemm", "Exp", "Softmax")
    policy = actor.forward(tensors(inputs)).distribution
    branches = [softmax for softmax in branches if softmax.ndim == 2]  # and not attention's
    for ours, theirs in zip(policy.branches, branches, strict=True):
        np.testing.assert_allclose(np.exp(ours.log_probs), theirs, atol=1e-4)
    if gaussian := policy.gaussian:
        means = products[-len(branches) - 1 - bool(actor.head.spread)]
        np.testing.assert_allclose(gaussian.mean, means, atol=1e-4)
        np.testing.assert_allclose(np.exp(gaussian.log_deviation) / deviations[0], 1, atol=1e-4)


@pytest.mark.parametrize("name", SAMPLES)
def test_the_actor_has_the_files_distribution(name, samples):
    path = samples / f"{name}.onnx"
    version = 2 if name in ("3DBallHard_v1", "GridFoodCollector_hybrid") else 3
    assert_same_distribution(path, *imported(path, *SAMPLES[name]), version)


PICKER = [sensor(2, goal=True), (6, 3), (12,)], HYBRID, {"hidden_units": 16, **NORMALIZE}
GOALS = (
    [sensor(20, 20, 1, goal=True), (3,), sensor(2, goal=True)],
    HYBRID,
    {"hidden_units": 8, "num_layers": 3, "memory": {"memory_size": 8}, **NORMALIZE},
)


@pytest.mark.parametrize(("name", "network"), [("Picker", PICKER), ("untrained_goals", GOALS)])
def test_attention_and_hypernetworks_are_taken_with_the_settings_named(name, network, official):
    path, (sensors, actions, _) = official / f"{name}.onnx", network
    wrong = {"goal_conditioning_type": "none", "num_layers": 1}
    with pytest.raises(UserError, match="goal_conditioning_type: hyper") as refusal:
        imported(path, sensors, actions, wrong)
    advice = yaml.safe_load(str(refusal.value).partition("\n")[2])
    assert_same_distribution(path, *imported(path, sensors, actions, wrong | advice))


def test_a_hypernetwork_needs_its_goal(official):
    with pytest.raises(UserError, match="trained with a goal signal"):
        imported(official / "Picker.onnx", [(2,), *PICKER[0][1:]], *PICKER[1:])


def test_a_file_for_barracuda_sees_its_buffer_in_rows(official, tmp_path):
    """Earlier releases of mlagents-learn began by undoing Barracuda's layout of it."""
    file, make = read_onnx(official / "Picker.onnx"), onnx.helper.make_node
    for node in file.graph.node:
        node.input[:] = ["rows" if name == "obs_1" else name for name in node.input]
    file.graph.initializer.append(onnx.numpy_helper.from_array(np.int64([-1, 6, 3]), "shape"))
    file.graph.node.insert(0, make("Reshape", ["swapped", "shape"], ["rows"]))
    file.graph.node.insert(0, make("Transpose", ["obs_1"], ["swapped"], perm=[0, 2, 1]))
    onnx.save(file, path := tmp_path / "old.onnx")

    model, actor = imported(path, *PICKER)
    assert_same_distribution(official / "Picker.onnx", model, actor)
    old, new = (
        OnnxPolicy(each, 0, deterministic=True).act(model.spec, *model.example_inputs(8)[:2], None)
        for each in (path, official / "Picker.onnx")
    )
    np.testing.assert_allclose(old[0], new[0], atol=1e-5)


def test_a_sac_actor_is_taken_by_sac_alone(official):
    path = official / "untrained_sac.onnx"
    network = [(4,)], HYBRID, {"hidden_units": 8, "memory": {"memory_size": 8}, **NORMALIZE}
    assert_same_distribution(path, *imported(path, *network, SquashedHead))
    with pytest.raises(UserError, match="trainer_type: sac"):
        imported(path, *network)


@pytest.mark.parametrize("head", [SquashedHead, DeterministicHead])
def test_a_ppo_actor_is_refused_by_other_algorithms(head, samples):
    with pytest.raises(UserError, match="trained with PPO or POCA"):
        imported(samples / "3DBall.onnx", *SAMPLES["3DBall"], head)


def test_the_first_update_leaves_the_normaliser_where_it_was(samples):
    model, _ = imported(samples / "3DBall.onnx", *SAMPLES["3DBall"])
    (normalizer,) = model.senses.scalers
    mean, deviation = normalizer.mean.numpy(), normalizer.deviation.numpy()
    normalizer.update(np.tile(mean + deviation, (2048, 1)))
    np.testing.assert_allclose((normalizer.mean.numpy() - mean) / deviation, 0, atol=1e-3)
    np.testing.assert_allclose(normalizer.deviation.numpy(), deviation, rtol=1e-3)


@pytest.mark.parametrize("name", ["hybrid_lstm", "PushBlockCollab_grid"])
def test_the_settings_in_the_refusal_are_the_ones_that_work(name, samples):
    path, (shapes, actions, _) = samples / f"{name}.onnx", SAMPLES[name]
    wrong = {"hidden_units": 4, "num_layers": 1, "activation": "tanh", "vis_encode_type": "resnet"}
    wrong["layer_norm"] = True
    with pytest.raises(UserError, match="under network_settings") as refusal:
        imported(path, shapes, actions, wrong)
    advice = yaml.safe_load(str(refusal.value).partition("\n")[2])
    assert_same_distribution(path, *imported(path, shapes, actions, wrong | advice))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("GridWorldColab_visual", "not written by mlagents-learn"),
        ("3DBallHard_v1", r"takes vector_observation \[45\], and the game sends .* \[8\]"),
        ("absent", "no model at"),
    ],
)
def test_other_files_are_refused(name, cause, samples):
    with pytest.raises(UserError, match=cause):
        imported(samples / f"{name}.onnx", *SAMPLES["3DBall"])


def test_a_network_with_the_same_weights_and_other_operators_is_refused(samples, tmp_path):
    file = read_onnx(samples / "3DBall.onnx")
    next(node for node in file.graph.node if node.op_type == "Sigmoid").op_type = "Relu"
    onnx.save(file, tmp_path / "altered.onnx")
    with pytest.raises(UserError, match=r"differs .* in its continuous actions"):
        imported(tmp_path / "altered.onnx", *SAMPLES["3DBall"])
