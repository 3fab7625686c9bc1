"""Pools that grow and shrink, and pools that are one of several."""

import struct

import numpy as np

from brainforge.config.sections.parameters import ConstantSampler
from brainforge.unity_envs.players import managed
from brainforge.unity_envs.pool import ROUNDS_PER_POOL, Rounds
from brainforge.unity_envs.steps import PLAYER_SHIFT, Actions
from support.puppet import agent, ports_of, text
from support.waiting import is_alive, wait_until

BALL = {"Ball": [agent(0)]}


def round_of(turn):
    return turn.steps[0].ids[0] >> PLAYER_SHIFT


def test_a_newcomer_gets_the_parameters_and_an_unused_seed_while_the_others_play(stage):
    first = stage.start()
    stage.pool.set_parameters({"wind": ConstantSampler(value=7)})
    stage.pool.reset()
    first.play(BALL)
    stage.pool.resize(2)
    assert round_of(first.play(BALL)) == 1
    newcomer = stage.next_puppet().shake_hands()
    assert (stage.pool.players, newcomer.trainer_hello[1]) == (2, [12])
    assert text("wind") + struct.pack("<if", 0, 7) in newcomer.first_rl_input.side_channel
    assert round_of(newcomer.play(BALL)) == 2


def test_a_player_is_retired_between_its_step_and_the_reply(stage):
    pool = stage.open(num_envs=2)
    kept, retired = [puppet.shake_hands() for puppet in stage.all_puppets()]
    (steps,) = retired.step(BALL).steps
    kept.step(BALL)
    pool.resize(1)
    pool.reply({steps.brain: Actions(np.float32([[1], [2]]), np.zeros((2, 0), np.int32))})
    assert retired.answer() == (400, None)
    assert kept.rl_input().actions["Ball?team=0"][0].continuous == [2]
    assert pool.wait().abandoned == [1]

    retired.exit(0)
    wait_until(lambda: pool.wait() and ports_of(pool) == [kept.port])
    pool.resize(2)
    replacement = stage.next_puppet().shake_hands()
    assert (replacement.port, round_of(replacement.play(BALL))) == (retired.port, 2)


def test_retired_players_that_boot_or_hang_are_killed(stage, monkeypatch):
    monkeypatch.setattr(managed, "QUIT_SECONDS", 0.2)
    pool = stage.open(num_envs=3)
    kept, hung, booting = stage.all_puppets()
    kept.shake_hands()
    hung.shake_hands().play(BALL)
    pool.resize(1)
    wait_until(lambda: kept.play(BALL) and ports_of(pool) == [kept.port])
    assert not (is_alive(hung.process) or is_alive(booting.process) or pool.closed)


def test_a_later_pool_has_its_own_ids_and_seeds_and_no_monitor(stage):
    monitor = {"engine_settings": {"no_graphics_monitor": True}}
    puppet = stage.start(first_round=ROUNDS_PER_POOL, sections=monitor)
    assert puppet.trainer_hello[1] == [10 + ROUNDS_PER_POOL]
    assert round_of(puppet.play(BALL)) == ROUNDS_PER_POOL
    assert "-nographics" in puppet.arguments


def test_rounds_stay_within_their_pool_and_skip_those_under_way():
    rounds = Rounds(ROUNDS_PER_POOL)
    lasting = rounds.begin()
    for _ in range(ROUNDS_PER_POOL + 5):
        rounds.abandon(rounds.begin())
    assert set(rounds.take_abandoned()) == set(range(lasting + 1, 2 * ROUNDS_PER_POOL))
