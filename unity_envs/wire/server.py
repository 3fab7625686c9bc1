"""Serves gRPC calls on the thread that answers them.

grpcio's own servers pass each call between threads, which more than doubles the time of an
exchange. This one calls grpcio's private core instead, and no other module may do so.

    with Server() as server:
        port = server.listen(5005)
        while call := server.receive(timeout=1.0):
            call.answer(reply_to(call.request))
"""

import socket
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import psutil
from grpc._cython import cygrpc

from brainforge.config.errors import UserError

MAX_MESSAGE_BYTES = 512 << 20

_OPTIONS = (
    (b"grpc.so_reuseport", 0),  # or two trainers would share a port unnoticed
    (b"grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    (b"grpc.keepalive_time_ms", 2**31 - 1),  # never: a player at a breakpoint answers no ping
)
_NO_FLAGS = 0
_TIMED_OUT = cygrpc.CompletionType.queue_timeout
_DELIVERY_SECONDS, _SHUTDOWN_SECONDS = 0.1, 2.0
_TRIES_FOR_A_FREE_PORT = 5  # one that is free in IPv4 can be taken in IPv6


@dataclass(slots=True)
class Call:
    """A call is one request, whose sender is blocked until it is answered or refused."""

    port: int
    method: bytes
    handle: Any
    request: bytes = b""

    @property
    def peer(self) -> str:
        """Return the sender's address, which is the same for all calls over one connection."""
        return self.handle.peer().decode()

    def answer(self, reply: bytes) -> None:
        self._finish(cygrpc.StatusCode.ok, b"", cygrpc.SendMessageOperation(reply, _NO_FLAGS))

    def refuse(self, reason: str) -> None:
        """Fail the call. A Unity player makes no further calls after that."""
        self._finish(cygrpc.StatusCode.failed_precondition, reason.encode())

    def _finish(self, status: int, details: bytes, *messages: Any) -> None:
        operations = (
            cygrpc.SendInitialMetadataOperation(None, _NO_FLAGS),
            *messages,
            cygrpc.SendStatusFromServerOperation(None, status, details, _NO_FLAGS),
            cygrpc.ReceiveCloseOnServerOperation(_NO_FLAGS),
        )
        self.handle.start_server_batch(operations, None)


class Server(AbstractContextManager["Server"]):
    """Listens on any number of ports, and does its work only inside `receive`."""

    def __init__(self) -> None:
        self.lost_requests: set[int] = set()
        """The ports on which a request broke off or was too large. gRPC does not tell which."""
        self._events = cygrpc.CompletionQueue()
        self._listeners: dict[int, Any] = {}
        self._stopping: list[Any] = []

    def listen(self, port: int, host: str | None = None) -> int:
        """Listen on `host`, or else on loopback, and return the port. Port 0 picks a free one."""
        hosts = [_own_host(host)] if host else _loopback_hosts()
        for _ in range(1 if port else _TRIES_FOR_A_FREE_PORT):
            if bound := self._try_to_listen(port, hosts):
                return bound
        raise UserError(
            f"Port {port} is in use, perhaps by another trainer. Stop that program, or give a "
            "build other ports with --base-port."
        )

    def _try_to_listen(self, port: int, hosts: list[str]) -> int | None:
        listener = cygrpc.Server(_OPTIONS, False)
        listener.register_completion_queue(self._events)
        for host in hosts:
            if not (port := listener.add_http2_port(f"{host}:{port}".encode())):
                break
        listener.start()  # Only a listener that has started gives its sockets back.
        if not port:
            self._stop(listener)
            return None
        listener.request_call(self._events, self._events, port)
        self._listeners[port] = listener
        return port

    def receive(self, timeout: float) -> Call | None:
        """Return the next complete request on any port, or None if none arrives in time."""
        # gRPC rounds a deadline up to its next millisecond, so "now" would be a wait.
        deadline = time.time() + timeout if timeout else 0.0
        while (event := self._events.poll(deadline)).completion_type != _TIMED_OUT:
            tag = event.tag
            if tag is None:  # A reply has left.
                continue
            if isinstance(tag, int):  # the port of a new call
                self._accept(event, tag)
            elif not isinstance(tag, Call):  # a listener that has stopped
                self._stopping.remove(tag)
                tag.destroy()
            elif (request := event.batch_operations[0].message()) is not None:
                tag.request = request
                if tag.port in self._listeners:
                    return tag
            else:
                self.lost_requests.add(tag.port)
        return None

    def _accept(self, event: Any, port: int) -> None:
        if event.success and port in self._listeners:
            call = Call(port, event.call_details.method, event.call)
            event.call.start_server_batch((cygrpc.ReceiveMessageOperation(_NO_FLAGS),), call)
            self._listeners[port].request_call(self._events, self._events, port)

    def release(self, port: int) -> None:
        self._stop(self._listeners.pop(port))

    def _stop(self, listener: Any) -> None:
        listener.shutdown(self._events, listener)
        self._stopping.append(listener)

    def close(self) -> None:
        """Deliver the replies that are under way, fail all other calls, and free the ports."""
        for port in list(self._listeners):
            self.release(port)
        self._await_stopping(_DELIVERY_SECONDS)
        for listener in self._stopping:
            listener.cancel_all_calls()
        self._await_stopping(_SHUTDOWN_SECONDS)

    def _await_stopping(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._stopping and time.monotonic() < deadline:
            self.receive(0.002)

    def __exit__(self, *exception: object) -> None:
        self.close()


def has_hung_up(port: int, peer: str) -> bool:
    """Return whether `peer` has closed its connection, as a crash does and a pause does not."""
    try:
        sockets = [s for s in psutil.Process().net_connections("tcp") if s.laddr[1:] == (port,)]
    except (psutil.Error, OSError):
        return False
    callers = {str(s.raddr[1]) for s in sockets if s.status == psutil.CONN_ESTABLISHED}
    # A system that does not even list our listening socket cannot tell.
    return bool(sockets) and peer.rpartition(":")[2] not in callers


def _own_host(address: str) -> str:
    """Check and format a local address. gRPC's error would look like that of a busy port."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        with socket.socket(family) as probe:
            probe.bind((address, 0))
    except OSError as error:
        raise UserError(
            f"Cannot listen on {address}: {error.strerror}. Give --listen an address of this "
            "machine, not the player's."
        ) from error
    return f"[{address}]" if ":" in address else address


def _loopback_hosts() -> list[str]:
    """Return the loopback address of each family, since Unity dials `localhost`."""
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return ["127.0.0.1"]
    return ["127.0.0.1", "[::1]"]
