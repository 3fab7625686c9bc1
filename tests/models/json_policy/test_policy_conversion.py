"""Actors from and to dense JSON policies, beside the example readers."""

import json

import numpy as np
import pytest
from mlagents_envs.base_env import ActionSpec, BehaviorSpec

from brainforge.config.errors import UserError
from brainforge.config.sections.network import NetworkSettings
from brainforge.models.columns import Inputs
from brainforge.models.json_policy.exporter import export_json
from brainforge.models.json_policy.importer import ImportedModel
from brainforge.models.layers.heads import DeterministicHead, SquashedHead
from brainforge.trainers.algorithms import make_algorithm
from brainforge.trainers.algorithms.base import Moment
from support.learners import Harness
from support.policies import READERS, as_file, make_policy, read_with
from support.specs import (
    CONTINUOUS,
    DISCRETE,
    HYBRID,
    make_behavior,
    make_model,
    sensor,
    shake,
    tensors,
)

SENSORS = [sensor(3), sensor(2)]
SEEN = np.random.default_rng(0).normal(0, 3, (20, 5)).astype(np.float32)  # some beyond any clip
PLAIN = [
    {"type": "continuous", "size": 2},
    {"type": "categorical", "size": 3},
    {"type": "categorical", "size": 2},
]
SHUFFLED = [
    {"type": "bernoulli", "index": 1, "name": "jump"},
    {"type": "continuous", "index": 1},
    {"type": "categorical", "size": 3, "index": 0},
    {"type": "continuous", "index": 0},
]
FOREIGN = {
    "unclipped": make_policy(5, 16, 9, 7, heads=PLAIN),
    "shuffled": make_policy(5, 8, 6, heads=SHUFFLED, inputClip=2.5, rl={"actionClip": 0.5}),
    "linear": make_policy(5, 7, heads=PLAIN, rl="by hand", inputClip=None),
    "all floats": json.loads(json.dumps(make_policy(5, 4, 6, heads=SHUFFLED)), parse_int=float),
}
ORDINARY = {
    "normalized": (SENSORS, HYBRID, {"activation": "tanh", "normalize": True}),
    "shuffled": (SENSORS, HYBRID, {"activation": "tanh", "heads": SHUFFLED}),
    "discrete": (SENSORS, DISCRETE, {"activation": "tanh", "hidden_units": [8, 5, 4]}),
    "classic": ([sensor(5)], CONTINUOUS, {"architecture": "classic"}),
}


def imported(document, sensors=SENSORS, actions=HYBRID, **settings):
    spec = BehaviorSpec(sensors, actions)
    return ImportedModel(spec, NetworkSettings(**settings), 0, as_file(document))


def exported(model, actor):
    return export_json(model, actor, "Test", "ppo, 0 steps")


def columns(model, seen):
    return np.split(seen, np.cumsum([s.shape[0] for s in model.spec.observation_specs])[:-1], 1)


def distribution(model, actor, seen):
    allowed = np.ones((len(seen), sum(actor.branch_sizes)), bool)
    inputs = tensors(Inputs(tuple(columns(model, seen)), allowed, {}))
    return actor.forward(inputs).distribution


def assert_reader_agrees(reader, content, model, actor, folder):
    (folder / "policy.json").write_bytes(content)
    played = read_with(reader, folder / "policy.json", SEEN)
    gaussian, branches = distribution(model, actor, SEEN)
    means = actor.for_game(gaussian.mean) if gaussian else np.zeros((len(SEEN), 0))
    np.testing.assert_allclose([one["continuous"] for one in played], means, rtol=0, atol=1e-5)
    for index, branch in enumerate(branches):
        logits = np.array([one["logits"][index] for one in played])
        log_probs = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
        np.testing.assert_allclose(log_probs, branch.log_probs, rtol=0, atol=1e-5)
        assert [one["discrete"][index] for one in played] == list(np.argmax(branch.log_probs, 1))


