"""Builds a user's own Keras layers so that they can be saved, resumed and repeated."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import keras
import tensorflow as tf
from mlagents_envs.base_env import ObservationSpec

from brainforge.config.errors import UserError
from brainforge.config.plugins import Kind, plugin_class
from brainforge.config.sections.network import EncoderSettings, NetworkSettings
from brainforge.models.layers.factory import Layers
from brainforge.models.layers.keras_private import repeatable


class SensorEncoder(keras.Layer):
    """The base of a user's encoder. Its `call` maps [B, *sensor.shape] to [B, n].

    Each network has one for each sensor. Images are [height, width, channels], from 0 to 1.
    """

    def __init__(self, settings: Any, sensor: ObservationSpec) -> None:
        super().__init__(name="encoder")
        self.settings = settings


def chosen_sensors(
    sensors: Sequence[ObservationSpec], settings: EncoderSettings | None
) -> list[int]:
    """Return the indices of the sensors that the user's encoder takes."""
    if not settings:
        return []
    names = {index: sensor.name for index, sensor in enumerate(sensors) if len(sensor.shape) != 2}
    for name in set(settings.sensors or ()) - set(names.values()):
        raise UserError(
            f"encoder.sensors names {name!r}, but the behaviour's vectors and images are "
            f"{', '.join(map(repr, names.values())) or 'none'}. Use one of those names."
        )
    return [index for index, name in names.items() if name in (settings.sensors or [name])]


def plugin_encoder(
    sensor: ObservationSpec, network: NetworkSettings, layers: Layers
) -> keras.Layer:
    """Build the user's encoder for one sensor, and check the shape of its output."""
    settings = network.encoder
    assert settings
    values = network.discrete_observations.get(sensor.name, 1)  # The encoder gets them one-hot.
    sensor = sensor._replace(shape=(*sensor.shape[:-1], sensor.shape[-1] * values))
    kind = subclass_named("encoders", settings.type, SensorEncoder)
    with repeatable(layers.seeds.randrange(2**31), layers.prefix), blaming(settings.type):
        encoder = kind(settings, sensor)
        shape = tuple(encoder(tf.zeros([3, *sensor.shape])).shape)
    if len(shape) != 2 or shape[0] != 3:
        raise UserError(
            f"The encoder {settings.type} turned 3 observations of {sensor.name!r} into the shape "
            f"{list(shape)}. It must return one vector for each: flatten its result."
        )
    check_names(encoder.variables, settings.type)
    return encoder


def subclass_named(kind: Kind, name: str, base: type) -> Any:
    if not issubclass(plugin := plugin_class(kind, name), base):
        raise UserError(f"{name} must be a subclass of brainforge.plugins.{base.__name__}.")
    return plugin


def check_names(variables: Sequence[keras.Variable], plugin: str) -> None:
    """Refuse two weights with one path, since a checkpoint holds one array for each."""
    named: dict[str, keras.Variable] = {}
    for variable in variables:
        if named.setdefault(variable.path, variable) is not variable:
            raise UserError(
                f"{plugin} has two weights called {variable.path}, so a checkpoint would lose "
                "one. Give their layers different names."
            )


@contextmanager
def blaming(plugin: str) -> Iterator[None]:
    """Turn any exception from the plug-in's code into a `UserError` that names the plug-in."""
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:
        raise UserError(
            f"{plugin} failed while it was built. --debug shows where.\n"
            f"{type(error).__name__}: {error}"
        ) from error
