import numpy as np
import pytest
import tensorflow as tf

from brainforge.config.errors import UserError
from brainforge.trainers.algorithms.on_policy import Estimates, Scheduled
from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from brainforge.trainers.data.experience import NO_ROW, take
from brainforge.trainers.data.groups import Groups
from brainforge.trainers.optimization.losses import total_loss
from support.gradients import assert_weight_gradients_match
from support.learners import Harness
from support.specs import DISCRETE, make_behavior, make_steps, sensor, shake, tensors

MEMORY = {"memory": {"memory_size": 4, "sequence_length": 4}}


class Match:
    """Scripts turns. Agent a sees 10 * turn + a, which so names each row."""

    def __init__(self, network=None, **options):
        self.learner = Harness(make_behavior("poca", network, **options), DISCRETE, [sensor(1)])
        self.turn = 0

    def play(self, decide=(), end=(), interrupted=False, rewards=0.0, group_reward=0.0, group=7):
        self.turn += 1
        learner = self.learner
        for ids, done in ((end, True), (decide, False)):
            if ids:
                seen = [np.float32([[10 * self.turn + id_] for id_ in ids])]
                steps = make_steps(learner.brain, ids, seen, rewards, done, interrupted)
                steps.group_ids[:], steps.group_rewards[:] = group, group_reward
                policy = learner.policy
                decisions = policy.finish(steps) if done else policy.act(steps).decisions
                learner.buffer.add(steps, decisions, self.turn)

    def members(self):
        block = self.learner.buffer.take_block()
        names = block.inputs.observations[0][:, 0].astype(int)
        return {
            (names[row], bool(block.done[row])): {
                names[other] for other in members if other != NO_ROW
            }
            for row, members in enumerate(Groups(block).members(1))
        }


def test_a_member_that_leaves_early_is_valued_by_those_that_play_on():
    match = Match()
    match.play(decide=[1, 2, 3])
    match.play(end=[1], decide=[2, 3])
    match.play(end=[2, 3], decide=[1, 2, 3])
    members = match.members()
    assert members[11, False] == {11, 12, 13}
    assert members[21, True] == members[22, False] == {22, 23}
    assert members[32, True] == set()  # The next match has begun, and does not count.
    assert members[31, False] == {31, 32, 33}


def test_an_interrupted_group_is_valued_by_its_last_observations():
    match = Match()
    match.play(decide=[1, 2])
    match.play(end=[1, 2], decide=[1, 2], interrupted=True)
    assert match.members()[21, True] == {21, 22}


def test_members_that_join_or_decide_apart_are_seen_as_they_last_were():
    match = Match()
    match.play(decide=[1])
    match.play(decide=[2])
    match.play(decide=[5], group=8)
    match.play(decide=[3, 4], group=0)
    match.play(decide=[1])
    members = {name: mates for (name, _), mates in match.members().items()}
    assert members == {11: {11}, 22: {11, 22}, 35: {35}, 43: {43}, 44: {44}, 51: {22, 51}}
    match.play(decide=[2])
    assert match.members()[62, False] == {51, 62}  # across blocks too


def test_each_member_gets_the_group_reward_once_and_everyones_own():
    match = Match()
    match.play(decide=[1, 2])
    match.play(decide=[1, 2], rewards=[1, 2], group_reward=10)
    match.play(end=[1], rewards=4)
    block = match.learner.buffer.take_block()
    assert Groups(block).rewards()[block.steps].tolist() == [13, 13, 4]


def scripted(network=None):
    match = Match(network, batch_size=8)
    for _ in range(4):
        match.play(decide=[1, 2, 3], rewards=[1, 0, 2])
    match.play(end=[1], decide=[2, 3], group_reward=1)
    poca, block = match.learner.algorithm, match.learner.buffer.take_block()
    block.inputs.observations[0][:] /= 30
    rows = Groups(block).members(4)
    shake(poca.critic)
    return match, poca, block, rows


def test_the_baseline_sees_the_mates_actions_but_not_its_own_and_padding_is_unseen():
    _, poca, block, rows = scripted()

    def estimates(place=None):
        members = poca._members(block, rows, np.arange(3))
        if place is not None:
            members.choices.discrete[:, place] = 1 - members.choices.discrete[:, place] % 2
            members.observations[0][:, 3] = 99
        return np.hstack(poca.estimates(tensors(members), 1)[:2])

    plain = estimates()
    np.testing.assert_allclose(plain[:, 0], plain[0, 0], rtol=1e-5)  # One value for the group.
    np.testing.assert_allclose(estimates(place=0), plain, atol=1e-6)
    assert (np.abs(estimates(place=1) - plain) > 1e-6).tolist() == [[False, True]] * 3


def test_the_critics_memory_follows_each_episode_across_blocks():
    match, poca, block, rows = scripted(MEMORY)
    values, _ = poca._estimate_block(block, rows)
    episode = np.array([1, 4, 7, 10, 13])  # agent 2
    members = tensors(poca._members(block, rows, episode))
    np.testing.assert_allclose(values[episode], poca.estimates(members, 5)[0], atol=1e-5)

    left = poca._memories[0][13]
    match.play(decide=[2, 3])
    block = match.learner.buffer.take_block()
    poca._estimate_block(block, Groups(block).members(4))
    assert left.any()
    assert np.array_equal(poca._memories[0][0], left)


