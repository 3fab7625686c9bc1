import numpy as np
import onnx
import pytest
import tensorflow as tf

from brainforge.config.errors import UserError
from brainforge.models.layers.heads import DeterministicHead, SquashedHead
from brainforge.models.onnx.exporter import Exporter, difference
from brainforge.models.onnx.file import run_onnx, take_buffers_as_rows
from brainforge.models.onnx.graph import Dialect, Ports
from brainforge.models.onnx.policy import OnnxPolicy
from brainforge.models.onnx.template import Template
from support.specs import CONTINUOUS, DISCRETE, HYBRID, make_model, sensor, shake, tensors

# Imported by every engine from Barracuda 2.0 on, and safe from its constant folding.
PORTABLE = {
    *("Abs", "Add", "ArgMax", "Cast", "Clip", "Concat", "Conv", "Div", "Elu", "Exp", "Gemm"),
    *("Identity", "LeakyRelu", "Less", "Greater", "LogSoftmax", "MatMul", "Max", "MaxPool", "Min"),
    *("Mul", "Multinomial", "Neg", "RandomNormalLike", "Reciprocal", "ReduceMean", "ReduceSum"),
    *("Relu", "Reshape", "Sigmoid", "Softmax", "Split", "Sqrt", "Sub", "Tanh", "Transpose"),
    *("Pow", "Unsqueeze"),
}


def export(package="4.0.0", **options):
    model = make_model(**options)
    actor = model.actor()
    shake(actor)
    return model, actor, Exporter(model, actor, package).file()


def shapes(ports):
    return {p.name: [d.dim_value or None for d in p.type.tensor_type.shape.dim] for p in ports}


@pytest.fixture(scope="module")
def everything():
    sensors = [sensor(3), sensor(20, 24, 3), sensor(1, name="cell")]
    return export(
        sensors=sensors,
        normalize=True,
        memory={"memory_size": 6},
        discrete_observations={"cell": 4},
    )


def test_ports_have_the_names_and_shapes_that_unity_reads(everything):
    graph = onnx.load_from_string(everything[2]).graph
    assert shapes(graph.input) == {
        "obs_0": [None, 3],
        "obs_1": [None, 3, 20, 24],
        "obs_2": [None, 1],
        "action_masks": [None, 5],
        "recurrent_in": [None, 1, 6],
    }
    assert shapes(graph.output) == {
        "version_number": [1],
        "memory_size": [1],
        "continuous_action_output_shape": [1],
        "discrete_action_output_shape": [1, 2],
        "continuous_actions": [None, 2],
        "deterministic_continuous_actions": [None, 2],
        "discrete_actions": [None, 2],
        "deterministic_discrete_actions": [None, 2],
        "recurrent_out": [None, 1, 6],
    }


def test_the_file_keeps_to_what_old_engines_import(everything):
    exported = onnx.load_from_string(everything[2])
    onnx.checker.check_model(exported)
    assert [(opset.domain, opset.version) for opset in exported.opset_import] == [("", 9)]
    assert {node.op_type for node in exported.graph.node} <= PORTABLE - {"Transpose"}
    for node in exported.graph.node:
        assert node.op_type != "Split" or "split" in [a.name for a in node.attribute]


def test_sampled_actions_vary_by_row_and_obey_the_mask(everything):
    model, actor, file = everything
    feed = Ports(model, actor, Dialect(3, True)).feed(model.example_inputs(1))
    feed["action_masks"] = np.float32([[1, 0, 1, 0, 1]])
    played = run_onnx(file, {name: column.repeat(300, 0) for name, column in feed.items()})
    assert [set(branch) for branch in played["discrete_actions"].T] == [{0, 2}, {1}]
    assert played["continuous_actions"].std(axis=0).min() > 0.1
    assert played["discrete_action_output_shape"].tolist() == [[3, 2]]


def test_the_all_zero_run_that_unity_makes_at_loading_is_finite(everything):
    model, actor, file = everything
    feed = Ports(model, actor, Dialect(3, True)).feed(model.example_inputs(1))
    played = run_onnx(file, {name: 0 * column for name, column in feed.items()})
    assert all(np.isfinite(output).all() for output in played.values())


@pytest.mark.parametrize(
    ("package", "version", "stored_by_name"),
    [("1.9.1", 2, True), ("2.0.1", 3, True), ("3.0.0-exp.1", 3, True), ("3.0.0", 3, False)],
)
def test_each_package_gets_its_own_form(package, version, stored_by_name):
    model, actor, file = export(package, actions=CONTINUOUS)
    stored = {tensor.name for tensor in onnx.load_from_string(file).graph.initializer}
    assert ("version_number" in stored) == stored_by_name
    feed = Ports(model, actor, Dialect.of(package)).feed(model.example_inputs(1))
    assert run_onnx(file, feed)["version_number"].tolist() == [version]


def test_version_2_joins_vectors_and_gives_log_probabilities():
    sensors = [sensor(3), sensor(20, 20, 1), sensor(4)]
    graph = onnx.load_from_string(export("1.0.8", sensors=sensors, actions=DISCRETE)[2]).graph
    assert shapes(graph.input) == {
        "vector_observation": [None, 7],
        "visual_observation_0": [None, 1, 20, 20],
        "action_masks": [None, 5],
    }
    assert shapes(graph.output)["action"] == [None, 5]


