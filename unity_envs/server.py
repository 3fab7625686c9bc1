"""A gRPC server that is polled by the thread that answers.

grpcio's own servers pass each call between threads, which more than doubles the time of an
exchange. This one drives the same library's core directly, and is the only module that does.

    with Server() as server:
        port = server.listen(5005)
        while call := server.receive(timeout=1.0):
            call.answer(reply_to(call.request))
"""

import socket
import time
from dataclasses import dataclass
from typing import Any, Self

from grpc._cython import cygrpc

from brainforge.config.errors import UserError

MAX_MESSAGE_BYTES = 512 << 20

_OPTIONS = (
    (b"grpc.so_reuseport", 0),  # or two trainers would share a port unnoticed
    (b"grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
)
_NO_FLAGS = 0
_SHUTDOWN_SECONDS = 2.0


@dataclass
class Call:
    """A request whose sender is frozen until it is answered."""

    port: int
    method: bytes
    handle: Any
    request: bytes = b""

    def answer(self, reply: bytes) -> None:
        operations = (
            cygrpc.SendInitialMetadataOperation(None, _NO_FLAGS),
            cygrpc.SendMessageOperation(reply, _NO_FLAGS),
            cygrpc.SendStatusFromServerOperation(None, cygrpc.StatusCode.ok, b"", _NO_FLAGS),
            cygrpc.ReceiveCloseOnServerOperation(_NO_FLAGS),
        )
        self.handle.start_server_batch(operations, None)


class Server:
    def __init__(self) -> None:
        self._events = cygrpc.CompletionQueue()
        self._listeners: dict[int, Any] = {}

    def listen(self, port: int) -> int:
        """Listens on loopback, IPv4 and IPv6, and returns the port. 0 picks a free one."""
        listener = cygrpc.Server(_OPTIONS, False)
        listener.register_completion_queue(self._events)
        for host in _loopback_hosts():
            if not (bound := listener.add_http2_port(f"{host}:{port}".encode())):
                raise UserError(
                    f"Port {port} is in use, perhaps by another trainer. Stop that program, or "
                    "give a build other ports with --base-port."
                )
            port = bound
        listener.start()
        listener.request_call(self._events, self._events, port)
        self._listeners[port] = listener
        return port

    def receive(self, timeout: float) -> Call | None:
        """The next whole request on any port, or None if there is none in time."""
        deadline = time.time() + timeout
        while True:
            event = self._events.poll(deadline)
            if event.completion_type == cygrpc.CompletionType.queue_timeout:
                return None
            # The tag is a port for a new call, the call for its request, and None for a reply.
            if isinstance(event.tag, int):
                self._accept(event)
            elif event.tag and (request := event.batch_operations[0].message()) is not None:
                event.tag.request = request
                return event.tag

    def _accept(self, event: Any) -> None:
        port = event.tag
        call = Call(port, event.call_details.method, event.call)
        event.call.start_server_batch((cygrpc.ReceiveMessageOperation(_NO_FLAGS),), call)
        self._listeners[port].request_call(self._events, self._events, port)

    def close(self) -> None:
        """Delivers the replies that are under way, and frees the ports."""
        for listener in self._listeners.values():
            listener.shutdown(self._events, listener)
        for patience in (0.1, _SHUTDOWN_SECONDS):
            self._await_shutdown(time.time() + patience)
            for listener in self._listeners.values():
                listener.cancel_all_calls()

    def _await_shutdown(self, deadline: float) -> None:
        while self._listeners and time.time() < deadline:
            tag = self._events.poll(deadline).tag
            for port in [port for port, listener in self._listeners.items() if listener is tag]:
                self._listeners.pop(port).destroy()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _loopback_hosts() -> list[str]:
    """Unity dials `localhost`, which may be either family."""
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return ["127.0.0.1"]
    return ["127.0.0.1", "[::1]"]
