"""A sensor of size 0 trains and exports, or is refused by name."""

import numpy as np
import onnx
import pytest

from brainforge.config.errors import UserError
from brainforge.models.onnx.exporter import Exporter
from support.learners import Harness
from support.specs import make_behavior, make_model, sensor

UNREAD = [sensor(0, 3), sensor(3, 0), sensor(20, 20, 0), sensor(0, 0, 3, goal=True)]
EMPTY = [sensor(0), sensor(0, name="goal", goal=True), *UNREAD]


@pytest.mark.parametrize("architecture", ["standard", "classic"])
def test_the_file_keeps_an_input_for_each(architecture):
    model = make_model([*EMPTY, sensor(3), sensor(2, 2)], architecture=architecture)
    file = onnx.load_from_string(Exporter(model, model.actor(), "4.0.0").file())
    assert {f"obs_{index}" for index in range(8)} <= {port.name for port in file.graph.input}


def test_empty_buffers_and_images_have_no_weights():
    with_them, without = (make_model([sensor(3), *more]).actor() for more in (UNREAD, []))
    np.testing.assert_equal(with_them.get_weights(), without.get_weights())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trainer_type", "network"),
    [
        ("ppo", {"normalize": True, "layer_norm": True, "memory": {"sequence_length": 4}}),
        ("ppo", {"architecture": "classic"}),
        ("poca", {"normalize": True}),
        ("sac", {}),
    ],
)
def test_they_train(trainer_type, network):
    harness = Harness(make_behavior(trainer_type, network), sensors=[*EMPTY, sensor(3)])
    actor = harness.algorithm.actor
    before = actor.branches[0].kernel.numpy()
    harness.learn()
    assert all(np.isfinite(weight).all() for weight in harness.weights().values())
    assert not np.array_equal(before, actor.branches[0].kernel.numpy())
    assert Exporter(harness.model, actor, "4.0.0").file()


def test_nothing_to_encode_is_refused_by_name():
    with pytest.raises(UserError, match=r"empty \('Enemies' \[0, 3\]\)"):
        make_model([sensor(0, 3, name="Enemies")])


@pytest.mark.parametrize("package", ["1.0.8", "2.3.0-exp.3"])
def test_barracuda_cannot_take_one(package):
    model = make_model([sensor(3), sensor(0, name="Hints")])
    with pytest.raises(UserError, match="'Hints' is empty"):
        Exporter(model, model.actor(), package)
