"""A pause ends nothing, and a player that has died makes room for the next."""

import subprocess
import time

import grpc
import psutil
import pytest

from brainforge.config.errors import UserError
from brainforge.unity_envs.players import external, manager, player
from brainforge.unity_envs.pool import Turn
from support.puppet import STEP, agent, idle_actions, ports_of
from support.waiting import wait_until
from support.wine import lists_sockets

BALL = {"Ball": [agent(0)]}
KINDS = {"editor": {}, "one of two": {"num_envs": 2}, "UnityEnv": {"max_lifetime_restarts": 0}}


@pytest.fixture
def stage(stage, monkeypatch):
    monkeypatch.setattr(external, "TAKEOVER_SECONDS", 0.3)
    yield stage
    monkeypatch.setattr(manager, "_EXTERNAL_QUIT_SECONDS", 0)  # Puppets make no last call.


def open_port(stage, **settings):
    return ports_of(stage.open(editor=True, **settings))[0]


def events(stage, turns):
    """Return what the pool reports in some turns, each a tenth of a second of silence."""
    return [turn for _ in range(turns) if (turn := stage.pool.wait()) != Turn()]


@pytest.mark.parametrize("settings", KINDS.values(), ids=KINDS)
def test_a_pause_past_the_timeout_is_reported_once_and_loses_nothing(stage, log, settings):
    puppet = stage.dial(open_port(stage, **settings)).shake_hands()
    (before,) = puppet.play(BALL).steps
    stage.set_timeout(0.2)
    for pauses in (1, 2):
        assert events(stage, 6) == [Turn(is_paused=True)]
        turn = puppet.play(BALL)
        assert turn.steps[0].ids == before.ids and not (turn.abandoned or turn.is_paused)
        assert puppet.rl_input().command == STEP
        assert log.text.count("Waiting for it") == log.text.count("plays again") == pauses


def test_a_breakpoint_before_the_first_step_is_a_pause_too(stage, log):
    editor = stage.dial(open_port(stage)).shake_hands()
    stage.set_timeout(0.2)
    assert events(stage, 6) == [Turn(is_paused=True)] and "Decision Requester" in log.text
    assert editor.play(BALL).steps


def test_the_pool_is_not_paused_while_one_player_plays(stage, log):
    ports = ports_of(stage.open(editor=True, num_envs=2))
    paused, other = [stage.dial(port).shake_hands() for port in ports]
    paused.play(BALL)
    stage.set_timeout(1)
    turns = []
    wait_until(lambda: turns.append(other.play(BALL)) or "Player 0 has sent no step" in log.text)
    assert not any(turn.is_paused or turn.abandoned for turn in turns)


@pytest.mark.parametrize("no_limit", [-1, 0])
def test_without_a_timeout_a_build_is_awaited_too(stage, monkeypatch, no_limit):
    puppet = stage.start(timeout_wait=no_limit)
    puppet.play(BALL)
    monkeypatch.setattr(player, "PAUSE_SECONDS", 0.2)
    assert events(stage, 6) == [Turn(is_paused=True)]
    assert not puppet.play(BALL).abandoned


@lists_sockets
def test_a_paused_editor_keeps_its_port_and_a_crashed_one_does_not(stage):
    editor = stage.dial(open_port(stage)).shake_hands()
    editor.play(BALL)
    events(stage, 5)
    with pytest.raises(grpc.RpcError, match="serves another player"):
        stage.dial(editor.port).shake_hands()
    editor.channel.close()
    events(stage, 1)
    assert stage.dial(editor.port).shake_hands().play(BALL).steps


@lists_sockets
def test_a_run_whose_editor_has_crashed_ends(stage, log):
    editor = stage.dial(open_port(stage)).shake_hands()
    editor.play(BALL)
    editor.channel.close()
    stage.set_timeout(0.3)
    with pytest.raises(UserError, match="The Unity Editor did not connect"):
        wait_until(lambda: not stage.pool.wait())
    assert "has gone without notice" in log.text


@pytest.mark.parametrize("settings", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize("is_answered", [False, True])
def test_players_that_die_in_their_handshake_leave_the_port_to_the_next(
    stage, settings, is_answered
):
    port = open_port(stage, **settings)
    for doomed in (stage.dial(port), stage.dial(port)):
        doomed.greet()
        doomed.await_delivery()
        if is_answered:
            wait_until(lambda doomed=doomed: stage.pool.wait() and doomed.is_answered())
        doomed.channel.close()
    heir = stage.dial(port)
    heir.greet()
    wait_until(lambda: stage.pool.wait() and heir.is_answered())
    assert heir.finish_handshake().play(BALL).steps


def test_the_editor_may_follow_a_caller_that_died_on_the_other_port(stage):
    editors, other = ports_of(stage.open(editor=True))
    stage.dial(other).shake_hands().channel.close()
    assert stage.dial(editors).shake_hands().play(BALL).steps


@pytest.mark.reference
def test_unitys_runtime_dies_unanswered_and_the_next_is_frozen_for_a_while(stage, reference_player):
    port = open_port(stage)

    def start():
        command = [reference_player, "--strict", "--scene", "ball", "--mlagents-port", str(port)]
        process = stage.enter_context(psutil.Popen(command, stdout=subprocess.DEVNULL))
        stage.callback(process.kill)
        return process

    def play():
        turn = stage.pool.wait()
        stage.pool.reply(idle_actions(turn))
        return turn

    doomed = start()
    wait_until(lambda: any(each.raddr for each in doomed.net_connections("tcp")))
    time.sleep(0.5)  # for its handshake to arrive
    doomed.kill()
    heir = start()
    ids = wait_until(lambda: play().steps)[0].ids
    heir.suspend()
    stage.set_timeout(0.3)
    turns = [play() for _ in range(8)]
    heir.resume()
    assert sum(turn.is_paused for turn in turns) == 1 and not any(t.abandoned for t in turns)
    assert set(wait_until(lambda: play().steps)[0].ids) <= set(ids)
    stage.pool.close()
