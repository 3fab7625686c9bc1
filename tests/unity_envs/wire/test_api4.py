"""API-4, message by message."""

import io
import socket

import grpc
import numpy as np
import pytest
from PIL import Image

from brainforge.config.errors import UserError
from brainforge.config.sections.parameters import (
    ConstantSampler,
    GaussianSampler,
    MultiRangeSampler,
    UniformSampler,
)
from brainforge.unity_envs.steps import PLAYER_SHIFT, Actions
from brainforge.unity_envs.wire.api4.connection import ResetParameters
from support import api4_player, fields
from support.api4_player import HEURISTIC, RESET, STEP, brain, entry, jpeg
from support.puppet import Api4Puppet, agent, listening, png, ports_of
from support.waiting import wait_until

PIXELS = np.random.default_rng(0).integers(256, size=(8, 16, 3), dtype=np.uint8)


def start(stage, *brains, parameters=None, **settings):
    stage.open(**settings).set_parameters(parameters or {})
    return stage.next_puppet(kind=Api4Puppet).shake_hands(*brains)


def rows(steps):
    """Each agent's id, vector and reward."""
    ids = steps.ids.astype(np.int32).tolist()
    return list(zip(ids, steps.observations[0].tolist(), steps.rewards.tolist(), strict=True))


@pytest.mark.parametrize(("seed", "sent"), [(0, {}), (42, {1: [42]})])
def test_the_seed_message_is_there_even_when_it_is_empty(stage, seed, sent):
    assert start(stage, seed=seed).trainer_hello == sent


@pytest.mark.parametrize(
    ("inference", "time_scale", "is_training"),
    [(False, 20, True), (False, 1, True), (True, 20, True), (True, 1, False)],
)
def test_only_inference_at_time_scale_1_runs_in_real_time(
    stage, inference, time_scale, is_training
):
    sections = {
        "checkpoint_settings": {"inference": inference},
        "engine_settings": {"time_scale": time_scale},
    }
    puppet = start(stage, sections=sections)
    puppet.play(entry(1), global_done=True)
    assert puppet.first_rl_input == puppet.rl_input() == (RESET, {}, {}, is_training)


@pytest.mark.parametrize("version", ["API-5", "API-6", "API-10"])
def test_a_later_version_of_the_same_service_is_named(stage, version):
    stage.open()
    later_brain = {3: fields.pack_ints([2, 3]), 7: "Ball", 8: True}
    with pytest.raises(UserError, match=f"'{version}'.*API-4"):
        stage.next_puppet(kind=Api4Puppet).shake_hands(later_brain, version=version)


def test_only_external_brains_are_played_and_every_entry_gets_an_action(stage):
    brains = brain("Ball", actions=2), brain("Maze", choices=200), brain("Idle")
    puppet = start(stage, *brains, brain("Human", kind=0), brain("Bot", kind=HEURISTIC))
    puppet.play(entry(-7), entry(5))
    entries = {"Ball": [entry(5, done=True), entry(-7)], "Maze": [entry(6)], "Idle": []}
    puppet.send(api4_player.step(entries | {"Human": [entry(1)], "Bot": [entry(2)]}))

    _, ball, maze = puppet.await_turn().steps
    stage.pool.reply(
        {
            ball.brain: Actions(np.array([[1, 2], [3, 4]], "f4"), np.zeros((2, 0), "i4")),
            maze.brain: Actions(np.zeros((1, 0), "f4"), np.array([[199]], "i4")),
        }
    )

    assert (ball.ids >> PLAYER_SHIFT).tolist() == [0, 0]  # although one is negative
    assert maze.allowed.tolist() == [[True] * 200]
    assert puppet.rl_input()[:2] == (STEP, {"Ball": [[1, 2], [3, 4]], "Maze": [[199]]})


def test_a_game_without_an_external_brain_is_explained(stage):
    with pytest.raises(UserError, match=r"brains \['Bot'\] is External"):
        start(stage, brain("Bot", kind=HEURISTIC))


@pytest.mark.parametrize(
    ("announced", "sent", "seen"),
    [
        (brain("Ball", vector=2, stack=3), [0, 0, 1, 2, 3, 4], [0, 0, 1, 2, 3, 4]),
        (brain("Ball", states=4), [2], [0, 0, 1, 0]),
        (brain("Ball", states=3, stack=2), [0, 2], [1, 0, 0, 0, 0, 1]),
    ],
)
def test_stacked_vectors_stay_and_discrete_ones_become_one_hot(stage, announced, sent, seen):
    (steps,) = start(stage, announced).play(entry(1, sent)).steps
    assert (steps.observations[0].tolist(), steps.observations[0].dtype) == ([seen], np.float32)
    assert steps.brain.spec.observation_specs[0].shape == (len(seen),)


