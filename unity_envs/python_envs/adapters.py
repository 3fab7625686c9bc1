"""Translates Gymnasium's spaces into sensors and actions, and back."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from mlagents_envs.base_env import ActionSpec, BehaviorSpec

from brainforge.config.errors import UserError
from brainforge.unity_envs.wire.codec import checked_actions
from brainforge.unity_envs.wire.sensors import CHANNELS_LAST, sensor_spec, wrong_size

logger = logging.getLogger(__name__)

MASK = "action_mask"
_LEAVES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
SpacePath = tuple[str | int, ...]


class SpaceAdapter:
    """Converts one agent's spaces. Each leaf of the observation space becomes a sensor."""

    def __init__(self, name: str, observation: spaces.Space, action: spaces.Space) -> None:
        leaves = _leaves(observation)
        self._sensors = [_SensorAdapter(path, leaf) for path, leaf in leaves if path[:1] != (MASK,)]
        self._action_space = action
        self._actuators = {path: _ActuatorAdapter(leaf) for path, leaf in _leaves(action)}
        actions = ActionSpec(
            sum(part.continuous_size for part in self._actuators.values()),
            tuple(size for part in self._actuators.values() for size in part.branches),
        )
        self.spec = BehaviorSpec([s.spec for s in self._sensors], checked_actions(name, actions))
        self._unmasked = np.ones(sum(actions.discrete_branches), bool)

    def observe(self, observation: Any) -> list[np.ndarray]:
        """Return a copy for each sensor, since many environments reuse their arrays."""
        return [sensor.read(observation) for sensor in self._sensors]

    def allowed(self, observation: Any, info: Mapping[str, Any]) -> np.ndarray:
        holder = observation if isinstance(observation, dict) and MASK in observation else info
        if (mask := holder.get(MASK)) is None or not self._unmasked.size:
            return self._unmasked
        allowed = _flat_mask(mask)
        if allowed.shape != self._unmasked.shape:
            raise UserError(
                f"The {MASK} has {allowed.size} entries, but {self._action_space} has "
                f"{self._unmasked.size} choices. Give it one entry for each choice."
            )
        return allowed

    def action(self, continuous: np.ndarray, discrete: np.ndarray) -> Any:
        """Convert one row of `Actions` into a member of the action space."""
        parts = {}
        for path, actuator in self._actuators.items():
            size, count = actuator.continuous_size, len(actuator.branches)
            parts[path] = actuator.convert(continuous[:size], discrete[:count])
            continuous, discrete = continuous[size:], discrete[count:]
        return _assemble(self._action_space, parts)


class _SensorAdapter:
    """Converts images to channels last, choices to one-hot, and all else to a flat vector."""

    def __init__(self, path: SpacePath, space: Any) -> None:
        self._path, self._space = path, space
        self._shape = shape = space.shape or ()
        is_box = isinstance(space, spaces.Box)
        is_bytes = is_box and space.dtype == np.uint8 and np.all(space.high == 255)
        self._is_picture = is_box and (len(shape) == 3 or (is_bytes and len(shape) in (2, 4)))
        self._dtype = np.uint8 if is_bytes and self._is_picture else np.float32
        name = ".".join(map(str, path)) or "observation"
        if self._is_picture:
            self.spec = sensor_spec(name, _channels_last(np.empty(shape)).shape, CHANNELS_LAST)
        else:
            self.spec = sensor_spec(name, [int(spaces.flatdim(space))], [1])

    def read(self, value: Any) -> np.ndarray:
        for key in self._path:
            value = value[key]
        if np.shape(value) != self._shape:
            raise wrong_size(self.spec, f"the shape {list(np.shape(value))}")
        if not isinstance(self._space, spaces.Box):
            return np.array(spaces.flatten(self._space, value), np.float32)
        array = np.array(value, self._dtype)
        return _channels_last(array) if self._is_picture else array.ravel()


def _channels_last(picture: np.ndarray) -> np.ndarray:
    """Convert [H, W], [C, H, W] with C the shortest axis, or [frames, H, W, C] to [H, W, C]."""
    if picture.ndim == 2:
        return picture[..., np.newaxis]
    if picture.ndim == 4:
        return np.concatenate(list(picture), axis=-1)
    return np.moveaxis(picture, 0, -1) if len(picture) < min(picture.shape[1:]) else picture


class _ActuatorAdapter:
    def __init__(self, space: Any) -> None:
        self._space, self.continuous_size = space, 0
        self.branches: list[int] = []
        if isinstance(space, spaces.Box):
            self.continuous_size = space.low.size
            low, high = space.low.astype(float), space.high.astype(float)
            if not space.is_bounded():
                logger.warning(
                    "The actions %s lack a bound, so they span only 2 units. Give them bounds.",
                    space,
                )
                low = np.where(space.bounded_below, low, np.where(high < np.inf, high - 2, -1))
                high = np.where(space.bounded_above, high, low + 2)
            self._middle, self._half_range = (high + low) / 2, (high - low) / 2
        elif isinstance(space, spaces.MultiBinary):
            self.branches = [2] * int(np.prod(space.shape))
        else:
            self.branches = np.ravel(space.nvec if space.shape else space.n).tolist()

    def convert(self, continuous: np.ndarray, discrete: np.ndarray) -> Any:
        space = self._space
        if isinstance(space, spaces.Discrete):
            return space.start + discrete[0]
        if not isinstance(space, spaces.Box):
            return (discrete.reshape(space.shape) + getattr(space, "start", 0)).astype(space.dtype)
        value = self._middle + self._half_range * continuous.reshape(space.shape)
        value = value if space.low.dtype.kind == "f" else np.rint(value)
        return np.asarray(np.clip(value, space.low, space.high), space.dtype)


def _leaves(space: spaces.Space, path: SpacePath = ()) -> Iterator[tuple[SpacePath, spaces.Space]]:
    if isinstance(space, _LEAVES):
        yield path, space
    elif isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _leaves(part, (*path, key))
    else:
        raise UserError(
            f"brainforge cannot learn with the space {space}. Wrap the environment so that it "
            "has only Box, Discrete, MultiDiscrete, MultiBinary, Dict and Tuple spaces."
        )


def _assemble(space: spaces.Space, leaves: Mapping[SpacePath, Any], path: SpacePath = ()) -> Any:
    if path in leaves:
        return leaves[path]
    if isinstance(space, spaces.Dict):
        return {key: _assemble(part, leaves, (*path, key)) for key, part in space.items()}
    assert isinstance(space, spaces.Tuple)
    return tuple(_assemble(part, leaves, (*path, index)) for index, part in enumerate(space))


def _flat_mask(mask: Any) -> np.ndarray:
    """Flatten a mask given as one array, or in the nested form that `Space.sample` takes."""
    if isinstance(mask, Mapping):
        mask = tuple(part for part in mask.values() if part is not None)
    if isinstance(mask, tuple):
        return np.concatenate([_flat_mask(part) for part in mask])
    return np.ravel(mask) != 0
