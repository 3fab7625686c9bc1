"""Writes lists of protobuf messages with no Python work for each message.

Protobuf allows fields that hold zero and varints with padding, so all messages of a list can have
one width. The list is then a table of constant bytes with a few columns to fill in.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

VARINT, DELIMITED, FIXED32 = 0, 2, 5

Part = bytes | tuple[str, str, tuple[int, ...]]
"""A part is constant bytes, or a column as NumPy declares one: name, type and shape."""


class ByteTable:
    """Encodes many messages of one width as the rows of an array.

    table = ByteTable(nested(1, [tag(7, FIXED32), ("reward", "<f4", ())]))
    encoded = table.fill(2, reward=[0.5, 1.0]).tobytes()
    """

    def __init__(self, parts: list[Part]) -> None:
        self._parts = parts
        self._allocate(0)

    def fill(self, count: int, **values: ArrayLike) -> np.ndarray:
        """Return uint8 [count, width], valid until the next call. Unknown names are ignored."""
        if count > len(self._rows):
            self._allocate(2 * count)
        for name, column in self._columns:
            column[:count] = values[name]
        return self._rows[:count]

    def _allocate(self, count: int) -> None:
        self._rows = np.zeros((count, sum(map(_size, self._parts))), np.uint8)
        self._columns: list[tuple[str, np.ndarray]] = []
        start = 0
        for part in filter(_size, self._parts):
            cells = self._rows[:, start : start + _size(part)]
            if isinstance(part, bytes):
                cells[:] = np.frombuffer(part, np.uint8)
            else:
                name, kind, shape = part
                self._columns.append((name, cells.view(kind).reshape(count, *shape)))
            start += _size(part)


def nested(field: int, parts: list[Part]) -> list[Part]:
    """Wrap a message or packed numbers as a field, or return nothing if they are empty."""
    size = sum(map(_size, parts))
    return [_field_header(field, size), *parts] if size else []


def delimited(field: int, data: bytes) -> bytes:
    return _field_header(field, len(data)) + data


def tag(field: int, wire_type: int) -> bytes:
    return _varint(field << 3 | wire_type)


def varint_width(largest: int) -> int:
    return max(1, -(-largest.bit_length() // 7))


def padded_varints(values: np.ndarray, width: int) -> np.ndarray:
    """Encode each value as a varint of exactly `width` bytes: [...] -> [..., width]."""
    if width == 1:
        return values[..., np.newaxis]
    digits = values[..., np.newaxis] >> 7 * np.arange(width) & 0x7F
    digits[..., :-1] |= 0x80
    return digits


@lru_cache(maxsize=1024)
def _field_header(field: int, length: int) -> bytes:
    return tag(field, DELIMITED) + _varint(length)


def _varint(value: int) -> bytes:
    return bytes(padded_varints(np.array(value), varint_width(value)).tolist())


def _size(part: Part) -> int:
    return len(part) if isinstance(part, bytes) else np.dtype([part]).itemsize
