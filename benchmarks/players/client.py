"""Speaks just enough gRPC for the synthetic players: HTTP/2 (RFC 9113) on a loopback socket.

grpcio's client would be the larger part of the benchmark's player. This one never decodes the
server's headers, so a call has failed if it ends without a message, and the reason is not known.
"""

import socket
import struct

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, RST_STREAM, SETTINGS, PING, WINDOW_UPDATE = 0, 1, 3, 4, 6, 8  # Kinds of frame.
END_STREAM, ACK, END_HEADERS, PADDED = 1, 1, 4, 8  # Flags.
ENABLE_PUSH, INITIAL_WINDOW_SIZE, MAX_FRAME_SIZE = 2, 4, 5  # Settings.
DEFAULT_WINDOW, LARGEST_WINDOW = 2**16 - 1, 2**31 - 1
DEFAULT_FRAME, LARGEST_FRAME = 2**14, 2**24 - 1
CREDIT_EVERY = 2**20  # Bytes received between two top-ups of the server's window.

FRAME_HEADER = struct.Struct(">IBI")  # Length and kind in one word; flags; stream.
SETTING = struct.Struct(">HI")
MESSAGE_HEADER = struct.Struct(">?I")  # Whether compressed; length.


class GrpcClient:
    """Makes one blocking call of `method` at a time."""

    def __init__(self, port: int, method: str) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._incoming = self._socket.makefile("rb", buffering=2**16)
        self._headers = _literal_headers(port, method)
        self._stream = -1  # A client's streams have odd numbers.
        self._reply: list[bytes] = []
        self._is_answered = False
        self._uncredited = 0

        # How much the server lets us send.
        self._connection_window = self._stream_window = self._initial_window = DEFAULT_WINDOW
        self._frame_size = DEFAULT_FRAME

        preferences = {
            ENABLE_PUSH: 0,
            INITIAL_WINDOW_SIZE: LARGEST_WINDOW,
            MAX_FRAME_SIZE: LARGEST_FRAME,
        }
        settings = b"".join(SETTING.pack(*setting) for setting in preferences.items())
        self._socket.sendall(
            PREFACE + _frame(SETTINGS, 0, 0, settings) + _credit(LARGEST_WINDOW - DEFAULT_WINDOW)
        )

    def call(self, request: bytes) -> bytes:
        """Return the reply, or raise ConnectionError if the server refuses or hangs up."""
        self._stream += 2
        self._stream_window, self._reply, self._is_answered = self._initial_window, [], False
        self._send(MESSAGE_HEADER.pack(False, len(request)) + request)
        while not self._is_answered:
            self._receive_frame()
        if not (reply := b"".join(self._reply)):
            raise ConnectionError("The server ended the call without a reply.")
        return reply[MESSAGE_HEADER.size :]

    def close(self) -> None:
        self._incoming.close()
        self._socket.close()

    def _send(self, data: bytes) -> None:
        opening = _frame(HEADERS, END_HEADERS, self._stream, self._headers)
        while data and not self._is_answered:
            room = max(0, min(self._connection_window, self._stream_window, self._frame_size))
            part, data = data[:room], data[room:]
            self._connection_window -= len(part)
            self._stream_window -= len(part)
            frame = _frame(DATA, 0 if data else END_STREAM, self._stream, part) if part else b""
            self._socket.sendall(opening + frame)
            opening = b""
            if not part:
                self._receive_frame()

    def _receive_frame(self) -> None:
        length_and_kind, flags, stream = FRAME_HEADER.unpack(self._read(FRAME_HEADER.size))
        kind, payload = length_and_kind & 0xFF, self._read(length_and_kind >> 8)
        if kind == DATA:
            self._give_credit(len(payload))
        if stream == self._stream:
            self._on_call_frame(kind, flags, payload)
        elif stream == 0:
            self._on_connection_frame(kind, flags, payload)

    def _on_call_frame(self, kind: int, flags: int, payload: bytes) -> None:
        if kind == DATA:
            self._reply.append(
                payload[1 : len(payload) - payload[0]] if flags & PADDED else payload
            )
        elif kind == HEADERS:
            self._is_answered = bool(flags & END_STREAM)  # The trailers.
        elif kind == WINDOW_UPDATE:
            self._stream_window += int.from_bytes(payload)
        elif kind == RST_STREAM:
            raise ConnectionError("The server cancelled the call.")

    def _on_connection_frame(self, kind: int, flags: int, payload: bytes) -> None:
        # GOAWAY needs no handling: the server finishes what it has begun, and hangs up.
        if kind == WINDOW_UPDATE:
            self._connection_window += int.from_bytes(payload)
        elif kind == PING and not flags & ACK:
            self._socket.sendall(_frame(PING, ACK, 0, payload))
        elif kind == SETTINGS and not flags & ACK:
            settings = dict(SETTING.iter_unpack(payload))
            self._frame_size = settings.get(MAX_FRAME_SIZE, self._frame_size)
            window = settings.get(INITIAL_WINDOW_SIZE, self._initial_window)
            self._stream_window += window - self._initial_window
            self._initial_window = window
            self._socket.sendall(_frame(SETTINGS, ACK, 0, b""))

    def _give_credit(self, received: int) -> None:
        self._uncredited += received
        if self._uncredited >= CREDIT_EVERY:
            self._socket.sendall(_credit(self._uncredited))
            self._uncredited = 0

    def _read(self, size: int) -> bytes:
        if len(data := self._incoming.read(size)) < size:
            raise ConnectionError("The server hung up.")
        return data


def _frame(kind: int, flags: int, stream: int, payload: bytes) -> bytes:
    return FRAME_HEADER.pack(len(payload) << 8 | kind, flags, stream) + payload


def _credit(size: int) -> bytes:
    return _frame(WINDOW_UPDATE, 0, 0, size.to_bytes(4))


def _literal_headers(port: int, method: str) -> bytes:
    """Encode the headers in HPACK's stateless form (RFC 7541, 6.2.2). Each is under 127 bytes."""
    headers = {
        ":method": "POST",
        ":scheme": "http",
        ":path": method,
        ":authority": f"127.0.0.1:{port}",
        "content-type": "application/grpc",
        "te": "trailers",
    }
    return b"".join(
        b"\0%c%s%c%s" % (len(name), name.encode(), len(value), value.encode())
        for name, value in headers.items()
    )
