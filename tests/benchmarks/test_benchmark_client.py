"""The benchmark's own gRPC client, against grpcio's server and against hand-made frames."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import grpc
import numpy as np
import pytest

from benchmarks.players.client import GrpcClient


@contextmanager
def mirror(method="/test/Reverse", **options):
    """A client of a server that answers with the request reversed."""
    reverse = grpc.unary_unary_rpc_method_handler(lambda request, _: request[::-1])
    server = grpc.server(
        ThreadPoolExecutor(1),
        [grpc.method_handlers_generic_handler("test", {"Reverse": reverse})],
        options=[("grpc.max_receive_message_length", 8 << 20), *options.items()],
    )
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        with closing(GrpcClient(port, method)) as client:
            yield client, server
    finally:
        server.stop(None).wait()


@pytest.mark.parametrize(
    "options", [{}, {"grpc.http2.bdp_probe": 0, "grpc.http2.lookahead_bytes": 1024}]
)
def test_messages_far_larger_than_frames_and_windows_arrive_whole(options):
    random = np.random.default_rng(0)
    with mirror(**options) as (client, _):
        for size in (0, 1, 16_379, 16_380, 65_535, 6 << 20, *[900] * 300, 6 << 20):
            request = random.bytes(size)
            assert client.call(request) == request[::-1]


def test_a_refused_call_is_an_error():
    with mirror("/test/Unknown") as (client, _), pytest.raises(ConnectionError):
        client.call(b"hello")


def test_a_server_that_has_gone_is_an_error():
    with mirror() as (client, server):
        assert client.call(b"ab") == b"ba"
        server.stop(None).wait()
        with pytest.raises(ConnectionError):
            client.call(b"ab")


def frame(kind, flags, stream, payload=b""):
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


def test_pings_and_settings_are_acknowledged_and_received_data_is_credited():
    reply = bytes(1 << 20)
    message = b"\0" + len(reply).to_bytes(4) + reply
    padded = b"\3" + message + b"pad"
    script = frame(4, 0, 0) + frame(6, 0, 0, b"12345678") + frame(0, 8, 1, padded) + frame(1, 5, 1)

    def serve(listener):
        with listener.accept()[0] as connection, connection.makefile("rb") as incoming:
            connection.sendall(script)
            return incoming.read()

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as thread:
        sent = thread.submit(serve, listener)
        with closing(GrpcClient(listener.getsockname()[1], "/test/Any")) as client:
            assert client.call(b"hello") == reply
    credit = frame(8, 0, 0, len(padded).to_bytes(4))
    assert sent.result().endswith(frame(4, 1, 0) + frame(6, 1, 0, b"12345678") + credit)
