import json
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import brainforge
from brainforge.config.errors import UserError
from brainforge.config.loading import load_settings
from brainforge.unity_envs.games import find_game
from brainforge.unity_envs.python_envs.python_pool import PythonPool
from brainforge.unity_envs.steps import PLAYER_SHIFT, Actions
from support.cli import call
from support.toy_envs import Relay, Still


def settings(**players):
    return load_settings(None, {"env_settings": {"seed": 1} | players})


def first_steps(env):
    pool = PythonPool(settings(), lambda: env)
    [steps] = pool.wait().steps
    return pool, steps


def answer(pool, turn, continuous=(), discrete=()):
    def actions(count):
        return Actions(np.float32([continuous] * count), np.int32([discrete] * count))

    pool.reply({steps.brain: actions(len(steps)) for steps in turn if not steps.done})
    return pool.wait()


def test_each_leaf_of_a_space_is_a_sensor():
    planar = np.arange(2 * 4 * 5, dtype=np.uint8).reshape(2, 4, 5)
    parts = {
        "camera": (spaces.Box(0, 255, (2, 4, 5), np.uint8), planar),
        "gray": (spaces.Box(0, 255, (4, 5), np.uint8), planar[0]),
        "grid": (spaces.Box(0, 9, (4, 5, 1), np.uint8), np.full((4, 5, 1), 9)),
        "pair": (
            spaces.Tuple([spaces.Discrete(3, start=5), spaces.MultiDiscrete([2, 3])]),
            (6, np.array([1, 0])),
        ),
        "table": (spaces.Box(-9, 9, (2, 2), np.float64), [[1, 2], [3, 4]]),
    }
    space = spaces.Dict({name: space for name, (space, _) in parts.items()})
    _, steps = first_steps(Still(space, {name: value for name, (_, value) in parts.items()}))
    names = [sensor.name for sensor in steps.brain.spec.observation_specs]
    assert names == ["camera", "gray", "grid", "pair.0", "pair.1", "table"]
    camera, gray, grid, *vectors = (column[0] for column in steps.observations)
    assert camera.dtype == gray.dtype == np.uint8
    np.testing.assert_array_equal(camera, planar.transpose(1, 2, 0))
    np.testing.assert_array_equal(gray, camera[..., :1])
    assert (grid.dtype, grid.max()) == (np.float32, 9)  # As uint8, it would count as 9 / 255.
    assert [vector.tolist() for vector in vectors] == [[0, 1, 0], [0, 1, 1, 0, 0], [1, 2, 3, 4]]


def test_actions_arrive_in_their_own_bounds():
    space = spaces.Dict(
        a=spaces.Box(np.float32([0, -4, 2]), np.float32([10, 0, np.inf])),
        b=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiDiscrete([2, 5], start=[10, 0])]),
        c=spaces.Box(0, 3, (1,), int),
        d=spaces.MultiBinary(1),
    )
    pool, steps = first_steps(env := Still(action_space=space))
    assert tuple(steps.brain.spec.action_spec) == (4, (3, 2, 5, 2))
    answer(pool, [steps], [0.5, -1, 0, 0.2], [0, 1, 4, 1])
    [action] = env.actions
    assert action in space
    # 5 + 0.5 * 5; the lower bound; the middle of 2 to 4; and 1.5 + 0.2 * 1.5, rounded.
    assert (action["a"].tolist(), action["c"].tolist()) == ([7.5, -4, 3], [2])
    assert (action["b"][0], action["b"][1].tolist(), action["d"].tolist()) == (-1, [11, 4], [1])


def test_masks_come_from_the_observation_or_the_info():
    space = spaces.Dict(observation=spaces.Discrete(2), action_mask=spaces.MultiBinary(2))
    _, steps = first_steps(Still(space, {"observation": 1, "action_mask": np.int8([0, 1])}))
    assert (len(steps.observations), steps.allowed.tolist()) == (1, [[False, True]])
    _, steps = first_steps(Still(info={"action_mask": np.int8([1, 0])}))
    assert steps.allowed.tolist() == [[True, False]]


def test_parallel_agents_end_join_and_leave_at_their_own_moments():
    def told(turn):
        return [
            (
                s.brain.name,
                s.done,
                s.ids.tolist(),
                s.observations[0][:, 0].tolist(),
                s.rewards.tolist(),
                s.interrupted.tolist(),
            )
            for s in turn.steps
            if s.done or s.brain.name == "runner"
        ]

    pool = PythonPool(settings(), Relay)
    turn = answer(pool, pool.wait().steps, discrete=[1])
    assert told(turn) == [
        ("runner", True, [0], [1], [1], [False]),
        ("runner", False, [1, 3], [1, 1], [1, 0], [False, False]),
    ]
    turn = answer(pool, turn.steps, discrete=[1])
    assert told(turn) == [
        ("runner", True, [1], [2], [1], [True]),
        ("timer", True, [2], [2], [1], [False]),
        ("runner", False, [0, 1], [0, 0], [0, 0], [False, False]),
    ]
    assert turn.vanished == [3]

    pool.reset()
    turn = answer(pool, turn.steps, discrete=[1])
    assert (turn.abandoned, turn.steps[0].ids[0] >> PLAYER_SHIFT) == ([0], 1)