def test_cameras_give_colour_or_grey_from_jpeg_or_png(stage):
    file = jpeg(Image.fromarray(PIXELS))
    puppet = start(stage, brain("Ball", cameras=[(16, 8, False), (16, 8, True)]))

    (steps,) = puppet.play(entry(1, [3], [file, png(PIXELS)])).steps

    colour, grey, vector = steps.observations
    np.testing.assert_array_equal(colour, [Image.open(io.BytesIO(file))])
    np.testing.assert_allclose(grey, [PIXELS.mean(axis=2, keepdims=True) / 255], atol=1e-6)
    assert vector.tolist() == [[3]]
    shapes = [sensor.shape for sensor in steps.brain.spec.observation_specs]
    assert shapes == [(8, 16, 3), (8, 16, 1), (1,)]


@pytest.mark.parametrize(
    ("announced", "sent", "message"),
    [
        (brain("Ball", vector=2), entry(1, [1]), "sent 1 numbers in place of 2"),
        (brain("Ball", states=4), entry(1, [4]), "the state 4, but .* 0 to 3"),
        (brain("Ball", states=4), entry(1, [0.5]), "the state 0.5"),
        (brain("Ball", cameras=[(16, 8, False)]), entry(1), r"1 cameras.*\[0\] pictures"),
        (brain("Ball", cameras=[(8, 8, False)]), entry(1, [0], [png(PIXELS)]), "8 high, 16 wide"),
        (brain("Ball", actions=0), entry(1), "at least one action"),
    ],
)
def test_an_entry_that_does_not_fit_its_brain_is_explained(stage, announced, sent, message):
    with pytest.raises(UserError, match=message):
        start(stage, announced).play(sent)


def test_done_ends_an_episode_on_its_previous_observation_and_begins_the_next(stage):
    puppet = start(stage)
    puppet.play(entry(1, [10]), entry(-2, [20]), entry(3, [30]))
    puppet.play(entry(-2, [21]))  # The others decide on demand, and sit this one out.

    ended, deciding = puppet.play(
        entry(3, [31], reward=3),
        entry(-2, [0], reward=2, time_is_up=True),
        entry(1, [5], reward=-1, done=True),
    ).steps

    assert (ended.done, ended.interrupted.tolist()) == (True, [True, False])
    assert rows(ended) == [(-2, [21], 2), (1, [10], -1)]
    assert (deciding.done, deciding.interrupted.any()) == (False, False)
    assert rows(deciding) == [(3, [31], 3), (-2, [0], 0), (1, [5], 0)]
    assert rows(puppet.play(entry(1, [6], reward=4, done=True)).steps[0]) == [(1, [5], 4)]


def test_the_done_and_reward_that_a_reset_leaves_over_are_ignored(stage):
    puppet = start(stage)
    puppet.play(entry(1), entry(2))
    stage.pool.reset()
    assert puppet.play(entry(1), entry(2)).abandoned == [0]
    assert puppet.rl_input().command == RESET

    (steps,) = puppet.play(entry(1, [7], reward=9, done=True), entry(2, [8], reward=9)).steps

    assert (steps.done, rows(steps)) == (False, [(1, [7], 0), (2, [8], 0)])


def test_global_done_ends_the_episodes_and_is_answered_with_a_reset(stage):
    puppet = start(stage)
    puppet.play(entry(1, [10]), entry(2, [20]))

    turn = puppet.play(entry(1, [0], reward=1, time_is_up=True), global_done=True)

    (ended,) = turn.steps
    assert (ended.done, ended.interrupted.tolist(), rows(ended)) == (True, [True], [(1, [10], 1)])
    assert turn.abandoned == [0]  # which cuts the episode of the agent that did not report
    assert puppet.rl_input()[:2] == (RESET, {})
    assert puppet.play(entry(2)).steps[0].ids.tolist() == [(1 << PLAYER_SHIFT) + 2]


def test_agents_that_vanish_are_reported_once_and_patient_ones_are_kept(stage, monkeypatch):
    monkeypatch.setattr("brainforge.unity_envs.wire.api4.reader.MAX_MISSED_STEPS", 5)
    puppet, vanished = start(stage), []
    for step in range(30):
        visitor, patient = entry(100 + step), [entry(2)] * (step % 5 == 0)
        vanished += puppet.play(entry(1), visitor, *patient).vanished
    assert sorted(vanished) == list(range(100, 125))
    ended, _ = puppet.play(entry(2, done=True), entry(100, done=True)).steps
    assert ended.ids.tolist() == [2]


