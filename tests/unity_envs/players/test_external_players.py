"""Players that someone else starts, and the addresses on which they are awaited."""

import shutil
import socket
import subprocess
import sys
from contextlib import closing

import grpc
import pytest

from brainforge.config.errors import UserError
from brainforge.unity_envs.players import external, manager
from brainforge.unity_envs.steps import PLAYER_SHIFT
from support.puppet import agent, idle_actions, listening, ports_of
from support.waiting import wait_until
from support.wine import lists_sockets

BALL = {"Ball": [agent(0)]}


@pytest.fixture
def stage(stage, monkeypatch):
    yield stage
    monkeypatch.setattr(manager, "_EXTERNAL_QUIT_SECONDS", 0)  # Puppets make no last call.


def await_external(stage, count=2, **settings):
    return ports_of(stage.open(editor=True, num_envs=count, **settings))


def round_of(turn):
    return turn.steps[0].ids[0] >> PLAYER_SHIFT


def free_ports(count):
    """The first of some in a row."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as first:
            base = first.getsockname()[1]
        try:
            for port in range(base, base + count):
                socket.create_server(("127.0.0.1", port)).close()
        except (OSError, OverflowError):
            continue
        return base


def test_they_come_in_any_order_on_loopback_and_are_told_of_the_end(stage, log):
    before, base = listening(), free_ports(2)
    assert await_external(stage, base_port=base) == [base, base + 1]
    assert {host for host, _ in listening() - before} <= {"127.0.0.1", "::1"}
    second = stage.dial(base + 1).shake_hands()
    assert (second.trainer_hello[1], round_of(second.play(BALL))) == ([11], 1)
    first = stage.dial(base).shake_hands()
    assert (first.trainer_hello[1], round_of(first.play(BALL))) == ([10], 0)
    first.send_step(BALL)
    second.send_step(BALL)
    stage.pool.close()
    assert first.answer() == second.answer() == (400, None)
    assert f"--mlagents-port: {base}, {base + 1}" in log.text and "Editor" not in log.text


def test_one_that_leaves_is_followed_by_another_however_often(stage):
    port = await_external(stage)[0]
    for round_ in (0, 2, 3):
        player = stage.dial(port).shake_hands()
        assert (player.trainer_hello[1], round_of(player.play(BALL))) == (
            [10 + round_],
            round_,
        )
        player.send(status=400)
        assert player.await_turn().abandoned == [round_]
    assert not stage.pool.closed


def test_one_that_falls_silent_yields_its_port_and_its_late_calls_are_refused(stage, monkeypatch):
    monkeypatch.setattr(external, "TAKEOVER_SECONDS", 0.1)
    port = await_external(stage)[0]
    old, replacement = stage.dial(port).shake_hands(), stage.dial(port)
    old.play(BALL)
    replacement.greet()
    assert stage.next_event().abandoned == [0]
    replacement.finish_handshake()
    with pytest.raises(grpc.RpcError, match="given up"):
        old.play(BALL)
    assert (replacement.trainer_hello[1], round_of(replacement.play(BALL))) == ([12], 2)


def test_one_that_plays_keeps_its_port(stage, monkeypatch):
    monkeypatch.setattr(external, "TAKEOVER_SECONDS", 60)
    port = await_external(stage)[0]
    owner, rival = stage.dial(port).shake_hands(), stage.dial(port)
    rival.greet()
    wait_until(lambda: owner.play(BALL) and rival.is_answered())
    with pytest.raises(grpc.RpcError, match="serves another player"):
        rival.answer()
    assert round_of(owner.play(BALL)) == 0


@lists_sockets
def test_the_run_goes_on_until_nobody_is_left(stage, log):
    early_port, late_port = await_external(stage)
    early, late = stage.dial(early_port).shake_hands(), stage.dial(late_port)
    stage.set_timeout(1)
    wait_until(lambda: early.play(BALL) and "Player 1 did not connect" in log.text)
    assert round_of(late.shake_hands().play(BALL)) == 1
    assert log.text.count("did not connect") == 1
    early.channel.close()
    late.channel.close()
    with pytest.raises(UserError, match=f"No player has been heard for 1 s.*{late_port}"):
        wait_until(lambda: not stage.pool.wait())
    assert log.text.count("has gone without notice") == 2 and "Editor" not in log.text


def test_without_restarts_each_one_is_needed(stage):
    player = stage.dial(await_external(stage, max_lifetime_restarts=0)[0]).shake_hands()
    player.play(BALL)
    player.exchange(status=400)
    assert stage.pool.closed


def test_a_sole_build_on_the_base_port_is_not_called_the_editor(stage, log):
    base = free_ports(1)
    await_external(stage, 1, base_port=base)
    player = stage.dial(base).shake_hands()
    player.play(BALL)
    player.exchange(status=400)
    assert ports_of(stage.pool) == [base] and "The player was closed" in log.text


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS has one loopback address")
@lists_sockets
@pytest.mark.parametrize("dialled", [0, 1], ids=["a build", "the Editor"])
def test_listen_names_the_only_address(stage, dialled):
    before = listening()
    ports = await_external(stage, 1, listen="127.0.0.2")
    assert listening() - before == {("127.0.0.2", port) for port in ports}
    assert stage.dial(ports[dialled], host="127.0.0.2").shake_hands().play(BALL).steps


LISTENER = """
import sys
from brainforge.envs import UnityEnv
UnityEnv(listen=sys.argv[1], timeout_wait=1)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("address", "words"),
    [("0.0.0.0", "has no authentication"), ("192.0.2.1", "Give --listen an address of this")],
)
def test_an_open_address_gets_a_warning_and_a_foreign_one_an_error(address, words):
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && "$@"', ""]
    if not shutil.which("unshare") or subprocess.call([*isolated, "true"]):
        pytest.skip("this machine allows no network namespace")
    command = [*isolated, sys.executable, "-c", LISTENER, address]
    assert words in subprocess.run(command, capture_output=True, text=True, timeout=60).stderr


@pytest.mark.reference
def test_unitys_runtime_is_killed_and_started_again_by_its_owner(stage, reference_player):
    ports = await_external(stage)
    rounds, abandoned = set(), []

    def start(port):
        command = [reference_player, "--strict", "--scene", "ball", "--mlagents-port", str(port)]
        process = stage.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
        stage.callback(process.kill)
        return process

    def has_played(*wanted):
        turn = stage.pool.wait()
        stage.pool.reply(idle_actions(turn))
        rounds.update(*((steps.ids >> PLAYER_SHIFT).tolist() for steps in turn.steps))
        abandoned.extend(turn.abandoned)
        return rounds >= set(wanted)

    with closing(stage.pool):
        doomed, lasting = start(ports[1]), start(ports[0])
        wait_until(lambda: has_played(0, 1))
        doomed.kill()
        replacement = start(ports[1])
        wait_until(lambda: has_played(2))
    assert (abandoned, lasting.wait(30), replacement.wait(30)) == ([1], 0, 0)
