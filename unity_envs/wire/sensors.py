"""Decodes one sensor's observations, in the layout of any ML-Agents package."""

import io
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from mlagents_envs.base_env import BehaviorSpec, DimensionProperty, ObservationSpec, ObservationType
from PIL import Image

from brainforge.config.errors import UserError
from brainforge.config.versions import release
from brainforge.unity_envs.steps import join_observations
from brainforge.unity_envs.wire.proto import exchange_pb2 as wire

MAX_OBSERVATION_SIZE = 1 << 24
"""The most numbers in one observation, which is an RGB picture of 2,364 by 2,364."""
MAX_STEP_SIZE = 1 << 29
"""The most numbers in a behaviour's step. A small request of PNG files can claim far more."""
MAX_PLANES = 3 << 10
"""The most colour planes in the PNG files of one observation."""

CHANNELS_FIRST, CHANNELS_LAST = [1, 2, 2], [2, 2, 1]
_PNG_SIGNATURE_BYTES = 8
_PNG_END = b"\0\0\0\0IEND\xae\x42\x60\x82"
_PLAIN_PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR%b%b\x08\x02\0\0\0"  # width, height; 8-bit RGB
_PIXELS_FOR_TWO_THREADS = 4000  # A smaller picture is done before a second thread wakes.
_decoder_thread = ThreadPoolExecutor(1, "brainforge-pictures")


