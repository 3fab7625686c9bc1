"""Models for packages 1.x keep clear of what their Barracuda gets wrong."""

import keras
import numpy as np
import onnx
import pytest

from brainforge.config.errors import UserError
from brainforge.config.plugins import trusting
from brainforge.models.layers.custom import SensorEncoder
from brainforge.models.onnx.exporter import Exporter
from brainforge.models.onnx.file import feed_for, run_onnx
from brainforge.models.onnx.graph import Dialect, convert
from support.specs import CONTINUOUS, DISCRETE, HYBRID, make_model, sensor, shake

BROADCASTING = {"Add", "Div", "Max", "Min", "Mul", "Sub"}
# These were seen to work in Barracuda 0.7.0.
OPERATORS = BROADCASTING | {
    *("Abs", "Clip", "Concat", "Conv", "Exp", "Gemm", "Identity", "LeakyRelu", "Neg"),
    *("LogSoftmax", "RandomNormalLike", "Reciprocal", "Relu", "Reshape", "Sigmoid", "Slice"),
    "Sqrt",
}
SENSORS = [sensor(4), sensor(28, 32, 1), sensor(2, name="cell")]
SETTINGS = {"normalize": True, "layer_norm": True, "discrete_observations": {"cell": 4}}


@pytest.fixture(scope="module", params=[CONTINUOUS, DISCRETE], ids=["continuous", "discrete"])
def exported(request):
    model = make_model(SENSORS, request.param, **SETTINGS)
    shake(actor := model.actor())
    return model, actor, Exporter(model, actor, "1.6.0-preview").file()


def graph_and_shapes(file):
    graph = onnx.shape_inference.infer_shapes(onnx.load_from_string(file)).graph
    ports = (*graph.input, *graph.value_info, *graph.output)
    shapes = {p.name: [axis.dim_value for axis in p.type.tensor_type.shape.dim] for p in ports}
    return graph, shapes | {tensor.name: list(tensor.dims) for tensor in graph.initializer}


def test_it_has_only_operators_that_work(exported):
    file = onnx.load_from_string(exported[2])
    onnx.checker.check_model(file)
    assert {node.op_type for node in file.graph.node} <= OPERATORS


def test_only_stored_vectors_are_broadcast(exported):
    graph, shapes = graph_and_shapes(exported[2])
    stored = {tensor.name for tensor in graph.initializer}
    for node in (node for node in graph.node if node.op_type in BROADCASTING):
        assert node.input[0] not in stored
        for name in node.input:
            if name in stored:
                assert len(shapes[name]) == 1
            else:
                assert shapes[name][1:] == shapes[node.output[0]][1:]


def test_the_engine_knows_the_width_before_each_dense_layer(exported):
    """It follows first inputs back to a layer or a sensor, and takes that one's channels."""
    graph, shapes = graph_and_shapes(exported[2])
    made_by = {node.output[0]: node for node in graph.node}
    for dense in (node for node in graph.node if node.op_type == "Gemm"):
        source = dense.input[0]
        while source in made_by and made_by[source].op_type not in ("Gemm", "Conv"):
            assert made_by[source].op_type not in ("Concat", "Slice")
            source = made_by[source].input[0]
        assert np.prod(shapes[source][1:]) == shapes[dense.input[1]][0]


def test_only_images_are_reshaped_and_only_for_a_dense_layer(exported):
    nodes = onnx.load_from_string(exported[2]).graph.node
    reshaped = {node.output[0] for node in nodes if node.op_type == "Reshape"}
    assert {node.op_type for node in nodes if reshaped & {*node.input}} == {"Gemm"}


def test_it_acts_as_the_model_that_is_not_rewritten(exported):
    model, actor, early = exported
    later = convert(model, actor, Dialect.of("1.6.0")).fill(actor.get_weights()).SerializeToString()
    assert "Split" in {node.op_type for node in onnx.load_from_string(later).graph.node}
    feed = feed_for(2, *model.example_inputs(20)[:2], None)
    name = "deterministic_continuous_actions" if actor.head else "action"
    np.testing.assert_allclose(run_onnx(early, feed)[name], run_onnx(later, feed)[name], atol=1e-4)


class Flat(SensorEncoder):
    """A vector passes unchanged. An image is flattened with its channels last."""

    def __init__(self, settings, sensor):
        super().__init__(settings, sensor)
        self.chain = [keras.layers.Flatten(), keras.layers.Dense(3, "relu")]

    def call(self, seen):
        return self.chain[1](self.chain[0](seen))


OWN = {"encoder": {"type": f"{__name__}:Flat"}}


MEMORY, CLASSIC = {"memory": {"memory_size": 4}}, {"architecture": "classic"}


@pytest.mark.parametrize(
    ("last", "sensors", "actions", "settings", "cause"),
    [
        ("1.6.0", [sensor(3)], HYBRID, {}, "continuous and discrete"),
        ("1.7.2", [sensor(3, 2)], DISCRETE, {}, "a buffer sensor"),
        ("1.7.2", [sensor(3, 4, 2)], DISCRETE, OWN, "needs Transpose.* take encoder out"),
        ("1.9.1", [sensor(3)], DISCRETE, MEMORY, "memory.* take memory out"),
        ("1.9.1", [sensor(3, goal=True)], DISCRETE, {}, "goal_conditioning_type: none"),
        ("1.9.1", [sensor(3, 2), sensor(20, 20, 1)], DISCRETE, {}, "a buffer sensor"),
        ("1.9.1", [sensor(3, 2), sensor(3)], DISCRETE, CLASSIC, "a buffer sensor"),
    ],
)
def test_what_it_cannot_play_is_refused_at_once(last, sensors, actions, settings, cause):
    with trusting():
        model = make_model(sensors, actions, **settings)
    actor = model.actor()
    for package in ("1.0.8", last):
        with pytest.raises(UserError, match=f"package {package} cannot play .*{cause}"):
            Exporter(model, actor, package)
    following = {"1.6.0": "1.7.0-preview", "1.7.2": "1.8.0-preview", "1.9.1": "2.0.0"}[last]
    assert Exporter(model, actor, following).file()


@pytest.mark.parametrize("package", ["1.7.2-preview", "1.9.1-preview"])
def test_the_last_packages_of_version_1_get_no_split_either(package):
    model = make_model([sensor(4), sensor(8)], HYBRID, **CLASSIC)
    graph = onnx.load_from_string(Exporter(model, model.actor(), package).file()).graph
    assert {node.op_type for node in graph.node} <= OPERATORS | {"Tanh"}


def test_a_users_dense_encoder_is_exported():
    with trusting():
        model = make_model([sensor(3), sensor(2)], DISCRETE, **OWN)
    assert Exporter(model, model.actor(), "1.0.8").file()