def test_parameters_come_with_a_second_reset_before_anything_is_learned(stage):
    puppet = start(stage, parameters={"wind": ConstantSampler(value=2.5)})
    assert puppet.play(entry(1)).steps == []
    assert puppet.rl_input() == (RESET, {}, {"wind": 2.5}, True)
    puppet.play(entry(1))
    puppet.play(entry(1, done=True))
    assert puppet.rl_input().command == STEP


def test_sampled_values_are_drawn_anew_once_every_agent_has_finished_an_episode(stage):
    puppet = start(stage, parameters={"wind": UniformSampler(min_value=3, max_value=4, seed=1)})
    puppet.play(entry(1), entry(2))
    winds = [puppet.rl_input().parameters["wind"]]
    for _ in range(2):
        for done in (False, True, True):
            puppet.play(entry(1, done=done), entry(2))
            assert puppet.rl_input().command == STEP
        (ended,) = puppet.play(entry(1), entry(2, reward=5, done=True)).steps
        assert (rows(ended), puppet.rl_input().command) == ([(2, [0], 5)], RESET)
        winds.append(puppet.rl_input().parameters["wind"])
    assert len(set(winds)) == 3 and all(3 <= wind <= 4 for wind in winds)


def test_a_changed_parameter_waits_for_the_end_of_the_episode(stage):
    puppet = start(stage)
    puppet.play(entry(1))
    stage.pool.set_parameters({"mass": ConstantSampler(value=3)})
    puppet.play(entry(1))
    assert puppet.rl_input().command == STEP
    puppet.play(entry(1, done=True))
    assert puppet.rl_input() == (RESET, {}, {"mass": 3}, True)


def test_a_parameter_that_the_game_lacks_is_explained(stage):
    with pytest.raises(UserError, match=r"has 'wnid', but .* are 'mass', 'wind'"):
        start(stage, parameters={"wnid": ConstantSampler()})


def draws(sampler, player_seed=0):
    parameters = ResetParameters(["x"], player_seed)
    parameters.update({"x": sampler})
    return np.array([parameters.draw()["x"] for _ in range(1000)])


def test_draws_follow_their_samplers_and_seeds():
    bell = GaussianSampler(mean=5, st_dev=2, seed=1)
    assert (draws(bell).mean(), draws(bell).std()) == pytest.approx((5, 2), abs=0.2)
    assert (draws(bell) == draws(bell)).all() and (draws(bell) != draws(bell, 1)).all()

    gaps = draws(MultiRangeSampler(intervals=[(0, 1), (7, 10)], seed=1))
    assert ((gaps <= 1) | (gaps >= 7)).all()
    assert (gaps >= 7).mean() == pytest.approx(3 / 4, abs=0.05)  # in proportion to the lengths
    assert set(draws(MultiRangeSampler(intervals=[(1, 1), (2, 2)], seed=1))) == {1, 2}


def test_the_editor_is_awaited_on_both_ports_and_the_spare_one_is_freed(stage):
    new, old = ports_of(stage.open(editor=True))
    editor = stage.dial(old, Api4Puppet).shake_hands()
    assert len(editor.play(entry(1)).steps) == 1
    wait_until(lambda: ("127.0.0.1", new) not in listening())
    assert editor.exchange(status=400) == (400, None)
    assert stage.pool.closed


def test_a_busy_api4_port_does_not_keep_a_newer_editor_out(stage, monkeypatch, log):
    with socket.create_server(("127.0.0.1", 0)) as rival:
        monkeypatch.setattr(
            "brainforge.unity_envs.players.manager.API4_EDITOR_PORT", rival.getsockname()[1]
        )
        (port,) = ports_of(stage.open(editor=True))
    assert "ML-Agents 0.4 cannot connect" in log.text
    assert len(stage.dial(port).shake_hands().play({"Ball": [agent(0)]}).steps) == 1


def test_a_crashed_build_is_replaced_and_its_last_request_refused(stage):
    puppet = start(stage)
    (before,) = puppet.play(entry(1)).steps
    puppet.exit(1)
    assert stage.next_event().abandoned == [0]
    with pytest.raises(grpc.RpcError):
        puppet.play(entry(1))
    replacement = stage.next_puppet(kind=Api4Puppet).shake_hands()
    assert replacement.play(entry(1)).steps[0].brain is before.brain