class SensorReader:
    """Learns a sensor's layout from its first observation. Images come out channels last."""

    def __init__(
        self, first: wire.Observation, index: int, package_version: str, raw_image_order: str
    ) -> None:
        shape, properties = list(first.shape), list(first.dimension_properties)
        if len(properties) != len(shape):
            properties = [0] * len(shape)
        package, is_image = release(package_version), len(shape) == 3
        channels_first = is_image and (
            properties == CHANNELS_FIRST or (properties != CHANNELS_LAST and package >= (3,))
        )
        if channels_first:
            shape, properties = shape[1:] + shape[:1], properties[1:] + properties[:1]
        # Packages 3.0 to 4.0.0 declare channels first, yet write the floats channels last.
        if raw_image_order == "auto":
            raw_image_order = "chw" if channels_first and package >= (4, 0, 1) else "hwc"
        self._planar = is_image and raw_image_order == "chw"
        self._bytes = 4 * math.prod(shape)
        name = first.name or f"obs_{index}"
        self.spec = sensor_spec(name, shape, properties, is_goal=first.type == 1)

    def read(self, observations: Sequence[wire.Observation]) -> np.ndarray:
        """Decode one observation of each agent into an array [agents, *shape]."""
        chunks = [observation.floats.data for observation in observations]
        if set(map(len, chunks)) == {self._bytes}:
            return self._read_floats(b"".join(chunks), len(chunks))
        if len(observations) < 2 or math.prod(self.spec.shape[:2]) < _PIXELS_FOR_TWO_THREADS:
            return join_observations(self._read_each(observations))
        half = len(observations) // 2
        # Pillow releases the GIL while it decodes.
        first = _decoder_thread.submit(self._read_each, observations[:half])
        second = self._read_each(observations[half:])
        return join_observations(first.result() + second)

    def _read_each(self, observations: Sequence[wire.Observation]) -> list[np.ndarray]:
        return [self._read_one(observation) for observation in observations]

    def _read_one(self, observation: wire.Observation) -> np.ndarray:
        if observation.compressed and len(self.spec.shape) == 3:
            return self._read_pngs(observation)[np.newaxis]
        data = observation.floats.data
        if len(data) != self._bytes:
            raise wrong_size(self.spec, f"{len(data) // 4} numbers")
        return self._read_floats(data, 1)

    def _read_floats(self, data: bytes, count: int) -> np.ndarray:
        floats = np.frombuffer(data, "<f4")
        if self._planar:
            height, width, channels = self.spec.shape
            return floats.reshape(count, channels, height, width).transpose(0, 2, 3, 1)
        return floats.reshape(count, *self.spec.shape)

    def _read_pngs(self, observation: wire.Observation) -> np.ndarray:
        height, width, channels = self.spec.shape
        most = min(MAX_PLANES, 3 * MAX_OBSERVATION_SIZE // max(1, height * width))
        if not 0 < (count := max(channels, len(observation.channel_mapping))) <= most:
            raise UserError(
                f"The sensor {self.spec.name!r} sent PNG files with {count:,} colour planes. At "
                f"its size it may have 1 to {most:,}. Give it fewer, or no compression."
            )
        plain = [0, 0, 0] if channels == 1 else range(channels)
        mapping = list(observation.channel_mapping or plain)
        files = zip(_split_pngs(observation.pngs), range(0, len(mapping), 3), strict=False)
        planes = [decode_picture(file, self.spec) for file, _ in files]
        missing = math.ceil(len(mapping) / 3) - len(planes)
        if missing and observation.channel_mapping and planes and not planes[0].any():
            # A stack's oldest frames are black until they have happened. Older packages send
            # each as one file, however many a real frame takes.
            planes = planes[:1] * missing + planes
        if 3 * len(planes) < len(mapping) or set(mapping) - {-1} != set(range(channels)):
            raise wrong_size(self.spec, f"{len(planes)} PNG files mapped to channels {mapping}")
        return map_channels(np.concatenate(planes, axis=2), mapping, channels)


def sensor_spec(
    name: str, shape: Sequence[int], properties: Sequence[int], is_goal: bool = False
) -> ObservationSpec:
    has_axes = 1 <= len(shape) <= 3 and min(shape) >= 0
    if not has_axes or math.prod(filter(None, shape)) > MAX_OBSERVATION_SIZE:
        raise UserError(
            f"The sensor {name!r} has the shape {list(shape)}. Give it one to three axes, and at "
            f"most {MAX_OBSERVATION_SIZE:,} numbers."
        )
    kind = ObservationType.GOAL_SIGNAL if is_goal else ObservationType.DEFAULT
    return ObservationSpec(tuple(shape), tuple(map(DimensionProperty, properties)), kind, name)


def agent_size(spec: BehaviorSpec) -> int:
    """Return how many numbers one agent adds to a step."""
    size = sum(math.prod(sensor.shape) for sensor in spec.observation_specs)
    return 1 + size + sum(spec.action_spec.discrete_branches)


def check_step_size(behavior: str, agents: int, size_of_each: int) -> None:
    if agents * size_of_each > MAX_STEP_SIZE:
        raise UserError(
            f"The {agents:,} agents of {behavior!r} observe more than {MAX_STEP_SIZE:,} numbers in "
            "one step. Make their sensors smaller, or put fewer in the scene and raise --num-envs."
        )


def wrong_size(sensor: ObservationSpec, sent: str) -> UserError:
    return UserError(
        f"The sensor {sensor.name!r} has the shape {list(sensor.shape)}, but sent {sent}. A "
        "sensor must keep its size, and have the same one for every agent of a behaviour."
    )


def decode_picture(file: bytes, sensor: ObservationSpec) -> np.ndarray:
    """Decode a PNG or JPEG file into uint8 [height, width, 3], checking its size first."""
    height, width, _ = sensor.shape
    try:
        if file.startswith(_PLAIN_PNG % (width.to_bytes(4), height.to_bytes(4))):
            # Unity's kind of PNG skips the cost of Image.open. The decoder "zip" is undocumented,
            # so setup.py pins Pillow, and no other module may use it.
            data = b"".join(chunk[8:-4] for chunk in _chunks(file) if chunk[4:8] == b"IDAT")
            pixels = Image.frombytes("RGB", (width, height), data, "zip", "RGB").tobytes()
            return np.frombuffer(pixels, np.uint8).reshape(height, width, 3)
        with Image.open(io.BytesIO(file), formats=("PNG", "JPEG")) as image:
            if image.size != (width, height):
                raise wrong_size(sensor, f"a picture {image.height} high, {image.width} wide")
            return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise UserError(
            f"The sensor {sensor.name!r} sent a picture that cannot be read ({error}). "
            "Check its GetCompressedObservation, or set its compression to None."
        ) from error


def map_channels(planes: np.ndarray, mapping: Sequence[int], channels: int) -> np.ndarray:
    """Send plane i to channel mapping[i], or drop it for -1. Planes that meet are averaged."""
    if list(mapping[:channels]) == list(range(channels)) and set(mapping[channels:]) <= {-1}:
        return planes[..., :channels]
    sources = [[i for i, target in enumerate(mapping) if target == c] for c in range(channels)]
    if all(len(source) == 1 for source in sources):
        return planes[..., [source[0] for source in sources]]
    weights = np.zeros((planes.shape[-1], channels), np.float32)
    for channel, source in enumerate(sources):
        weights[source, channel] = 1 / (255 * len(source))
    return planes @ weights


def _split_pngs(data: bytes) -> Iterator[bytes]:
    """Split concatenated PNG files by their chunks, since pixels may hold any marker by chance."""
    start = 0
    while start < len(data):
        end = start + _PNG_SIGNATURE_BYTES + sum(map(len, _chunks(data, start)))
        yield data[start:end]
        start = end


def _chunks(data: bytes, start: int = 0) -> Iterator[bytes]:
    """Yield each chunk of the PNG file at `start`, with its length, type and checksum."""
    at, chunk = start + _PNG_SIGNATURE_BYTES, b""
    while at < len(data) and chunk != _PNG_END:
        chunk = data[at : at + 12 + int.from_bytes(data[at : at + 4])]
        yield chunk
        at += len(chunk)
