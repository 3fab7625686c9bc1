"""The player's side of a conversation, against a trainer that reads from a script."""

import socket
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import grpc
import numpy as np
import pytest

from brainforge.unity_envs.scenes.academy import PARAMETERS_CHANNEL, Academy
from brainforge.unity_envs.scenes.player import ScenePlayer
from brainforge.unity_envs.scenes.scene import Behavior, GroupScene, Scene, Sensor
from brainforge.unity_envs.scenes.tasks.ball import Ball
from brainforge.unity_envs.wire.proto import exchange_pb2 as wire

CLOSE = wire.Message(header=wire.Header(status=400))


class Counter(Scene):
    """Shows an episode's age, pays the action, and ends when that is negative."""

    behavior = Behavior("Counter", (Sensor("Age", (1,)),), continuous_size=1)
    step_limit = 2
    agents_per_area = 2

    def restart(self, ids):
        pass

    def observe(self):
        return [self.ages[:, None]]

    def act(self, actions):
        return actions.continuous[:, 0], actions.continuous[:, 0] < 0


class Pairs(Counter, GroupScene):
    """Two groups of two. A group earns the sum of its actions."""

    behavior = replace(Counter.behavior, group_size=2)
    step_limit = 3
    agents_per_area = 4

    def act(self, actions):
        self.sums = self.by_group(actions.continuous[:, 0]).sum(axis=1)
        return super().act(actions)

    def group_rewards(self):
        return self.sums


def reply(**fields):
    return wire.Message(header=wire.Header(status=200), reply=wire.Reply(**fields))


def order(command, side_channel=b""):
    return reply(rl_input=wire.RLInput(command=command, side_channel=side_channel))


def handshake(seed=0, areas=1, side_channel=b""):
    hello = wire.TrainerHello(seed=seed, num_areas=areas)
    return [reply(hello=hello), order(wire.RLInput.RESET, side_channel)]


def act(*values):
    actions = wire.Actions(entries=[wire.Action(continuous=[value]) for value in values])
    return reply(rl_input=wire.RLInput(actions={"Counter?team=0": actions.SerializeToString()}))


@contextmanager
def trainer(replies):
    """Yields its port, and the list of requests that it has answered."""
    requests = []

    def exchange(message, _):
        requests.append(message.request)
        return replies[len(requests) - 1]

    method = grpc.unary_unary_rpc_method_handler(
        exchange, wire.Message.FromString, wire.Message.SerializeToString
    )
    service = "communicator_objects.UnityToExternalProto"
    handler = grpc.method_handlers_generic_handler(service, {"Exchange": method})
    server = grpc.server(ThreadPoolExecutor(1), [handler])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield port, requests
    finally:
        server.stop(None).wait()


def converse(scene, replies):
    with trainer(replies) as (port, requests):
        ScenePlayer(scene).play(port)
    return requests


def rows(request):
    """(id, age, reward, done, interrupted) for each entry."""
    return [
        (
            entry.id,
            np.frombuffer(entry.observations[0].floats.data, "<f4").item(),
            entry.reward,
            entry.done,
            entry.interrupted,
        )
        for entry in request.step.agents["Counter?team=0"].entries
    ]


def test_the_behavior_is_announced_once_after_the_handshake():
    requests = converse(Counter, [*handshake(), order(wire.RLInput.RESET), CLOSE])
    assert (requests[0].hello.api_version, requests[0].hello.package_version) == ("1.5.0", "4.0.0")
    assert requests[1] == wire.Request()
    assert [len(request.hello.behaviors) for request in requests] == [0, 0, 1, 0]
    (behavior,) = requests[2].hello.behaviors
    assert (behavior.name, behavior.action_spec.continuous_size) == ("Counter?team=0", 1)


def test_an_episode_ends_with_its_last_observation_and_then_starts_anew():
    *_, ended, interrupted = converse(Counter, [*handshake(), act(-1, 2), act(3, 4), CLOSE])
    assert rows(ended) == [
        (0, 1, -1, True, False),
        (0, 0, 0, False, False),
        (1, 1, 2, False, False),
    ]
    assert rows(interrupted) == [
        (1, 2, 4, True, True),
        (0, 1, 3, False, False),
        (1, 0, 0, False, False),
    ]


