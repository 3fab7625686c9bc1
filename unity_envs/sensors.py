"""Reads one sensor's observations, whichever package's layout they come in."""

import io
import math
from collections.abc import Iterator, Sequence

import numpy as np
from mlagents_envs.base_env import DimensionProperty, ObservationSpec, ObservationType
from PIL import Image

from brainforge.config.errors import UserError
from brainforge.config.versions import release
from brainforge.unity_envs.proto import exchange_pb2 as wire
from brainforge.unity_envs.steps import join_observations

MAX_OBSERVATION_SIZE = 1 << 24
"""Numbers in one observation: an RGB picture of 2,364 by 2,364."""

_CHANNELS_FIRST, _CHANNELS_LAST = [1, 2, 2], [2, 2, 1]
_PNG_END = b"\0\0\0\0IEND\xae\x42\x60\x82"


class SensorReader:
    """Learns a sensor's layout from its first observation. Images come out channels last."""

    def __init__(
        self, first: wire.Observation, index: int, package_version: str, raw_image_order: str
    ) -> None:
        shape = list(first.shape)
        properties = list(first.dimension_properties) or [0] * len(shape)
        name = first.name or f"obs_{index}"
        self._size = math.prod(shape)
        if not 1 <= len(shape) <= 3 or min(shape) < 0 or self._size > MAX_OBSERVATION_SIZE:
            raise UserError(
                f"The sensor {name!r} has the shape {shape}. Observations can have one to three "
                f"axes and at most {MAX_OBSERVATION_SIZE:,} numbers."
            )

        package = release(package_version)
        is_image = len(shape) == 3
        if is_image and (
            properties == _CHANNELS_FIRST or (properties != _CHANNELS_LAST and package >= (3,))
        ):
            shape, properties = shape[1:] + shape[:1], properties[1:] + properties[:1]
        # Packages 3.0 to 4.0.0 declare channels first, yet write the floats channels last.
        if raw_image_order == "auto":
            raw_image_order = "chw" if package >= (4, 0, 1) else "hwc"
        self._planar = is_image and raw_image_order == "chw"
        self.spec = ObservationSpec(
            tuple(shape),
            tuple(map(DimensionProperty, properties)),
            ObservationType.GOAL_SIGNAL if first.type == 1 else ObservationType.DEFAULT,
            name,
        )

    def read(self, observations: Sequence[wire.Observation]) -> np.ndarray:
        """[agents, *shape]"""
        chunks = [observation.floats.data for observation in observations]
        if set(map(len, chunks)) == {4 * self._size}:
            return self._read_floats(b"".join(chunks), len(chunks))
        return join_observations([self._read_one(observation) for observation in observations])

    def _read_one(self, observation: wire.Observation) -> np.ndarray:
        if observation.compressed and len(self.spec.shape) == 3:
            return self._read_pngs(observation)[np.newaxis]
        data = observation.floats.data
        if len(data) != 4 * self._size:
            raise self._size_changed(f"{len(data) // 4} numbers")
        return self._read_floats(data, 1)

    def _read_floats(self, data: bytes, count: int) -> np.ndarray:
        floats = np.frombuffer(data, "<f4")
        if self._planar:
            height, width, channels = self.spec.shape
            return floats.reshape(count, channels, height, width).transpose(0, 2, 3, 1)
        return floats.reshape(count, *self.spec.shape)

    def _read_pngs(self, observation: wire.Observation) -> np.ndarray:
        channels = self.spec.shape[2]
        mapping = list(observation.channel_mapping) or (
            [0, 0, 0] if channels == 1 else list(range(channels))
        )
        files = zip(_split_pngs(observation.pngs), range(0, len(mapping), 3), strict=False)
        planes = [self.decode(file) for file, _ in files]
        if 3 * len(planes) < len(mapping) or set(mapping) - {-1} != set(range(channels)):
            raise self._size_changed(f"{len(planes)} PNG files mapped to channels {mapping}")
        return map_channels(np.concatenate(planes, axis=2), mapping, channels)

    def decode(self, file: bytes) -> np.ndarray:
        """An image file as uint8 [height, width, 3]. Its size is checked before its pixels."""
        height, width, _ = self.spec.shape
        try:
            with Image.open(io.BytesIO(file), formats=("PNG", "JPEG")) as image:
                if image.size != (width, height):
                    raise self._size_changed(f"a picture {image.height} high, {image.width} wide")
                return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise UserError(
                f"The sensor {self.spec.name!r} sent a picture that cannot be read ({error}). "
                "Check its GetCompressedObservation, or set its compression to None."
            ) from error

    def _size_changed(self, sent: str) -> UserError:
        return UserError(
            f"The sensor {self.spec.name!r} has the shape {list(self.spec.shape)} "
            f"({self._size} numbers), but sent {sent}. A sensor must keep its size, and have the "
            "same one for every agent of a behaviour."
        )


def map_channels(planes: np.ndarray, mapping: Sequence[int], channels: int) -> np.ndarray:
    """Sends plane i to channel mapping[i]. Planes that meet are averaged, and -1 drops one."""
    sources = [[i for i, target in enumerate(mapping) if target == c] for c in range(channels)]
    if all(len(source) == 1 for source in sources):
        order = [source[0] for source in sources]
        return planes[..., :channels] if order == list(range(channels)) else planes[..., order]
    weights = np.zeros((planes.shape[-1], channels), np.float32)
    for channel, source in enumerate(sources):
        weights[source, channel] = 1 / (255 * len(source))
    return planes @ weights


def _split_pngs(data: bytes) -> Iterator[bytes]:
    """Walks the chunks, since pixel data may hold any marker by chance."""
    start = 0
    while start < len(data):
        end = start + 8
        while end < len(data) and not data.startswith(_PNG_END, end):
            end += 12 + int.from_bytes(data[end : end + 4])
        end += len(_PNG_END)
        yield data[start:end]
        start = end
