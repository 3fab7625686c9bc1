"""Every kind of encoder with every kind of action, with and without memory."""

import re

import numpy as np
import onnx
import onnxruntime
import pytest
from mlagents_envs.base_env import ActionSpec

from brainforge.models.onnx.graph import Dialect, Ports, convert
from brainforge.trainers.acting.network_policy import NetworkPolicy
from support.specs import (
    CONTINUOUS,
    DISCRETE,
    HYBRID,
    make_brain,
    make_model,
    make_steps,
    sensor,
    shake,
)

SENTIS = Dialect(3, computed_constants=True)
# One network can hold every encoder but for one kind of camera, which keeps the test short.
COMMON = [sensor(3), sensor(1, name="cell"), sensor(4, 2), sensor(2, goal=True)]
ENCODERS = {
    "simple": ([sensor(20, 24, 3), sensor(20, 20, 1), *COMMON], {}),
    "nature_cnn": ([sensor(36, 36, 1)], {"vis_encode_type": "nature_cnn"}),
    "resnet": ([sensor(15, 16, 3)], {"vis_encode_type": "resnet"}),
    "match3": ([sensor(5, 6, 7)], {"vis_encode_type": "match3"}),
    "fully_connected": ([sensor(2, 3, 4)], {"vis_encode_type": "fully_connected"}),
    "layer_norm": (COMMON, {"layer_norm": True}),
    "classic": ([sensor(20, 20, 3), *COMMON[:2]], {"architecture": "classic"}),
}


@pytest.fixture(scope="module")
def operators(shared):
    """Those that every Unity engine imports."""
    contract = (shared / "contracts" / "model.md").read_text(encoding="utf-8")
    table = contract.partition("**Imported by all**")[2].partition("| First in")[0]
    return set(re.findall(r"\b[A-Z]\w+", table))


def ports(graph):
    stored = {tensor.name for tensor in graph.initializer}
    inputs = {
        port.name: [axis.dim_value for axis in port.type.tensor_type.shape.dim[1:]]
        for port in graph.input
        if port.name not in stored
    }
    return inputs, {port.name: port.type.tensor_type.elem_type for port in graph.output}


@pytest.mark.slow
@pytest.mark.parametrize("memory", [None, {"memory_size": 6}], ids=["plain", "memory"])
@pytest.mark.parametrize(
    "actions", [CONTINUOUS, DISCRETE, HYBRID], ids=["continuous", "discrete", "hybrid"]
)
@pytest.mark.parametrize("encoder", ENCODERS)
def test_the_file_plays_as_the_trainer_does(encoder, actions, memory, operators):
    sensors, settings = ENCODERS[encoder]
    discrete = {seen.name: 4 for seen in sensors if seen.name == "cell"}
    model = make_model(
        sensors,
        actions,
        memory=memory,
        normalize=True,
        deterministic=True,
        discrete_observations=discrete,
        **settings,
    )
    actor, brain = model.actor(), make_brain(sensors, actions)
    shake(actor)
    model.senses.update(model.example_inputs(20).observations, np.arange(20))
    dialect = SENTIS._replace(deterministic=actor.body.action_width > 0)
    exported = convert(model, actor, dialect).fill(actor.get_weights())
    assert {node.op_type for node in exported.graph.node} <= operators - {"Shape"}

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    engine = onnxruntime.InferenceSession(exported.SerializeToString(), options)
    names = [output.name for output in engine.get_outputs()]
    policy, feeder = NetworkPolicy(model, actor, seed=0), Ports(model, actor, SENTIS)
    carried = {"recurrent_in": np.zeros((3, 1, actor.body.memory_size), "f4")} if memory else {}
    for step in range(100):
        inputs = model.example_inputs(3, seed=step)
        steps = make_steps(brain, range(3), list(inputs.observations))
        steps.allowed = inputs.allowed
        sent = policy.act(steps).actions
        played = dict(zip(names, engine.run(names, feeder.feed(inputs) | carried), strict=True))
        carried = {"recurrent_in": played["recurrent_out"]} if memory else {}
        for kind, ours in sent._asdict().items():
            if ours.size:
                np.testing.assert_allclose(played[f"deterministic_{kind}_actions"], ours, atol=1e-5)


@pytest.mark.parametrize(
    "name",
    [
        "3DBall",
        "Hallway_lstm",
        "hybrid_lstm",
        "Sorter_attention",
        "GridWorldColab_visual",
        "PushBlockCollab_grid",
        "user_Asteroids_torch2.2",
    ],
)
def test_ports_are_those_of_unitys_own_models(shared, name):
    theirs = onnx.load(shared / "samples" / "models" / f"{name}.onnx")
    inputs, outputs = ports(theirs.graph)
    sensors = [
        sensor(*(shape[1:] + shape[:1] if len(shape) == 3 else shape), name=port)
        for port, shape in inputs.items()
        if port.startswith("obs_")
    ]
    continuous = next((p for p in theirs.graph.output if p.name == "continuous_actions"), None)
    size = continuous.type.tensor_type.shape.dim[1].dim_value if continuous else 0
    memory = {"memory_size": inputs["recurrent_in"][-1]} if "recurrent_in" in inputs else None
    actions = ActionSpec(size, tuple(inputs.get("action_masks", ())))
    model = make_model(sensors, actions, memory=memory, vis_encode_type="fully_connected")
    our_inputs, our_outputs = ports(convert(model, model.actor(), SENTIS).blank.graph)
    assert our_inputs == inputs
    # Their older files lack the deterministic outputs.
    assert our_outputs.items() >= outputs.items()
    assert all(port.startswith("deterministic_") for port in our_outputs.keys() - outputs.keys())