def test_one_seed_decides_all_copies_and_a_time_limit_interrupts(tmp_path):
    def play(seed):
        chosen = settings(
            gym="CartPole-v1", num_envs=2, seed=seed, env_args=["max_episode_steps=1"]
        )
        with find_game(chosen, None)(tmp_path) as pool:
            ended, begun = answer(pool, pool.wait().steps, discrete=[0]).steps
        assert ended.interrupted.tolist() == [True, True]
        return begun.observations[0].tolist()

    assert play(1) == play(1) != play(5)
    assert play(1)[0] != play(1)[1]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Still(spaces.Text(3)), "cannot learn with the space Text"),
        (lambda: Still(spaces.Box(0, 1, (2,)), [0]), r"sent the shape \[1\]"),
        (lambda: Still(info={"action_mask": [1]}), "has 1 entries"),
        (lambda same=Still(): same, "several copies"),  # noqa: B008
        (object, "neither a Gymnasium environment nor"),
    ],
)
def test_an_environment_that_cannot_work_is_refused(make, message):
    with pytest.raises(UserError, match=message):
        PythonPool(settings(gym="any", num_envs=2), make).wait()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["CartPol-v1"], "Did you mean: `CartPole`"),
        (["CartPole-v1", "--scene", "ball"], "Keep one"),
        (["CartPole-v1", "--env-args", "--fast"], "is not KEY=VALUE"),
    ],
)
def test_a_wrong_game_leaves_no_folder(tmp_path, flags, message):
    outcome = call(tmp_path, "train", "--timeout-wait", 1, "--gym", *flags)
    assert (outcome.code, message in outcome.err, list(tmp_path.iterdir())) == (1, True, [])


@pytest.mark.parametrize("fault", ["import absent", "len(1)", "int('x')"])
def test_a_game_whose_own_code_fails_is_blamed_with_its_line(tmp_path, monkeypatch, request, fault):
    (tmp_path / "faulty.py").write_text(f"class Game:\n def __init__(self):\n  {fault}\n")
    monkeypatch.syspath_prepend(tmp_path)
    request.addfinalizer(lambda: sys.modules.pop("faulty"))
    spec = gymnasium.envs.registration.EnvSpec("Faulty-v0", "faulty:Game")
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    assert "faulty.py, line 3." in call(tmp_path, "train", "--gym", spec.id).err


def test_the_module_that_registers_a_game_may_be_in_the_working_folder(tmp_path, monkeypatch):
    entry = "gymnasium.envs.classic_control:CartPoleEnv"
    (tmp_path / "own_games.py").write_text(
        f"import gymnasium; gymnasium.register('Own-v0', {entry!r}); print('Welcome!')"
    )
    monkeypatch.setattr(sys, "path", list(filter(None, sys.path)))
    outcome = call(tmp_path, "doctor", "--gym", "own_games:Own-v0", "--steps", 5, "--json")
    assert list(json.loads(outcome.out)["behaviors"]) == ["Own-v0"]
    assert "Welcome!" in outcome.err


def test_a_missing_library_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    assert "[gym]" in call(tmp_path, "train", "--gym", "CartPole-v1").err


def test_ppo_learns_cartpole(tmp_path, pytestconfig):
    config = pytestconfig.rootpath / "examples/cartpole.yaml"
    outcome = call(tmp_path, "train", config, "--seed", 1)
    assert (outcome.code, outcome.err) == (0, "")
    *_, last = outcome.rewards("CartPole-v1").values()
    assert last > 400  # Random play scores 22.
    judged = call(
        tmp_path,
        "evaluate",
        "results/ppo",
        "--gym",
        "CartPole-v1",
        "--num-envs",
        4,
        "--episodes",
        8,
        "--seed",
        1,
        "--json",
    )
    assert json.loads(judged.out)["behaviors"]["CartPole-v1"]["mean_reward"] > 400


def test_the_api_trains_each_behaviour_of_a_parallel_environment(tmp_path):
    tiny = {
        "hyperparameters": {"batch_size": 64, "buffer_size": 128, "learning_rate": 0.02},
        "network_settings": {"hidden_units": 8, "num_layers": 1},
        "max_steps": 1500,
    }
    result = brainforge.train(
        {"default_settings": tiny}, gym=Relay, num_envs=8, seed=1, results_dir=tmp_path
    )
    # At best the timer earns 1 twice, and runners earn 2 once or twice. Random play gets half.
    assert result.behaviors["timer"].mean_reward > 1.8
    assert result.behaviors["runner"].mean_reward > 2.7
    assert "gym: <Relay>" in (result.folder / "configuration.yaml").read_text()


def test_copies_come_and_go_with_ids_and_seeds_of_their_own():
    def cartpoles(count, first_round=0):
        return find_game(settings(gym="CartPole-v1", num_envs=count), None, (), first_round)(None)

    with cartpoles(2, 1 << 16) as pool, cartpoles(3) as other:
        [first], [others] = pool.wait().steps, other.wait().steps
        pool.resize(1)
        pool.resize(2)
        turn = answer(pool, [first], discrete=[0])
    kept, retired = first.ids.tolist()
    assert (kept >> PLAYER_SHIFT, turn.vanished) == (1 << 16, [retired])
    assert turn.steps[0].ids.tolist() == [kept, retired + 1]
    starts = [*first.observations[0], *others.observations[0], turn.steps[0].observations[0][1]]
    assert len(np.unique(starts, axis=0)) == 6