def test_a_member_that_leaves_comes_back_when_its_group_is_done():
    script = [*handshake(), act(-1, 2, 3, 4), act(-5, 6, -7), act(1, 2, 3), CLOSE]
    *_, one_left, both_left, timed_out = converse(Pairs, script)

    def shares(request):
        entries = request.step.agents["Counter?team=0"].entries
        return [(entry.group_id, entry.group_reward) for entry in entries]

    assert rows(one_left) == [
        (0, 1, -1, True, False),
        (1, 1, 2, False, False),
        (2, 1, 3, False, False),
        (3, 1, 4, False, False),
    ]
    assert shares(one_left) == [(1, 1), (1, 1), (2, 7), (2, 7)]
    assert rows(both_left) == [
        (1, 2, -5, True, False),
        (3, 2, -7, True, False),
        (0, 0, 0, False, False),
        (1, 0, 0, False, False),
        (2, 2, 6, False, False),
    ]
    assert shares(both_left) == [(1, -5), (2, -1), (1, 0), (1, 0), (2, -1)]
    terminal, *decisions = rows(timed_out)
    assert terminal == (2, 3, 3, True, True)
    assert [(id, age) for id, age, *_ in decisions] == [(0, 1), (1, 1), (2, 0), (3, 0)]


def test_a_reset_brings_back_the_members_that_left():
    requests = converse(Pairs, [*handshake(), act(-1, 1, 1, 1), order(wire.RLInput.RESET), CLOSE])
    assert rows(requests[-1]) == [(id, 0, 0, False, False) for id in range(4)]


def test_agents_must_fill_whole_matches():
    with pytest.raises(ValueError, match="multiple of 2"):
        Pairs(Academy(), agents=5)


def test_a_reset_restarts_everyone_without_terminal_entries():
    requests = converse(Counter, [*handshake(), act(1, 1), order(wire.RLInput.RESET), CLOSE])
    assert rows(requests[-1]) == [(0, 0, 0, False, False), (1, 0, 0, False, False)]


def test_areas_multiply_the_agents():
    assert len(rows(converse(Counter, [*handshake(areas=3), CLOSE])[-1])) == 6


def test_the_trainers_seed_decides_the_scene():
    first, again, other = (converse(Ball, [*handshake(seed), CLOSE])[-1] for seed in (1, 1, 2))
    assert first == again != other


def test_parameters_arrive_before_the_reset_that_they_come_with():
    def gravity(value):
        return PARAMETERS_CHANNEL.bytes_le + struct.pack("<ii7sif", 19, 7, b"gravity", 0, value)

    replies = [*handshake(side_channel=gravity(3)), order(wire.RLInput.RESET, gravity(5)), CLOSE]
    for request, value in zip(converse(Ball, replies)[2:], (3, 5), strict=True):
        assert b"Ball/Gravity" + struct.pack("<f", value) in request.step.side_channel


@pytest.mark.parametrize("last_reply", [CLOSE, wire.Message(), order(wire.RLInput.QUIT)])
def test_the_player_quits_when_told(last_reply):
    assert len(converse(Counter, [*handshake(), last_reply, CLOSE])) == 3


def test_the_player_quits_when_nobody_answers(caplog):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        ScenePlayer(Counter).play(unanswered.getsockname()[1])
    assert "No trainer answers" in caplog.text


def test_the_process_takes_a_builds_arguments_and_ignores_proxies(tmp_path, monkeypatch):
    log = tmp_path / "ScenePlayer-0.log"
    with trainer([*handshake(), CLOSE]) as (port, requests):
        monkeypatch.setenv("grpc_proxy", f"http://127.0.0.1:{port}")  # It speaks no HTTP/1.
        monkeypatch.setenv("no_grpc_proxy", "")
        monkeypatch.delenv("no_proxy", raising=False)
        command = [sys.executable, "-m", "brainforge.unity_envs.scenes", "-nographics"]
        command += ["-batchmode", "--mlagents-port", str(port), "-logFile", str(log)]
        subprocess.run([*command, "--scene", "maze", "--agents", "5"], check=True, timeout=60)
    assert len(requests[-1].step.agents["Maze?team=0"].entries) == 5
    assert "Playing Maze with 5 agents." in log.read_text()
