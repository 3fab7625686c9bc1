import numpy as np

from brainforge.trainers.acting.network_policy import NetworkPolicy
from support.specs import make_brain, make_model, make_steps, shake, tensors

BRAIN = make_brain()


def make_policy(seed=0, **settings):
    model = make_model(**settings)
    actor = model.actor()
    critic = model.critic(["extrinsic"])
    shake(actor)
    return NetworkPolicy(model, actor, seed), actor, critic


def test_the_compiled_policy_agrees_with_the_eager_networks():
    policy, actor, _ = make_policy()
    actions, (inputs, choices, log_probs), _ = policy.act(make_steps(BRAIN, [1, 2, 3]))
    inputs = tensors(inputs)
    distribution = actor.distribution(actor.body.features(inputs), inputs.allowed)
    np.testing.assert_allclose(log_probs, distribution.log_prob(tensors(choices)), atol=1e-5)
    np.testing.assert_allclose(actions.continuous, choices.continuous.clip(-3, 3) / 3, atol=1e-6)


def test_actor_and_critic_remember_for_each_agent_alone():
    policy, actor, critic = make_policy(memory={"memory_size": 4})
    first = policy.act(make_steps(BRAIN, [1, 2])).decisions.inputs
    second = policy.act(make_steps(BRAIN, [3, 2, 1])).decisions.inputs
    for body in (actor.body, critic.body):
        one, two = body.features_and_state(tensors(first))[1]
        assert not np.allclose(one, two)
        np.testing.assert_allclose(second.memories[body.name], [0 * one, two, one], atol=1e-6)


def test_memory_lasts_to_the_last_observation_and_no_further():
    policy, actor, _ = make_policy(memory={"memory_size": 4})
    policy.act(make_steps(BRAIN, [1]))
    assert policy.finish(make_steps(BRAIN, [1], done=True)).inputs.memories[actor.body.name].any()
    assert not policy.act(make_steps(BRAIN, [1])).decisions.inputs.memories[actor.body.name].any()


def test_the_seed_decides_the_actions_unless_they_are_deterministic():
    def actions(seed, **settings):
        return np.hstack(make_policy(seed, **settings)[0].act(make_steps(BRAIN, range(9))).actions)

    assert np.array_equal(actions(1), actions(1))
    assert not np.array_equal(actions(1), actions(2))
    assert np.array_equal(actions(1, deterministic=True), actions(2, deterministic=True))


def test_the_lstm_can_see_the_previous_action():
    policy, actor, _ = make_policy(memory={"memory_size": 4, "previous_action": True})
    (sent,), ((first, second),) = policy.act(make_steps(BRAIN, [1])).actions
    inputs = policy.act(make_steps(BRAIN, [1])).decisions.inputs
    memory, features = inputs.memories[actor.body.name], actor.body.features(tensors(inputs))
    assert memory[0, 4:].tolist() == [*sent, *np.eye(3)[first], *np.eye(2)[second]]
    memory[:, 4:] = 0
    assert not np.allclose(actor.body.features(tensors(inputs)), features)
