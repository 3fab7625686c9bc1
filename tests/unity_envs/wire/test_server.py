"""Ports, addresses and sizes."""

import importlib
import socket

import grpc
import numpy as np
import psutil
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from grpc_tools import protoc

from brainforge.config.errors import UserError
from brainforge.unity_envs.wire.server import Server
from support.paths import ROOT
from support.puppet import action_spec, agent, idle_actions, listening, raw
from support.waiting import wait_until
from support.wine import lists_sockets


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


needs_ipv6 = pytest.mark.skipif(not has_ipv6(), reason="this machine has no IPv6 loopback")
HOSTS = ["127.0.0.1", pytest.param("::1", marks=needs_ipv6)]


def occupy(host):
    return socket.create_server(
        (host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET
    )


@pytest.mark.parametrize("host", ["127.0.0.1", pytest.param("[::1]", marks=needs_ipv6)])
def test_a_player_can_dial_either_family(stage, host):
    stage.open()
    puppet = stage.next_puppet(host=host).shake_hands()
    assert puppet.play({"Ball": [agent(3)]}).steps[0].ids.tolist() == [3]


@lists_sockets
def test_the_server_listens_on_loopback_only_and_frees_its_port():
    before = listening()
    with Server() as server:
        port = server.listen(0)
        hosts = ["127.0.0.1", "::1"] if has_ipv6() else ["127.0.0.1"]
        assert listening() - before == {(host, port) for host in hosts}
    wait_until(lambda: listening() <= before)


@pytest.mark.parametrize("host", HOSTS)
def test_a_port_that_is_busy_in_one_family_is_refused_and_the_other_is_given_back(host):
    with occupy(host) as rival, Server() as server:
        before, port = listening(), rival.getsockname()[1]
        with pytest.raises(UserError, match=rf"Port {port} is in use.*--base-port"):
            server.listen(port)
        wait_until(lambda: listening() <= before)


def test_two_trainers_cannot_share_a_port():
    with Server() as first, Server() as second, pytest.raises(UserError, match="in use"):
        second.listen(first.listen(0))


def test_a_pool_that_lacks_one_port_keeps_none_and_starts_no_player(stage):
    with occupy("127.0.0.1") as rival:
        before, children = listening(), psutil.Process().children()
        with pytest.raises(UserError, match="in use"):
            stage.open(base_port=rival.getsockname()[1] - 1, num_envs=2)
        wait_until(lambda: listening() <= before)
        assert set(psutil.Process().children()) <= set(children)


def test_closing_fails_the_calls_that_were_never_answered():
    with Server() as server:
        address = f"127.0.0.1:{server.listen(0)}"
        channel = grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
        future = channel.unary_unary("/any/Method").future(b"hello", timeout=30)
        call = server.receive(30)
        assert (call.method, call.request) == (b"/any/Method", b"hello")
        del call
    with channel:
        assert future.code() in (grpc.StatusCode.CANCELLED, grpc.StatusCode.UNAVAILABLE)


def test_a_request_may_exceed_four_mebibytes(stage):
    numbers = np.arange(1_200_000, dtype=np.float32)  # 4.6 MiB
    turn = stage.start().play({"Big": [agent(0, raw(numbers, [len(numbers)]))]})
    np.testing.assert_array_equal(turn.steps[0].observations[0], [numbers])


def test_a_reply_that_unity_would_drop_is_explained(stage):
    puppet = stage.start()
    puppet.specs["Many"] = action_spec(60_000)  # Sent twice as float32: 480,000 bytes an agent.
    turn = puppet.step({"Many": [agent(id_) for id_ in range(9)]})
    with pytest.raises(UserError, match=r"Unity accepts 4,194,304.*fewer agents"):
        stage.pool.reply(idle_actions(turn))


@pytest.mark.parametrize(
    "source", sorted(ROOT.glob("unity_envs/**/*.proto")), ids=lambda path: path.name
)
def test_each_generated_module_matches_its_proto_file(source, tmp_path):
    name, fresh = source.relative_to(ROOT), tmp_path / "descriptors"
    assert protoc.main(["protoc", f"-I{ROOT}", f"-o{fresh}", name.as_posix()]) == 0
    (expected,) = FileDescriptorSet.FromString(fresh.read_bytes()).file
    messages = list(expected.message_type)
    for message in messages:
        messages += message.nested_type
        for field in message.field:
            field.ClearField("json_name")  # which generated modules leave out

    module = importlib.import_module(".".join(["brainforge", *name.parts[:-1], f"{name.stem}_pb2"]))
    assert FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb) == expected
