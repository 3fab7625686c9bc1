"""What both ends of a conversation agree on: the trainer, and the built-in scenes' player."""

import struct
from collections.abc import Iterator
from uuid import UUID

from brainforge.unity_envs.wire.proto import exchange_pb2 as wire

METHOD = "/communicator_objects.UnityToExternalProto/Exchange"
API_VERSION = "1.5.0"
STATUS_OK, STATUS_CLOSE = 200, 400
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
    """Each side-channel message, with the id of its channel.

    Unity's own reader would warn of an unknown channel at every step, and trusts lengths.
    """
    offset = 0
    while offset < len(data):
        channel_id, length = _FRAME_HEADER.unpack_from(data, offset)
        start = offset + _FRAME_HEADER.size
        offset = start + length
        if offset > len(data):
            raise ValueError(f"a frame claims {length} bytes, and has {len(data) - start}")
        yield UUID(bytes_le=channel_id), data[start:offset]
