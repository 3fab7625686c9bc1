"""The pool against Unity's own runtime, which exits at its first complaint."""

from contextlib import contextmanager
from itertools import islice

import numpy as np
import pytest

from brainforge.config.sections.parameters import ConstantSampler, UniformSampler
from brainforge.config.settings import RunSettings
from brainforge.unity_envs.players.env_pool import EnvPool
from brainforge.unity_envs.steps import PLAYER_SHIFT, Actions, as_floats
from brainforge.unity_envs.wire.side_channels import Aggregation
from support.puppet import idle_actions

pytestmark = pytest.mark.reference


@pytest.fixture
def open_scene(reference_player, tmp_path):
    @contextmanager
    def open_scene(*scene, players=1):
        env = {"base_port": 0, "seed": 1, "num_envs": players, "max_lifetime_restarts": 0}
        settings = RunSettings(env_settings=env | {"env_args": ["--strict", "--scene", *scene]})
        with EnvPool(settings, [str(reference_player)], tmp_path) as pool:
            yield pool

    return open_scene


def turns(pool, choose=idle_actions):
    while True:
        turn = pool.wait()
        pool.reply(choose(turn))
        if turn.steps:
            yield turn


@pytest.mark.parametrize("players", [1, 2])
def test_hybrid_actions_reach_the_right_agents(open_scene, players):
    random, sent, checked, endings = np.random.default_rng(0), {}, np.zeros(players), []

    def check_and_choose(turn):
        """An agent's observation ends with the last action that it received."""
        actions = {}
        for steps in turn.steps:
            for id_, seen in zip(steps.ids.tolist(), steps.observations[0].tolist(), strict=True):
                assert seen[3] == 2.5
                if id_ in sent:
                    assert seen[4:] == sent.pop(id_)
                    checked[id_ >> PLAYER_SHIFT] += 1
            if steps.done:
                endings.extend(steps.interrupted)
                continue
            continuous = random.normal(size=(len(steps), 2)).astype(np.float32)
            discrete = random.integers([3, 5], size=(len(steps), 2), dtype=np.int32)
            actions[steps.brain] = Actions(continuous, discrete)
            sent.update(zip(steps.ids.tolist(), np.c_[continuous, discrete].tolist(), strict=True))
        return actions

    with open_scene("echo", players=players) as pool:
        pool.set_parameters({"echo": ConstantSampler(value=2.5)})
        next(_ for _ in turns(pool, check_and_choose) if checked.min() >= 60)
    assert endings and all(endings)


def test_each_raw_image_equals_its_png_twin(open_scene):
    with open_scene("visual") as pool:
        for turn in islice(turns(pool), 6):
            steps = turn.steps[-1]
            names = [sensor.name for sensor in steps.brain.spec.observation_specs]
            seen = dict(zip(names, map(as_floats, steps.observations), strict=True))
            (stack,) = [seen[name] for name in names if name.endswith("GrayStack")]
            assert seen["Color"].shape == (4, 20, 24, 3) and seen["Layers"].max() == 1
            np.testing.assert_allclose(seen["ColorRaw"], seen["Color"], atol=1e-6)
            np.testing.assert_allclose(seen["LayersRaw"], seen["Layers"], atol=1e-6)
            np.testing.assert_allclose(seen["Gray"][..., 0], seen["Color"].mean(3), atol=1e-6)
            np.testing.assert_allclose(stack[..., 1:], seen["Gray"], atol=1e-6)


def test_a_sampled_parameter_comes_back_in_the_stats_of_ball(open_scene, tmp_path):
    with open_scene("ball") as pool:
        pool.set_parameters({"gravity": UniformSampler(min_value=3, max_value=4, seed=1)})
        stats = [stat for turn in islice(turns(pool), 110) for stat in turn.stats]

    assert {name: how for name, _, how in stats} == {
        "Ball/FinalDistance": Aggregation.AVERAGE,
        "Ball/Gravity": Aggregation.MOST_RECENT,
        "Ball/Drops": Aggregation.SUM,
        "Ball/Steps": Aggregation.HISTOGRAM,
    }
    gravities = {value for name, value, _ in stats if name == "Ball/Gravity"}
    assert len(gravities) > 1 and all(3 <= value <= 4 for value in gravities)
    assert "time_scale=20" in (tmp_path / "Player-0.log").read_text()
