"""Describes a Unity behaviour's sensors and actions as Gymnasium spaces."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from mlagents_envs.base_env import ActionTuple, BehaviorSpec

from brainforge.config.errors import UserError


class Spaces:
    """Holds both spaces. Several sensors make a Dict by name, and hybrid actions one by kind."""

    def __init__(self, spec: BehaviorSpec) -> None:
        self._size, self._branches = spec.action_spec
        self._names = [sensor.name for sensor in spec.observation_specs]
        sensors = {s.name: spaces.Box(-np.inf, np.inf, s.shape) for s in spec.observation_specs}
        actions: dict[str, spaces.Space] = {}
        if self._size:
            actions["continuous"] = spaces.Box(-1, 1, (self._size,))
        if len(self._branches) == 1:
            actions["discrete"] = spaces.Discrete(self._branches[0])
        elif self._branches:
            actions["discrete"] = spaces.MultiDiscrete(list(self._branches))
        self.observation_space, self.action_space = _joined(sensors), _joined(actions)

    def observation(self, sensors: Sequence[np.ndarray]) -> Any:
        """Combine the sensors' arrays, of one agent or of a batch, into an observation."""
        return sensors[0] if len(sensors) == 1 else dict(zip(self._names, sensors, strict=True))

    def actions(self, action: Any, count: int) -> ActionTuple:
        """Convert one agent's action, or a batch of `count`, into Unity's form."""
        try:
            if self._size and self._branches:
                continuous, discrete = action["continuous"], action["discrete"]
            else:
                continuous, discrete = (action, ()) if self._size else ((), action)
            continuous = np.reshape(continuous, (count, self._size))
            return ActionTuple(continuous, np.reshape(discrete, (count, len(self._branches))))
        except (LookupError, TypeError, ValueError) as error:
            raise UserError(
                f"The action does not fit ({error}). Give {count} of {self.action_space}."
            ) from error

    def mask_info(self, allowed: np.ndarray) -> dict[str, Any]:
        """Return one agent's info, with its mask in the form that `action_space.sample` takes."""
        masks = tuple(np.split(allowed.astype(np.int8), np.cumsum(self._branches)[:-1]))
        mask = masks[0] if len(masks) == 1 else masks
        return {"action_mask": {"continuous": None, "discrete": mask} if self._size else mask}


def _joined(parts: dict[str, Any]) -> spaces.Space:
    return next(iter(parts.values())) if len(parts) == 1 else spaces.Dict(list(parts.items()))
