"""Gives a scene its seed and environment parameters, and sends its statistics."""

import struct
from collections.abc import Callable
from functools import partial
from uuid import UUID

import numpy as np

from brainforge.unity_envs.wire.protocol import sample_intervals, split_frames

PARAMETERS_CHANNEL = UUID("534c891e-810f-11ea-a9d0-822485860400")
STATS_CHANNEL = UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520")

AVERAGE, MOST_RECENT, SUM, HISTOGRAM = range(4)  # how the trainer combines a statistic's values

Draw = Callable[[int], np.ndarray]


class Academy:
    def __init__(self, seed: int = 0, areas: int = 1) -> None:
        self.random = _generator(seed)
        self.areas = areas
        self._samplers: dict[str, Draw] = {}
        self._outbox = b""

    def parameter(self, name: str, default: float, count: int) -> np.ndarray:
        """Read an environment parameter `count` times. A sampled one differs at every read."""
        if name in self._samplers:
            return self._samplers[name](count)
        return np.full(count, default)

    def report(self, name: str, value: float, how: int = AVERAGE) -> None:
        """Send a statistic with the next request."""
        payload = _with_length(name.encode("ascii")) + struct.pack("<fi", value, how)
        self._outbox += STATS_CHANNEL.bytes_le + _with_length(payload)

    def receive(self, frames: bytes) -> None:
        for channel, payload in split_frames(frames):
            if channel == PARAMETERS_CHANNEL:
                end = 4 + struct.unpack_from("<i", payload)[0]  # of the name, after its length
                self._samplers[payload[4:end].decode("ascii")] = _read_sampler(payload[end:])

    def take_outgoing(self) -> bytes:
        frames, self._outbox = self._outbox, b""
        return frames


def _generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(seed % 2**32)  # Seeds on the wire are signed.


def _with_length(data: bytes) -> bytes:
    return struct.pack("<i", len(data)) + data


def _read_sampler(data: bytes) -> Draw:
    is_sampled = struct.unpack_from("<i", data)[0]
    if not is_sampled:
        value = struct.unpack_from("<f", data, 4)[0]
        return lambda count: np.full(count, value)

    seed, kind = struct.unpack_from("<ii", data, 4)
    random = _generator(seed)
    match kind:
        case 0:
            low, high = struct.unpack_from("<ff", data, 12)
            return lambda count: random.uniform(low, high, count)
        case 1:
            mean, deviation = struct.unpack_from("<ff", data, 12)
            return lambda count: random.normal(mean, deviation, count)
        case 2:
            intervals = np.frombuffer(data, "<f4", offset=16).reshape(-1, 2)
            return partial(sample_intervals, random, intervals.astype(float))
    raise ValueError(f"The trainer sent sampler type {kind}; only 0, 1 and 2 exist.")
