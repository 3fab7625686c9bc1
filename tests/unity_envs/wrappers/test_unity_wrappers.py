import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers.vector import RecordEpisodeStatistics
from mlagents_envs.base_env import ActionTuple, BaseEnv
from pettingzoo.test import parallel_api_test, parallel_seed_test

from brainforge.config.errors import UserError
from brainforge.unity_envs.wrappers.unity_env import UnityEnv
from brainforge.unity_envs.wrappers.unity_gym import UnityGymEnv, UnityVectorEnv
from brainforge.unity_envs.wrappers.unity_parallel import UnityParallelEnv

ECHO = "Echo?team=0"  # sees its index, episode, step, the parameter, and its last four actions


@pytest.fixture
def unity(reference_player):
    with ExitStack() as opened:

        def open_scene(scene, *arguments, **options):
            arguments = ["--scene", scene, "--strict", *map(str, arguments)]
            return opened.enter_context(UnityEnv(reference_player, env_args=arguments, **options))

        yield open_scene


@pytest.mark.reference
def test_base_env_routes_actions_to_each_agent_of_each_player(unity):
    env = unity("echo", num_envs=2, parameters={"echo": 7})
    assert isinstance(env, BaseEnv)
    ids = env.get_steps(ECHO)[0].agent_id
    assert len(set(ids)) == 6
    env.set_actions(ECHO, ActionTuple(np.outer(ids, [1, -1]) / 16, np.ones((6, 2))))
    env.set_action_for_agent(ECHO, ids[4], ActionTuple(np.zeros((1, 2)), np.array([[2, 4]])))
    env.step()
    decisions, _ = env.get_steps(ECHO)
    for id_ in ids:
        sent = [0, 0, 2, 4] if id_ == ids[4] else [id_ / 16, -id_ / 16, 1, 1]
        assert decisions[id_].obs[0][3:].tolist() == [7, *sent]

    env.set_parameters({"echo": 8})
    env.reset()
    decisions, terminals = env.get_steps(ECHO)
    assert (set(decisions), len(terminals)) == (set(ids), 0)
    assert decisions.obs[0][:, 2:4].tolist() == [[1, 8]] * 6


@pytest.mark.reference
def test_vector_env_keeps_each_agent_in_its_slot_through_a_time_limit(unity):
    env = RecordEpisodeStatistics(UnityVectorEnv(unity("echo", "--max-step", 3, num_envs=2)))
    first, _ = env.reset()
    env.action_space.seed(0)
    for step in range(1, 7):
        actions = env.action_space.sample()
        seen, rewards, terminated, truncated, infos = env.step(actions)
        assert seen in env.observation_space
        np.testing.assert_array_equal(seen[:, 0], first[:, 0])
        np.testing.assert_array_equal(seen[:, 4:], np.hstack(list(actions.values())))
        assert (rewards.tolist(), terminated.any()) == ([1] * 6, False)
        assert truncated.tolist() == [step % 3 == 0] * 6
    assert ([last[2] for last in infos["final_obs"]], seen[:, 2].max()) == ([3] * 6, 1)
    assert infos["final_info"] == {} and infos["_final_obs"].all() and infos["_final_info"].all()
    assert infos["episode"]["r"].tolist() == [3] * 6


@pytest.mark.reference
@pytest.mark.filterwarnings("ignore:.*(infinity|not having a spec)")
def test_gymnasium_accepts_a_build(unity):
    env = UnityGymEnv(unity("hybrid", "--agents", 1))
    check_env(env)
    assert len(env.observation_space.spaces) == 3


@pytest.mark.reference
@pytest.mark.filterwarnings("error", "ignore:No agents present")  # errand spawns more or fewer
@pytest.mark.parametrize("scene", ["ball", "errand", "hybrid", "teams", "visual"])
def test_pettingzoo_accepts_a_build(unity, scene):
    env = UnityParallelEnv(unity(scene))
    parallel_api_test(env, num_cycles=60)  # With --strict, a masked action ends the player.
    observations, _ = env.reset()
    assert all(observations[agent] in env.observation_space(agent) for agent in env.agents)


@pytest.mark.reference
def test_a_seed_repeats_a_game(unity):
    parallel_seed_test(lambda: UnityParallelEnv(unity("ball")), num_cycles=20)


@pytest.mark.reference
def test_agents_that_decide_apart_make_no_vector(unity):
    with pytest.raises(UserError, match="use UnityParallelEnv"):
        env = UnityVectorEnv(unity("errand"), "Courier")
        for _ in range(20):
            allowed = env.reset()[1]["action_mask"]
            env.step(np.stack([allowed[:, :3].argmax(1), allowed[:, 3:].argmax(1)], axis=1))


def test_mistakes_are_named_and_cost_nothing():
    with pytest.raises(UserError, match="no-graphic: unknown key"):
        UnityEnv(scene="ball", no_graphic=True)
    with UnityEnv(scene="ball") as env:
        count = len(env.get_steps("Ball?team=0")[0])
        mistakes = {
            "Use one of 'Ball": lambda: env.get_steps("Ball"),
            "one row for each": lambda: env.set_actions(
                "Ball?team=0", ActionTuple(np.ones((1, 2)))
            ),
            "out of range": lambda: env.set_actions(
                "Ball?team=0", ActionTuple(np.full((count, 2), np.nan))
            ),
            "has not asked": lambda: env.set_action_for_agent("Ball?team=0", 999, ActionTuple()),
            "Use UnityVectorEnv": lambda: UnityGymEnv(env),
            "does not fit": lambda: UnityVectorEnv(env).step([1]),
        }
        for message, mistake in mistakes.items():
            with pytest.raises(UserError, match=message):
                mistake()
        env.step()
    with pytest.raises(UserError, match="has been closed"):
        env.step()


def test_the_wrappers_play_without_tensorflow():
    script = """if True:
        import sys
        from brainforge.envs import UnityEnv, UnityParallelEnv, UnityVectorEnv
        env = UnityVectorEnv(UnityEnv(scene="ball"))
        first, again, other = (env.reset(seed=seed)[0].tolist() for seed in (1, 1, 2))
        env.step(env.action_space.sample())
        print(first == again != other, "tensorflow" in sys.modules)
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=100)
    assert (done.stdout.split(), done.stderr) == ([b"True", b"False"], b"")
