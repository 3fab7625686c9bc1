"""Holds what the trainer and the built-in scenes' player must agree on."""

import struct
from collections.abc import Iterator
from uuid import UUID

import numpy as np

from brainforge.unity_envs.wire.proto import exchange_pb2 as wire

METHOD = "/communicator_objects.UnityToExternalProto/Exchange"
API_VERSION = "1.5.0"
STATUS_OK = 200
CLOSE_REPLY = wire.Message(header=wire.Header(status=400)).SerializeToString()
CAPABILITIES = wire.Capabilities(
    base=True,
    concatenated_pngs=True,
    channel_mapping=True,
    hybrid_actions=True,
    variable_length_observations=True,
    groups=True,
)

_FRAME_HEADER = struct.Struct("<16sI")


def split_frames(data: bytes) -> Iterator[tuple[UUID, bytes]]:
    """Yield each side-channel message with the id of its channel.

    Unity's own reader would warn of an unknown channel at every step, and does not check lengths.
    """
    offset = 0
    while offset < len(data):
        channel_id, length = _FRAME_HEADER.unpack_from(data, offset)
        start = offset + _FRAME_HEADER.size
        offset = start + length
        if offset > len(data):
            raise ValueError(f"a frame claims {length} bytes, and has {len(data) - start}")
        yield UUID(bytes_le=channel_id), data[start:offset]


def sample_intervals(random: np.random.Generator, intervals: np.ndarray, count: int) -> np.ndarray:
    """Draw uniformly from the union of `intervals` [n, 2], as Unity's multi-range sampler does."""
    lengths = intervals[:, 1] - intervals[:, 0]
    chances = lengths / lengths.sum() if lengths.any() else None
    low, high = random.choice(intervals, count, p=chances).T
    return random.uniform(low, high, count)