def test_the_loss_on_paper_and_by_finite_differences():
    _, poca, block, rows = scripted()
    steps, random = block.steps, np.random.default_rng(0)
    estimates = Estimates(*(random.normal(size=s).astype("f4") for s in [(12,), (12, 1), (12, 1)]))
    batch = take(poca.actor_loss.batch_of(block, None), steps)
    batch = tensors(batch._replace(estimates=estimates, members=poca._members(block, rows, steps)))
    loss, figures = poca.critic_loss(batch, tf.ones(12), None)
    values, baselines, _ = poca.estimates(batch.members, 1)
    errors = [np.mean((estimate - estimates.returns) ** 2) for estimate in (values, baselines)]
    np.testing.assert_allclose(list(figures.values()), errors, rtol=1e-5)
    assert float(loss) == pytest.approx(errors[0] / 2 + errors[1] / 4, rel=1e-5)
    for network in (poca.actor, poca.critic):
        assert_weight_gradients_match(
            lambda: total_loss(poca.losses, batch, tf.ones(12), Scheduled(0, 50.0, 0.1))[0],
            network.trainable_variables,
        )


def test_the_advantage_is_the_return_less_the_baseline(monkeypatch):
    match = Match(lambd=1, top={"reward_signals": {"extrinsic": {"gamma": 0.5}}})
    match.play(decide=[1, 2])
    match.play(end=[1], decide=[2])
    match.play(end=[2], group_reward=4)
    poca, block, seen = match.learner.algorithm, match.learner.buffer.take_block(), []
    baselines = np.float32([0, 1, 0, 4, 0])[:, np.newaxis]
    monkeypatch.setattr(poca, "_estimate_block", lambda *_: (np.full_like(baselines, 8), baselines))
    monkeypatch.setattr(poca.rollouts, "learn", lambda *given, **_: seen.append(given[2]) or {})
    match.learner.learn(block)
    (estimates,) = take(seen, block.steps)
    # Agent 1 leaves a group worth 8. Agent 2 earns 4 a step later. Less baselines: 4, 1, 0.
    assert estimates.returns.ravel().tolist() == [4, 2, 4]
    assert estimates.advantages == pytest.approx((np.array([4, 1, 0]) - 5 / 3) / np.std([4, 1, 0]))


def test_poca_updates_with_a_camera_and_memory():
    learner = Harness(make_behavior("poca", MEMORY), sensors=[sensor(20, 20, 1)])
    before = learner.weights()
    figures = learner.learn()
    unchanged = {name for name, array in learner.weights().items() if (array == before[name]).all()}
    idle = {"handover", "adam/skipped_steps", "adam/skipped_steps_1"}
    assert all("acting" in name for name in unchanged - idle)  # These agents have no mates.
    assert np.isfinite(
        [figures["Losses/Baseline Loss"], figures["Policy/Extrinsic Baseline Estimate"]]
    ).all()


@pytest.mark.parametrize(
    "options",
    [
        {"joint_ratio": True},
        {"clip_ratio": False},
        {"kl_coefficient": 3},
        {"deviation": "state"},
        {"initial_deviation": 0.5},
    ],
)
def test_each_option_of_the_actor_gives_poca_the_loss_that_it_gives_ppo(options):
    def actor_loss(trainer_type, **options):
        learner = Harness(make_behavior(trainer_type, **options))
        algorithm, block = learner.algorithm, learner.play(1, 4)
        estimates = Estimates(advantages=block.rewards, values=None, returns=None)
        batch = tensors(take(algorithm.actor_loss.batch_of(block, estimates), block.steps))
        shake(algorithm.actor, scale=0.5)
        return float(algorithm.losses[0].function(batch, tf.ones(16), Scheduled(0, 0.2, 0.1))[0])

    loss = actor_loss("poca", **options)
    assert loss == actor_loss("ppo", **options)
    assert abs(loss - actor_loss("poca")) > 1e-3


ADAPTIVE = {"kl_coefficient": 1, "adaptive_kl_target": 1e-9}


def test_poca_stops_at_its_target_kl_and_adapts_its_penalty():
    learner = Harness(make_behavior("poca", learning_rate=0.01, target_kl=1e-6, **ADAPTIVE))
    figures, weights = learner.learn(), learner.weights()
    assert weights["adam/iteration"] == 2  # The second minibatch is the first to see a change.
    assert (figures["Policy/KL Coefficient"], weights["kl_factor"]) == (1, 2)


def test_a_run_from_before_poca_had_these_options_resumes_with_or_without_them(tmp_path):
    path = Harness(make_behavior("poca")).save(tmp_path / "checkpoint.npz")
    stored = Checkpoint.load(path)
    assert "kl_factor" not in stored.arrays
    del stored.settings["hyperparameters"]["deviation"]

    def resume(**options):
        learner = Harness(make_behavior("poca", **options))
        stored.check_fits(learner.brain, learner.behavior.model_dump(mode="json"), path)
        stored.restore(learner.algorithm.variables, path)
        return learner.weights()

    assert resume().keys() == stored.arrays.keys()
    assert resume(**ADAPTIVE)["kl_factor"] == 1
    with pytest.raises(UserError, match='trained with deviation: "learned"'):
        resume(deviation="fixed")


def test_an_endless_signal_values_the_last_view_of_a_group_that_has_ended(monkeypatch):
    match = Match(top={"reward_signals": {"rnd": {"network_settings": {"hidden_units": 8}}}})
    match.play(decide=[1, 2])
    match.play(end=[1, 2])
    poca, seen = match.learner.algorithm, []
    monkeypatch.setattr(
        poca, "_estimate_block", lambda _, rows: seen.append(rows) or np.ones((2, 4, 1))
    )
    monkeypatch.setattr(poca.rollouts, "learn", lambda *given, **_: {})
    match.learner.learn(match.learner.buffer.take_block())
    assert seen[0][2:].tolist() == [[2, NO_ROW], [3, NO_ROW]]
