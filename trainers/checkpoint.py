"""The checkpoint file: a NumPy .npz archive of named arrays and one JSON header. No pickle."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from mlagents_envs.base_env import (
    ActionSpec,
    BehaviorSpec,
    DimensionProperty,
    ObservationSpec,
    ObservationType,
)

from brainforge.config.errors import UserError
from brainforge.config.text import describe_spec
from brainforge.trainers.files import replacing
from brainforge.unity_envs.steps import Brain

FORMAT_VERSION = 1
SUFFIX = ".npz"


class DamagedCheckpoint(UserError):
    pass


@dataclass
class Checkpoint:
    brain: Brain
    settings: dict[str, Any]  # the behaviour's, resolved
    step: int
    arrays: dict[str, np.ndarray]

    def save(self, path: Path) -> None:
        continuous, branches = self.brain.spec.action_spec
        header = {
            "format_version": FORMAT_VERSION,
            "behavior": self.brain.name,
            "package_version": self.brain.package_version,
            "sensors": [_sensor_to_json(sensor) for sensor in self.brain.spec.observation_specs],
            "actions": {"continuous": continuous, "branches": branches},
            "settings": self.settings,
            "step": self.step,
        }
        with replacing(path) as file:
            np.savez(file, allow_pickle=False, header=json.dumps(header), **self.arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        if not path.is_file():
            raise UserError(f"There is no checkpoint at {path}. Check the path and the run id.")
        if path.suffix != SUFFIX:
            raise UserError(
                f"{path} is not a brainforge checkpoint, whose names end in {SUFFIX}. "
                "Those of mlagents-learn are pickles, which brainforge never opens."
            )
        try:
            with np.load(path, allow_pickle=False) as archive:
                arrays = dict(archive)  # reading checks each member's CRC
            header = json.loads(arrays.pop("header").item())
            if (version := header["format_version"]) > FORMAT_VERSION:
                raise UserError(
                    f"{path} has format version {version}, and this brainforge reads up to "
                    f"{FORMAT_VERSION}. Upgrade brainforge."
                )
            actions = ActionSpec(
                header["actions"]["continuous"], tuple(header["actions"]["branches"])
            )
            spec = BehaviorSpec([_sensor_from_json(s) for s in header["sensors"]], actions)
            brain = Brain(header["behavior"], 0, spec, header["package_version"])
            return cls(brain, header["settings"], header["step"], arrays)
        except (UserError, MemoryError, PermissionError):
            raise
        except Exception as error:  # zipfile, NumPy and json have a dozen ways to say so
            raise DamagedCheckpoint(
                f"{path} is damaged ({error}). Use another checkpoint."
            ) from error

    def check_fits(self, brain: Brain, settings: dict[str, Any], source: Path) -> None:
        """Refuses another game or network, so that nothing is ever re-initialised in silence."""
        if not self.brain.is_shaped_like(brain):
            raise UserError(
                f"{source} was trained with {describe_spec(self.brain.spec)}, but the game now has "
                f"{describe_spec(brain.spec)}. Change the game back, or start a new run."
            )
        then, now = _shaping_settings(self.settings), _shaping_settings(settings)
        for key in then:
            if key in now and then[key] != now[key]:
                raise UserError(
                    f"{source} was trained with {key}: {json.dumps(then[key])}, but it is now "
                    f"{json.dumps(now[key])}. Change it back, or start a new run."
                )

    def restore(self, variables: Sequence[Any], source: Path) -> None:
        for variable in variables:
            stored = self.arrays.get(variable.path)
            if stored is None or stored.shape != tuple(variable.shape):
                raise UserError(
                    f"{source} has no {variable.path} of shape {list(variable.shape)}, so it is "
                    "from another network. Use its settings, or start a new run."
                )
            variable.assign(stored)


def _shaping_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Those that decide which weights there are and what they mean."""
    network = dict(settings["network_settings"])
    del network["deterministic"]
    network["memory"] = network["memory"] and {"memory_size": network["memory"]["memory_size"]}
    return {
        "trainer_type": settings["trainer_type"],
        "shared_critic": settings["hyperparameters"].get("shared_critic", False),
        **network,
    }


def _sensor_to_json(sensor: ObservationSpec) -> dict[str, Any]:
    return {
        "name": sensor.name,
        "shape": sensor.shape,
        "dimension_properties": sensor.dimension_property,
        "type": sensor.observation_type.value,
    }


def _sensor_from_json(data: dict[str, Any]) -> ObservationSpec:
    properties = tuple(map(DimensionProperty, data["dimension_properties"]))
    return ObservationSpec(
        tuple(data["shape"]), properties, ObservationType(data["type"]), data["name"]
    )
