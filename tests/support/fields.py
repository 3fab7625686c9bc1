"""Encodes protobuf by field number, so that tests do not rely on the product's .proto files.

decode(encode({1: {1: 200}, 7: "name"})) == {1: [b"\\x08\\xc8\\x01"], 7: [b"name"]}
"""

import struct
from collections import defaultdict


def encode(fields):
    """Encode a dict as a message and a list as a repeated field, without defaults, as C# does."""
    data = b""
    for number, value in fields.items():
        if isinstance(value, list):
            data += b"".join(_field(number, item) for item in value)
        elif value or isinstance(value, dict):
            data += _field(number, value)
    return data


def _field(number, value):
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    if isinstance(value, float):
        return _varint(number << 3 | 5) + struct.pack("<f", value)
    if isinstance(value, dict):
        value = encode(value)
    elif isinstance(value, str):
        value = value.encode()
    return _varint(number << 3 | 2) + _varint(len(value)) + value


def _varint(value):
    value %= 1 << 64
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def pack_ints(values):
    return b"".join(_varint(int(value)) for value in values)


def pack_floats(values):
    return struct.pack(f"<{len(values)}f", *values)


def decode(data):
    """Return the values of each field as ints, floats or bytes. An absent field has none."""
    fields, at = defaultdict(list), 0
    while at < len(data):
        tag, at = _read_varint(data, at)
        if tag & 7 == 5:
            (value,), at = struct.unpack_from("<f", data, at), at + 4
        else:
            value, at = _read_varint(data, at)
        if tag & 7 == 2:
            value, at = data[at : at + value], at + value
        assert tag & 7 in (0, 2, 5) and at <= len(data)
        fields[tag >> 3].append(value)
    return fields


def _read_varint(data, at):
    end = next(index for index in range(at, len(data)) if data[index] < 128) + 1
    return sum((byte & 127) << 7 * place for place, byte in enumerate(data[at:end])), end


def last(fields, number, default):
    return fields[number][-1] if fields[number] else default


def inner(fields, number):
    """Decode a field that is a message, or return None if it is absent."""
    return decode(fields[number][-1]) if fields[number] else None


def pairs(fields, number, default):
    """Decode a field that is a map with strings for keys."""
    return {entry[1][0].decode(): last(entry, 2, default) for entry in map(decode, fields[number])}


def unpack_ints(fields, number):
    data, at, values = b"".join(fields[number]), 0, []
    while at < len(data):
        value, at = _read_varint(data, at)
        values.append(value)
    return values


def unpack_floats(fields, number):
    return [value for (value,) in struct.iter_unpack("<f", b"".join(fields[number]))]