@pytest.mark.parametrize("actions", [CONTINUOUS, DISCRETE, HYBRID])
def test_the_check_catches_a_file_that_differs_from_the_policy(actions, monkeypatch):
    model, actor, _ = export(actions=actions)
    exporter, earlier = Exporter(model, actor, "4.0.0"), actor.get_weights()
    fill = Template.fill
    monkeypatch.setattr(Template, "fill", lambda template, _: fill(template, earlier))
    shake(actor, seed=1, scale=3)
    with pytest.raises(UserError, match="differs from the policy"):
        exporter.file()


def test_the_check_computes_on_the_cpu_whatever_the_default_device(monkeypatch):
    """A second CPU device stands in for a GPU. Importing a model makes the same check."""
    model = make_model()
    actor, outputs = model.actor(), []
    exporter, forward = Exporter(model, actor, "4.0.0"), actor.forward
    monkeypatch.setattr(actor, "forward", lambda x: outputs.append(forward(x)) or outputs[-1])
    with tf.device("/CPU:1"):
        difference(exporter.file(), model, actor, version=3)
    assert [output.features.device[-5:] for output in outputs] == ["CPU:0"] * 2


def test_one_conversion_serves_later_weights_and_leaves_the_actor_alone():
    """It is made while biases are all 0 and deviations 1, which a converter would fold away."""
    model = make_model([sensor(3), sensor(20, 20, 1)], CONTINUOUS, normalize=True)
    actor = model.actor()
    exporter, first = Exporter(model, actor, "4.0.0"), actor.get_weights()
    shake(actor)
    model.senses.update(model.example_inputs(20).observations, np.arange(20))
    actor.head.log_deviation.assign([[-30, -30]])
    later = actor.get_weights()
    exporter.file(first)
    assert all(map(np.array_equal, actor.get_weights(), later))

    played, inputs = play(model, actor, exporter.file(later))
    means = actor.for_game(actor.head.mean(actor.body.features(inputs)))
    np.testing.assert_allclose(played["continuous_actions"], means, atol=1e-5)
    graph = onnx.load_from_string(exporter.file(later)).graph
    stored = {tensor.name for tensor in graph.initializer}
    assert all(set(node.input[1:]) <= stored for node in graph.node if node.op_type == "Conv")


def play(model, actor, file):
    inputs = model.example_inputs(50)
    return run_onnx(file, Ports(model, actor, Dialect(3, True)).feed(inputs)), tensors(inputs)


@pytest.mark.parametrize("head", [SquashedHead, DeterministicHead])
def test_off_policy_actions_pass_through_tanh_and_only_sac_samples(head):
    model = make_model(actions=CONTINUOUS)
    actor = model.actor(head)
    shake(actor, scale=3)
    played, inputs = play(model, actor, Exporter(model, actor, "4.0.0").file())
    best = played["deterministic_continuous_actions"]
    np.testing.assert_allclose(
        best, np.tanh(actor.head.mean(actor.body.features(inputs))), atol=1e-5
    )
    assert np.array_equal(played["continuous_actions"], best) == (head is DeterministicHead)


@pytest.mark.parametrize("deterministic", [False, True])
def test_the_memory_carries_the_action_that_was_sent(deterministic):
    model = make_model(memory={"memory_size": 4, "previous_action": True})
    actor = model.actor()
    played, _ = play(model, actor, Exporter(model, actor, "4.0.0", deterministic).file())
    first, second = played["discrete_actions"].T
    sent = np.hstack([played["continuous_actions"], np.eye(3)[first], np.eye(2)[second]])
    assert np.array_equal(played["recurrent_out"][:, 0, 4:], sent)
    assert np.array_equal(sent[:, :2], played["deterministic_continuous_actions"]) == deterministic


@pytest.mark.parametrize("package", ["1.9.1", "2.3.0-exp.3", "3.0.0-exp.1", "4.0.0"])
def test_a_buffer_keeps_its_rows_in_the_engine_and_in_evaluate(package, tmp_path):
    model, actor, file = export(package, sensors=[sensor(4, 3), sensor(2)], actions=CONTINUOUS)
    inputs = model.example_inputs(5)
    means = actor.for_game(actor.forward(tensors(inputs)).distribution.gaussian.mean)
    feed = Ports(model, actor, Dialect.of(package)).feed(inputs)
    if package < "3":  # Barracuda takes the first axis for channels, and stores those last.
        feed["obs_0"] = feed["obs_0"].reshape(5, 3, 4).transpose(0, 2, 1)
    played = run_onnx(file, feed)["deterministic_continuous_actions"]
    np.testing.assert_allclose(played, means, atol=1e-5)

    (path := tmp_path / "model.onnx").write_bytes(file)
    played, *_ = OnnxPolicy(path, 0, deterministic=True).act(model.spec, *inputs[:2], None)
    np.testing.assert_allclose(played, means, atol=1e-5)


def test_a_transposition_that_belongs_to_our_network_is_kept():
    exported = onnx.load_from_string(export(sensors=[sensor(4, 3)])[2])
    swap = onnx.helper.make_node("Transpose", ["obs_0"], ["columns"], "encoder", perm=[0, 2, 1])
    exported.graph.node.append(swap)
    take_buffers_as_rows(exported)
    assert exported.graph.node[-1].op_type == "Transpose"
