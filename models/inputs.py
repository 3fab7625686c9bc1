"""Preprocesses observations: normalises vectors, one-hot encodes indices and scales pixels."""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf
from mlagents_envs.base_env import BehaviorSpec, ObservationSpec, ObservationType

from brainforge.config.errors import UserError
from brainforge.config.sections.network import NetworkSettings

CLIP = 5.0
_OUTLIER_DEVIATIONS = 20.0
_CHUNK_SIZE = 1 << 16  # in numbers, not rows


class Normalizer(keras.Layer):
    """Computes (x - mean) / deviation over all samples so far, clipped to ±`clip`."""

    def __init__(self, size: int, name: str, clip: float | None = CLIP) -> None:
        super().__init__(name=name)
        self.clip = clip
        fixed = {"trainable": False, "initializer": "zeros"}
        self.mean = self.add_weight(name="mean", shape=(size,), **fixed)
        self.deviation = self.add_weight(name="deviation", shape=(size,), **fixed)
        self.deviation.assign(np.ones(size))
        # Count, mean and summed squared distance. In float32 they would stop moving in long runs.
        self.moments = self.add_weight(name="moments", shape=(3, size), dtype="float64", **fixed)

    def call(self, vectors: tf.Tensor) -> tf.Tensor:
        return clipped((vectors - self.mean) / self.deviation, self.clip)

    def assume(self, mean: np.ndarray, deviation: np.ndarray, count: float) -> None:
        """Set the statistics as if `count` samples with this mean and deviation had been seen."""
        squares = count * deviation.astype(np.float64) ** 2
        self.set_weights([mean, deviation, np.stack([np.full(len(mean), count), mean, squares])])

    @property
    def is_blank(self) -> bool:
        return bool((self.moments.numpy()[0] == 0).any())

    def winsorized(self, samples: np.ndarray) -> np.ndarray:
        """Clip samples to 20 deviations, so that a freak one cannot flatten all later inputs.

        If over one in 400 goes beyond, the deviation still grows at each update until they fit.
        """
        count, center, squares = self.moments.numpy()
        if self.is_blank:
            some = samples[:: 1 + len(samples) // 1024]
            center = np.median(some, axis=0)
            spread = np.quantile(abs(some - center), 0.95, axis=0)
        else:
            spread = np.sqrt(squares / count)
        size = np.maximum(1.0, abs(center))  # The scale of an entry that never varied is a guess.
        reach = _OUTLIER_DEVIATIONS * np.where(spread > 1e-7 * size, spread, size)
        return samples.clip((center - reach).astype("f4"), (center + reach).astype("f4"))

    def update(self, samples: np.ndarray) -> None:
        """Merge the samples into the running mean and variance (Chan et al. 1979)."""
        count, mean, squares = self.moments.numpy()
        # Work in chunks, or the float64 copies would take four times the samples' memory.
        for chunk in np.array_split(samples, min(len(samples), 1 + samples.size // _CHUNK_SIZE)):
            chunk = chunk.astype(np.float64)
            share = len(chunk) / (count + len(chunk))
            shift = chunk.mean(axis=0) - mean
            mean = mean + shift * share
            squares = squares + len(chunk) * chunk.var(axis=0) + shift**2 * count * share
            count = count + len(chunk)
        self.moments.assign(np.stack([count, mean, squares]))
        self.mean.assign(mean.astype(np.float32))
        self.deviation.assign(np.sqrt(squares / count + 1e-8).astype(np.float32))


class OneHot(keras.Layer):
    """Encodes [B, k] whole numbers below `values` as [B, k * values]."""

    def __init__(self, values: int, name: str) -> None:
        super().__init__(name=name)
        self.values = values

    def call(self, indices: tf.Tensor) -> tf.Tensor:
        return one_hot(indices, self.values)


def one_hot(indices: tf.Tensor, values: int) -> tf.Tensor:
    # Unity feeds floats and Barracuda cannot cast, so use arithmetic, exact for whole numbers.
    distance = tf.reshape(indices, [-1, 1]) - np.arange(values, dtype=np.float32)
    return tf.reshape(tf.nn.relu(1.0 - tf.abs(distance)), [-1, indices.shape[1] * values])


class ObservationPreprocessor(keras.Layer):
    """Prepares each sensor's observations. One is shared by all networks of a behaviour."""

    def __init__(self, spec: BehaviorSpec, settings: NetworkSettings, name: str = "senses") -> None:
        super().__init__(name=name)
        self.sensors = tuple(spec.observation_specs)
        _check_discrete_sensors(self.sensors, settings)
        sensors = enumerate(self.sensors)
        self.scalers = [_scaler(sensor, settings, f"{name}.obs_{i}") for i, sensor in sensors]

    def prepare(self, observations: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        return [scale(in_floats(x)) for scale, x in zip(self.scalers, observations, strict=True)]

    def update(self, observations: Sequence[np.ndarray], rows: np.ndarray) -> None:
        for scaler, column in zip(self.scalers, observations, strict=True):
            if isinstance(scaler, Normalizer) and len(rows) and column.size:
                scaler.update(scaler.winsorized(column[rows]))

    @property
    def is_blank(self) -> bool:
        """Whether any normaliser has yet to see a sample."""
        return any(isinstance(scaler, Normalizer) and scaler.is_blank for scaler in self.scalers)

    def check(self, observations: Sequence[np.ndarray]) -> None:
        """Refuse discrete observations out of range, since compiled code drops assertions."""
        for scaler, sensor, column in zip(self.scalers, self.sensors, observations, strict=True):
            if isinstance(scaler, OneHot):
                wrong = column[(column < 0) | (column >= scaler.values) | (column % 1 != 0)]
                if wrong.size:
                    raise UserError(
                        f"The sensor {sensor.name!r} sent {wrong[0]:g}, but discrete_observations "
                        f"gives it the whole numbers 0 to {scaler.values - 1}. Raise its number "
                        "of values there, or take it out."
                    )

    def examples(self, count: int, random: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Return random observations in the range that the networks have been seeing."""
        columns = []
        for scaler, sensor in zip(self.scalers, self.sensors, strict=True):
            column = random.random((count, *sensor.shape))
            if isinstance(scaler, Normalizer):
                column = scaler.mean.numpy() + (4 * column - 2) * scaler.deviation.numpy()
            elif isinstance(scaler, OneHot):
                column = np.floor(column * scaler.values)
            elif len(sensor.shape) == 2:  # Buffers are empty, partly filled or full.
                filled = np.arange(count)[:, np.newaxis] * sensor.shape[0] // max(1, count - 1)
                column[np.arange(sensor.shape[0]) >= filled] = 0
            columns.append(column.astype(np.float32))
        return tuple(columns)


def clipped(values: tf.Tensor, limit: float | None) -> tf.Tensor:
    return tf.clip_by_value(values, -limit, limit) if limit else values


def is_goal(sensor: ObservationSpec) -> bool:
    return sensor.observation_type == ObservationType.GOAL_SIGNAL


def in_floats(column: tf.Tensor) -> tf.Tensor:
    return tf.cast(column, tf.float32) / 255.0 if column.dtype == tf.uint8 else column


def _scaler(sensor: ObservationSpec, settings: NetworkSettings, name: str) -> keras.Layer:
    if all(sensor.shape) and (values := settings.discrete_observations.get(sensor.name)):
        return OneHot(values, name)
    if settings.normalize and len(sensor.shape) == 1:
        return Normalizer(sensor.shape[0], name)
    return keras.layers.Identity(name=name)


def _check_discrete_sensors(sensors: Sequence[ObservationSpec], settings: NetworkSettings) -> None:
    vectors = [sensor.name for sensor in sensors if len(sensor.shape) == 1]
    for name in settings.discrete_observations.keys() - vectors:
        raise UserError(
            f"discrete_observations names {name!r}, but the behaviour's vector sensors are "
            f"{', '.join(map(repr, vectors)) or 'none'}. Use one of those names."
        )
