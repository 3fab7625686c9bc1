"""The built-in scenes pay for skill, and their presets name them."""

import subprocess
import sys
from importlib.resources import files
from itertools import product

import numpy as np
import pytest
import yaml

from brainforge.unity_envs.scenes import SCENES
from brainforge.unity_envs.scenes.academy import Academy
from brainforge.unity_envs.scenes.tasks import MOVES
from brainforge.unity_envs.scenes.tasks.ball import Ball
from brainforge.unity_envs.scenes.tasks.catch import BLUE, CELL_PIXELS, COLUMNS, GREEN, RED, Catch
from brainforge.unity_envs.scenes.tasks.maze import CENTRE, Maze
from brainforge.unity_envs.scenes.tasks.recall import SYMBOLS, Recall
from brainforge.unity_envs.steps import Actions

AGENTS = 1000


def score(scene_class, policy):
    """The mean return of every agent's first episode."""
    scene = scene_class(Academy(seed=0), AGENTS)
    decisions = scene.reset()
    returns, playing = np.zeros(AGENTS), np.ones(AGENTS, bool)
    for _ in range(scene.step_limit):
        *terminals, decisions = scene.step(policy(decisions))
        for entries in (*terminals, decisions):
            returns[entries.ids] += entries.rewards * playing[entries.ids]
            playing[entries.ids] &= not entries.done
    assert not playing.any()
    return returns.mean()


def choose(choices):
    return Actions(np.zeros((len(choices), 0)), np.asarray(choices)[:, None])


def at_random(behavior):
    random = np.random.default_rng(0)

    def policy(decisions):
        if behavior.continuous_size:
            return Actions(random.uniform(-1, 1, (AGENTS, 2)), np.zeros((AGENTS, 0), int))
        preferences = random.random((AGENTS, *behavior.branch_sizes)) - decisions.forbidden
        return choose(preferences.argmax(axis=1))

    return policy


def balance(decisions):
    tilt, position, velocity, wind = np.hsplit(decisions.observations[0], 4)
    wanted_tilt = -(2 * position + 3 * velocity + wind) / 7
    return Actions(10 * (wanted_tilt - tilt), np.zeros((AGENTS, 0), int))


def walk_to_goal(decisions):
    position, way = np.hsplit(decisions.observations[0] * CENTRE, 2)
    distance = np.abs(way[:, None] - MOVES).sum(axis=2)
    # A corridor between two walls leads nowhere if the goal lies in a parallel one.
    between_walls = (position[:, None] + MOVES) % 2 == 0
    detour = (between_walls & (way[:, None] == MOVES)).any(axis=2) & (distance > 1)
    return choose((distance + 0.5 * detour + 100 * decisions.forbidden).argmin(axis=1))


def catch_green(decisions):
    columns = decisions.observations[0].max(axis=1)[:, ::CELL_PIXELS]
    paddle, green, red = (columns[..., colour].argmax(axis=1) for colour in (BLUE, GREEN, RED))
    target = np.where(columns[..., GREEN].any(axis=1), green, (red + 2) % COLUMNS)
    return choose(np.sign(target - paddle) + 1)


def remember():
    memory = np.zeros(AGENTS, int)

    def policy(decisions):
        shown = decisions.observations[0][:, :SYMBOLS]
        memory[:] = np.where(shown.any(axis=1), shown.argmax(axis=1), memory)
        return choose(memory)

    return policy


@pytest.mark.parametrize(
    ("scene", "skilled", "good_score", "random_score"),
    [
        (Ball, balance, 10, 0.5),
        (Maze, walk_to_goal, 0.96, 0.05),
        (Catch, catch_green, 1, 0),
        (Recall, remember(), 1, 0.25),
    ],
)
def test_skilled_and_random_play_score_what_the_presets_say(
    scene, skilled, good_score, random_score
):
    assert score(scene, skilled) == pytest.approx(good_score, abs=0.01)
    assert score(scene, at_random(scene.behavior)) == pytest.approx(random_score, abs=0.07)


def test_doing_nothing_drops_the_ball():
    assert score(Ball, lambda _: Actions(np.zeros((AGENTS, 2)), np.zeros((AGENTS, 0)))) < 2


def test_ignoring_the_mask_loses_the_maze():
    policy = at_random(Maze.behavior)
    assert score(Maze, lambda decisions: policy(decisions._replace(forbidden=False))) < -0.7


def test_no_policy_without_memory_beats_chance_at_recall():
    for while_shown, while_blank, when_asked in product(range(SYMBOLS), repeat=3):

        def react(decisions, offset=while_shown, blank=while_blank, answer=when_asked):
            seen = decisions.observations[0]
            hint = (seen.argmax(axis=1) + offset) % SYMBOLS
            return choose(np.where(seen[:, -1], answer, np.where(seen.any(axis=1), hint, blank)))

        assert score(Recall, react) < 0.3


@pytest.mark.parametrize("name", SCENES)
def test_each_scene_has_a_preset_for_its_behavior(name):
    preset = yaml.safe_load((files("brainforge.config") / f"presets/{name}.yaml").read_text())
    assert list(preset["behaviors"]) == [SCENES[name].behavior.name]


def test_listing_the_scenes_loads_nothing_heavy():
    check = "import sys, brainforge.unity_envs.scenes; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", check], text=True).split()
    assert not {"grpc", "PIL", "tensorflow"} & set(loaded)