def test_a_policy_worked_on_paper():
    hidden = {"weight": [1, 0, 1, 0.5], "bias": [0, -10]}
    last = {"weight": [0, 2, 4, 0], "bias": [0, 1]}
    document = {"inputDim": 2, "inputMean": [1, 0], "inputStd": [2, 0.5], "layers": [hidden, last]}
    heads = [{"type": "bernoulli"}, {"type": "continuous"}]
    model = imported(document, [sensor(2)], ActionSpec(1, (2,)), heads=heads)
    actor = model.actor()
    gaussian, (branch,) = distribution(model, actor, np.float32([[3, 10]]))
    # The input is [1, 20], so both hidden units are tanh 1 = 0.761594: z is 1.523188, and the
    # mean 4.046377. Neither the input nor the action is clipped. sigmoid(z) is 0.821007.
    np.testing.assert_allclose(actor.for_game(gaussian.mean), [[4.046377]], rtol=1e-6)
    np.testing.assert_allclose(np.exp(branch.log_probs), [[0.178993, 0.821007]], atol=1e-6)


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("kind", FOREIGN)
def test_an_imported_policy_acts_as_in_the_reader(kind, reader, tmp_path):
    model = imported(FOREIGN[kind], normalize=True)
    assert_reader_agrees(reader, model.file.content, model, model.actor(), tmp_path)


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("kind", ORDINARY)
def test_an_exported_actor_acts_the_same_in_the_reader_and_imported(kind, reader, tmp_path):
    sensors, actions, settings = ORDINARY[kind]
    model = make_model(sensors, actions, **settings)
    actor = model.actor()
    shake(actor, scale=3)
    model.senses.update(columns(model, SEEN / 4 + 1), np.arange(len(SEEN)))
    content = exported(model, actor)
    assert_reader_agrees(reader, content, model, actor, tmp_path)

    again = imported(json.loads(content), sensors, actions)
    actor = again.actor()
    assert_reader_agrees(reader, content, again, actor, tmp_path)
    assert exported(again, actor) == content


@pytest.mark.parametrize("kind", FOREIGN)
def test_a_policy_survives_import_and_export_unchanged(kind):
    document = {"author": [1, None], **FOREIGN[kind], "name": "球 \ud83d", "training": "cloned"}
    document["layers"] = [{"note": "kept", **layer} for layer in document["layers"]]
    model = imported(document)
    # As text, so that the order of the keys and every digit count.
    assert json.dumps(json.loads(exported(model, model.actor()))) == json.dumps(document)


def test_an_algorithm_with_another_head_cannot_take_over_a_policy():
    with pytest.raises(UserError, match="Set trainer_type: ppo"):
        imported(FOREIGN["linear"]).actor(SquashedHead)


def test_exploration_starts_as_wide_as_for_a_new_actor():
    model = imported(FOREIGN["unclipped"])
    gaussian, _ = distribution(model, model.actor(initial_deviation=0.6), SEEN)
    np.testing.assert_allclose(np.exp(gaussian.log_deviation), [[0.2, 0.2]], rtol=1e-6)


def test_training_moves_the_weights_but_not_the_scale_and_the_critic_keeps_its_settings(tmp_path):
    behavior = make_behavior(network={"normalize": True}, learning_rate=0.01)
    document = FOREIGN["shuffled"]
    model = ImportedModel(
        BehaviorSpec(SENSORS, HYBRID), behavior.network_settings, 0, as_file(document)
    )
    ppo = make_algorithm(model, behavior, 0, None)
    ppo.update(Harness(behavior, HYBRID, SENSORS).play(), Moment(72, 0.0))

    content = exported(model, ppo.actor)
    trained = json.loads(content)
    assert trained | {"layers": None} == document | {"layers": None}
    for before, after in zip(document["layers"], trained["layers"], strict=True):
        assert np.not_equal(before["weight"], after["weight"]).all()
    assert_reader_agrees("python", content, model, ppo.actor, tmp_path)
    critic = ppo.critic.body
    assert [(d.units, d.activation.__name__) for d in critic.dense.links] == [(8, "silu")] * 2
    assert critic.encoder.senses.scalers[0].mean.numpy().all()


@pytest.mark.parametrize(
    ("options", "cure"),
    [
        ({"activation": "relu"}, "its layers are relu: set activation: tanh"),
        ({"layer_norm": True}, "take layer_norm out"),
        ({"memory": {"memory_size": 4}}, "take memory out"),
        ({"sensors": [sensor(5, 5, 1)], "vis_encode_type": "fully_connected"}, "('5x5x1')"),
        ({"sensors": [sensor(3), sensor(4, 2)]}, "('4x2')"),
        ({"sensors": [sensor(3, goal=True)]}, "set goal_conditioning_type: none"),
        ({"discrete_observations": {"3": 4}}, "take discrete_observations out"),
        ({"architecture": "classic", "sensors": SENSORS}, "set architecture: standard"),
        ({"architecture": "classic", "actions": DISCRETE}, "set architecture: standard"),
    ],
)
def test_a_network_that_does_not_fit_is_refused_with_the_cure(options, cure):
    model = make_model(**{"activation": "tanh", **options})
    with pytest.raises(UserError) as refusal:
        exported(model, model.actor())
    (obstacle,) = str(refusal.value).splitlines()[1:]
    assert cure in obstacle


@pytest.mark.parametrize("head", [SquashedHead, DeterministicHead])
def test_every_obstacle_is_named_at_once(head):
    model = make_model(actions=CONTINUOUS)
    with pytest.raises(UserError, match=r"activation: tanh\n.* set trainer_type: ppo"):
        exported(model, model.actor(head))
