"""Players that quit, leave children behind, or send too much."""

import sys
import tracemalloc

import numpy as np
import psutil
import pytest

from brainforge.config.errors import UserError
from brainforge.unity_envs.wire import server
from support import api4_player
from support.puppet import Api4Puppet, agent, pngs, raw
from support.waiting import is_alive, wait_until

BALL = {"Ball": [agent(0)]}


def test_one_build_of_several_that_quits_is_replaced_until_the_restarts_run_out(stage, log):
    stage.open(num_envs=2, max_lifetime_restarts=1)
    quitter, other = [puppet.shake_hands() for puppet in stage.all_puppets()]
    quitter.play(BALL)
    assert quitter.exchange(status=400) == (400, None)
    assert other.play(BALL).steps and is_alive(quitter.process)  # It may take its time.
    quitter.exit(0)
    assert stage.next_event().abandoned == [0]
    assert "Player 0 quit with code 0" in log.text and not stage.pool.closed

    replacement = stage.next_puppet().shake_hands()
    replacement.play(BALL)
    replacement.exchange(status=400)
    assert stage.pool.closed


def test_the_one_player_that_is_missing_is_named(stage):
    stage.open(num_envs=2)
    stage.all_puppets()[0].shake_hands().step(BALL)
    stage.set_timeout(1)
    with pytest.raises(UserError, match=r"Player 1 did not connect"):
        stage.next_event()


def test_a_build_whose_script_has_died_is_still_ended(stage):
    script = "import subprocess, sys; subprocess.run(sys.argv[1:])"
    stage.command = [sys.executable, "-IS", "-c", script, *stage.command]
    puppet = stage.start()
    puppet.play(BALL)
    puppet.process.parent().kill()
    assert stage.next_event().abandoned == [0]
    wait_until(lambda: not is_alive(puppet.process))


def test_a_closed_pool_leaves_no_process(stage):
    before = set(psutil.Process().children())
    stage.open().close()
    assert set(psutil.Process().children()) <= before


def test_behaviours_that_would_share_a_folder_on_windows_are_refused(stage):
    with pytest.raises(UserError, match="'Ball' and 'ball' differ only in case"):
        stage.start().step(BALL | {"ball": [agent(1)]})


def test_a_request_of_100_megabytes_arrives_whole(stage):
    numbers = np.arange(25_000_000, dtype=np.float32).reshape(2, -1)
    entries = [agent(i, raw(row, [len(row)])) for i, row in enumerate(numbers)]
    assert np.array_equal(stage.start().play({"Big": entries}).steps[0].observations[0], numbers)


def test_a_request_past_the_limit_is_refused_and_named(stage, monkeypatch):
    smaller = dict(server._OPTIONS) | {b"grpc.max_receive_message_length": 1000}
    monkeypatch.setattr(server, "_OPTIONS", tuple(smaller.items()))
    puppet = stage.start()
    puppet.step({"Big": [agent(0, raw(np.zeros(300), [300]))]})
    puppet.exit(0)  # as Unity does when a call fails
    with pytest.raises(UserError, match="refused for exceeding 512 MiB"):
        stage.next_event()


@pytest.mark.parametrize(
    ("observation", "agents", "message"),
    [
        (pngs(b"", [3, 2000, 2000]), 50, "50 agents of 'Big' observe more than 536,870,912"),
        (pngs(b"", [1 << 24, 1, 1]), 1, "16,777,216 colour planes"),
        (pngs(b"", [1, 4000, 4000], mapping=[0] * 300), 1, "300 colour planes"),
        (pngs(b"", [1 << 30, 0, 1]), 1, "at most 16,777,216 numbers"),
    ],
)
def test_a_small_request_cannot_claim_a_large_allocation(observation, agents, message, stage):
    puppet = stage.start()
    tracemalloc.start()
    with pytest.raises(UserError, match=message):
        puppet.step({"Big": [agent(i, observation) for i in range(agents)]})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20


def test_nan_in_a_discrete_api4_vector_is_passed_on_to_the_nan_guard(stage):
    stage.open()
    puppet = stage.next_puppet(kind=Api4Puppet).shake_hands(api4_player.brain("Ball", states=2))
    turn = puppet.play(api4_player.entry(0, [np.nan]), api4_player.entry(1, [1]))
    np.testing.assert_equal(turn.steps[0].observations[0], [[np.nan, np.nan], [0, 1]])
