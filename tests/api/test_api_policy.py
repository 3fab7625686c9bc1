import numpy as np
import pytest

import brainforge
from support.learners import Harness
from support.specs import CONTINUOUS, DISCRETE, make_behavior, make_steps, sensor, shake, tensors

SEEN = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)


def loaded(learner, tmp_path):
    return brainforge.load_policy(learner.save(tmp_path / "saved.npz"), seed=0)


def set_output(layer, bias):
    layer.set_weights([np.zeros(layer.kernel.shape), np.array(bias)])


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    """Whatever it sees: means 1.5 and 6, odds 1:2:5 and 1:1, and a value of 7 in units of 2."""
    learner = Harness(make_behavior(initial_deviation=0.5, normalize_rewards=True))
    actor = learner.algorithm.actor
    set_output(actor.head.mean, [1.5, 6])
    set_output(actor.branches[0], np.log([1, 2, 5]))
    set_output(actor.branches[1], [0, 0])
    set_output(learner.algorithm.critic.heads[0], [7])
    next(v for v in learner.algorithm.variables if v.path == "reward_scale/deviation").assign([2])
    return loaded(learner, tmp_path_factory.mktemp("known"))


def test_the_likeliest_actions_come_with_their_probabilities_and_values(known):
    decision = known.act([SEEN[:1]], allowed=[[1, 1, 0, 0, 1]], deterministic=True)
    assert decision.continuous.tolist() == [[0.5, 1]]  # clipped to 3, then divided by 3
    assert decision.discrete.tolist() == [[1, 1]]
    np.testing.assert_allclose(np.hstack(decision.probabilities), [[1 / 3, 2 / 3, 0, 0, 1]], 1e-5)
    np.testing.assert_allclose([decision.mean, decision.deviation], [[[1.5, 6]], [[0.5] * 2]], 1e-5)
    peak = 1 / (0.5 * np.sqrt(2 * np.pi))
    np.testing.assert_allclose(np.exp(decision.log_probs), [[peak, peak, 2 / 3, 1]], 1e-5)
    assert decision.values["extrinsic"].tolist() == [14]
    assert decision.memory.shape == (1, 0)


def test_actions_are_drawn_as_often_as_their_probabilities_say(known):
    decision = known.act([np.zeros((4000, 3))])
    shares = np.bincount(decision.discrete[:, 0]) / 4000
    np.testing.assert_allclose(shares, [1 / 8, 2 / 8, 5 / 8], atol=0.025)
    assert decision.continuous[:, 0].std() == pytest.approx(0.5 / 3, rel=0.05)


@pytest.mark.parametrize(
    ("observations", "more", "message"),
    [
        (SEEN, {}, r"one array for each sensor, shaped \['agents', 3\]"),
        ([SEEN[:0]], {}, "one array for each sensor"),
        ([SEEN[:, :2]], {}, r"sensor '3' has the shape \[5, 2\]. Give \[5, 3\]"),
        ([SEEN * np.nan], {}, "holds NaN"),
        ([SEEN], {"allowed": [1] * 5}, r"allowed has the shape \[5\]. Give \[5, 5\]"),
        ([SEEN], {"memory": SEEN}, r"memory has the shape \[5, 3\]. Give \[5, 0\]"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(known, observations, more, message):
    with pytest.raises(brainforge.UserError, match=message):
        known.act(observations, **more)


@pytest.mark.parametrize("shared_critic", [False, True])
def test_memory_passed_back_gives_what_training_computes(tmp_path, shared_critic):
    memory = {"memory_size": 8, "sequence_length": 4, "previous_action": True}
    network = {"memory": memory, "deterministic": True}
    learner = Harness(make_behavior(network=network, shared_critic=shared_critic))
    critic = learner.algorithm.critic
    shake(learner.algorithm.actor)
    policy, memory = loaded(learner, tmp_path), None
    for _ in range(3):
        live = learner.policy.act(make_steps(learner.brain, range(5), [SEEN]))
        decision = policy.act([SEEN], memory=memory, deterministic=True)
        memory = decision.memory
        values = critic.values(critic.body.features(tensors(live.decisions.inputs)))
        np.testing.assert_allclose(decision.continuous, live.actions.continuous, atol=1e-5)
        np.testing.assert_allclose(decision.values["extrinsic"], values[:, 0], atol=1e-5)
    assert not np.allclose(policy.act([SEEN], deterministic=True).mean, decision.mean, atol=1e-3)


@pytest.mark.parametrize("kind", ["sac", "naf", "td3"])
def test_off_policy_critics_give_values(tmp_path, kind):
    learner = Harness(make_behavior(kind), CONTINUOUS)
    critic = learner.algorithm.critics[0] if kind == "td3" else learner.algorithm.critic
    set_output(critic.heads[0], [3])
    decision = loaded(learner, tmp_path).act([SEEN])
    assert decision.values["extrinsic"].tolist() == [3] * 5
    assert (decision.continuous == decision.mean).all() == (kind != "sac")


@pytest.mark.parametrize("behavior", [make_behavior("poca"), make_behavior(use_critic=False)])
def test_without_a_critic_of_single_agents_there_are_no_values(tmp_path, behavior):
    assert loaded(Harness(behavior, DISCRETE), tmp_path).act([SEEN]).values == {}


def test_an_image_may_be_bytes(tmp_path):
    behavior = make_behavior(network={"vis_encode_type": "fully_connected"})
    policy = loaded(Harness(behavior, DISCRETE, [sensor(2, 2, 1)]), tmp_path)
    image = np.array([0, 51, 102, 255], np.uint8).reshape(1, 2, 2, 1)
    np.testing.assert_allclose(*(policy.act([i]).probabilities[0] for i in (image, image / 255)))
