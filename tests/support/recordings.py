"""Writes .demo files byte by byte, with none of the product's code."""

import io
import struct
from dataclasses import dataclass

import numpy as np
from PIL import Image


def varint(number):
    number &= (1 << 64) - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def block(data):
    return varint(len(data)) + data


def whole(field, number):
    return varint(field << 3) + varint(int(number)) if number else b""


def real(field, number):
    return varint(field << 3 | 5) + struct.pack("<f", number)


def nested(field, data):
    return varint(field << 3 | 2) + block(data) if data else b""


def wholes(field, numbers):
    return nested(field, b"".join(varint(int(number)) for number in numbers))


def reals(field, numbers):
    return nested(field, np.asarray(numbers, "<f4").tobytes())


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


@dataclass
class Entry:
    """One record. Images are channels last, and PNG if they are uint8."""

    observations: list
    continuous: tuple = ()
    discrete: tuple = ()
    reward: float = 0.0
    done: bool = False
    interrupted: bool = False
    forbidden: tuple = ()


GENERATIONS = ("0.10", "0.11", "1.0", "2.0", "3.0", "4.0.1")


def _observation(values, generation):
    shape, properties = values.shape, (2, 2, 1) if values.ndim == 3 else (1,)
    if values.ndim == 3 and generation >= "3":
        shape, properties = (shape[2], *shape[:2]), (1, 2, 2)
    head = wholes(1, shape) + wholes(6, properties if generation >= "2" else ())
    if values.dtype == np.uint8:
        return head + whole(2, 1) + nested(3, png(values))
    if values.ndim == 3 and generation == "4.0.1":
        values = values.transpose(2, 0, 1)
    return head + nested(4, reals(1, values))


def _record(entry, generation):
    agent = real(7, entry.reward) + whole(8, entry.done) + whole(9, entry.interrupted)
    agent += whole(10, 7) + wholes(11, entry.forbidden)
    observations, combined = list(map(np.asarray, entry.observations)), [*entry.continuous]
    combined += entry.discrete
    if generation < "1":
        vectors = [number for seen in observations if seen.ndim == 1 for number in seen]
        pictures = [
            nested(2, png(seen)) if generation == "0.10" else nested(13, _observation(seen, "0"))
            for seen in observations
            if seen.ndim == 3
        ]
        return reals(1, vectors) + b"".join(pictures) + reals(4, combined) + agent
    agent += b"".join(nested(13, _observation(seen, generation)) for seen in observations)
    action = reals(6, entry.continuous) + wholes(7, entry.discrete)
    return nested(1, agent) + nested(2, reals(1, combined) if generation < "2" else action)


def _header(entries, actions, generation):
    continuous, branches = actions
    if generation >= "2":
        spec = whole(1, continuous) + whole(2, len(branches)) + wholes(3, branches)
        return nested(7, b"Test?team=0") + nested(9, spec)
    header = wholes(3, branches or [continuous]) + whole(6, not branches) + nested(7, b"Test")
    if generation < "1":
        header += whole(2, 1)
    if generation == "0.10" and entries:
        images = [seen.shape for seen in entries[0].observations if np.ndim(seen) == 3]
        header += b"".join(nested(4, whole(1, wide) + whole(2, high)) for high, wide, _ in images)
    return header


def demo_bytes(entries, actions, generation="3.0", closed=True):
    metadata = whole(1, 1) + nested(2, b"Demo")
    if closed:
        episodes = 1 + sum(entry.done for entry in entries)
        metadata += whole(3, len(entries)) + whole(4, episodes) + real(5, 0.5)
    blocks = [_header(entries, actions, generation), *(_record(e, generation) for e in entries)]
    return block(metadata).ljust(33, b"\0") + b"".join(map(block, blocks)) + closed * metadata


def write_demo(path, *arguments, **options):
    path.write_bytes(demo_bytes(*arguments, **options))
    return str(path)
