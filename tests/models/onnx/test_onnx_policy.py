"""Every generation of ML-Agents' files plays as Unity would play it."""

import numpy as np
import onnx
import pytest
from mlagents_envs.base_env import ActionSpec, BehaviorSpec

from brainforge.config.errors import UserError
from brainforge.models.onnx.exporter import Exporter
from brainforge.models.onnx.policy import OnnxPolicy
from support.specs import DISCRETE, make_model, sensor, shake, tensors

FILES = {
    "3DBall": ([(8,)], 2, ()),
    "3DBallHard_v1": ([(27,), (18,)], 2, ()),
    "GridFoodCollector_hybrid": ([(40, 40, 5)], 3, (2,)),
    "Hallway_lstm": ([(105,), (3,)], 0, (5,)),
    "Sorter_attention": ([(20, 23), (10,), (8,)], 0, (3, 3, 3)),
    "hybrid_lstm": ([(8,)], 2, (2, 3)),
}


def play(path, seed, deterministic=False, forbidden=()):
    shapes, continuous, branches = FILES[path.stem]
    spec = BehaviorSpec([sensor(*shape) for shape in shapes], ActionSpec(continuous, branches))
    policy = OnnxPolicy(path, seed, deterministic)
    assert policy.misfit(spec) is None
    seen = [np.random.default_rng(0).random((200, *shape), np.float32) / 10 for shape in shapes]
    allowed = np.ones((200, sum(branches)), bool)
    allowed[:, list(forbidden)] = False
    return policy.act(spec, seen, allowed, np.zeros((200, policy.memory_size), np.float32))


@pytest.mark.parametrize("name", FILES)
def test_the_seed_decides_the_samples_and_nothing_else(name, samples):
    def actions(*options):
        return np.hstack(play(samples / f"{name}.onnx", *options)[:2])

    assert actions(1).shape == (200, FILES[name][1] + len(FILES[name][2]))
    assert np.array_equal(actions(1), actions(1))
    assert not np.array_equal(actions(1), actions(2))
    assert np.array_equal(actions(1, True), actions(2, True))


@pytest.mark.parametrize("name", ["GridFoodCollector_hybrid", "hybrid_lstm"])
@pytest.mark.parametrize("forbidden", [0, 1])
def test_a_forbidden_choice_is_never_made(name, forbidden, samples):
    _, discrete, _ = play(samples / f"{name}.onnx", 1, forbidden=[forbidden])
    assert set(discrete[:, 0]) == {1 - forbidden}


def test_the_oldest_files_are_sampled_by_their_probabilities(tmp_path):
    model = make_model(actions=DISCRETE)
    shake(actor := model.actor(), scale=1.0)
    file = onnx.load_from_string(Exporter(model, actor, "1.0.8").file())
    for port in [port for port in file.graph.output if port.name.startswith("discrete_")]:
        file.graph.output.remove(port)  # which leaves `action`, as before package 1.7
    onnx.save(file, tmp_path / "old.onnx")

    inputs = model.example_inputs(1)._replace(allowed=np.ones((1, 5), bool))
    branches = actor.forward(tensors(inputs)).distribution.branches
    seen, allowed = inputs.observations[0].repeat(4000, 0), inputs.allowed.repeat(4000, 0)
    _, chosen, _ = OnnxPolicy(tmp_path / "old.onnx", 1).act(model.spec, [seen], allowed, None)
    for branch, choices in zip(branches, chosen.T, strict=True):
        shares = np.bincount(choices, minlength=branch.log_probs.shape[1]) / 4000
        np.testing.assert_allclose(shares, np.exp(branch.log_probs[0]), atol=0.03)


def test_files_that_unity_could_not_play_are_refused(samples, tmp_path):
    content = (samples / "3DBall.onnx").read_bytes()
    for cause, changed in {
        "damaged": content[:5000],
        "lacks the outputs": content.replace(b"version_number", b"something_else"),
        "cannot be run": content.replace(b"Sigmoid", b"Unknown"),
    }.items():
        (tmp_path / "bad.onnx").write_bytes(changed)
        with pytest.raises(UserError, match=cause):
            OnnxPolicy(tmp_path / "bad.onnx", 1)
