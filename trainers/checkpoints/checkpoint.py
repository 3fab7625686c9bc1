"""The checkpoint file: a NumPy .npz archive of named arrays and one JSON header. No pickle."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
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
from brainforge.config.json_policy.policy_file import PolicyFile
from brainforge.config.text import describe_spec
from brainforge.trainers.checkpoints.files import replacing
from brainforge.unity_envs.steps import Brain

FORMAT_VERSION = 1
SUFFIX = ".npz"
MAX_BYTES = 16 << 30

_SHAPING_KEYS = (
    *("shared_critic", "use_critic", "deviation", "normalize_rewards", "twin_critics"),
    *("use_actions", "use_vail", "type"),
)
_SAME_ACTORS = {"poca": "ppo", "td3": "ddpg", "naf": "ddpg"}


class DamagedCheckpoint(UserError):
    pass


@dataclass
class Checkpoint:
    brain: Brain
    settings: dict[str, Any]  # the behaviour's, resolved
    step: int
    arrays: dict[str, np.ndarray]
    state: dict[str, Any] = field(default_factory=dict)  # episodes, lessons, self-play
    policy: PolicyFile | None = None  # the JSON policy that the actor was made from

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
            "state": self.state,
        }
        policy = {"policy": np.frombuffer(self.policy.content, np.uint8)} if self.policy else {}
        with replacing(path) as file:
            np.savez(file, allow_pickle=False, header=json.dumps(header), **policy, **self.arrays)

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
                if sum(member.file_size for member in archive.zip.infolist()) > MAX_BYTES:
                    raise UserError(
                        f"{path} holds more than {MAX_BYTES >> 30} GiB, the limit for a "
                        "checkpoint. Check that it is the file you meant."
                    )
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
            kept = arrays.pop("policy", None)
            policy = None if kept is None else PolicyFile.parse(kept.tobytes(), path)
            return cls(brain, header["settings"], header["step"], arrays, header["state"], policy)
        except (UserError, MemoryError, PermissionError):
            raise
        except Exception as error:  # zipfile, NumPy and json have a dozen ways to say so
            raise DamagedCheckpoint(
                f"{path} is damaged ({error}). Use another checkpoint."
            ) from error

    def check_fits(
        self, brain: Brain, settings: dict[str, Any], source: Path, whole: bool = True
    ) -> None:
        """Refuses another game, another actor or, if `whole`, any other network."""
        if not self.brain.is_shaped_like(brain):
            raise UserError(
                f"{source} was trained with {describe_spec(self.brain.spec)}, but the game now has "
                f"{describe_spec(brain.spec)}. Change the game back, or start a new run."
            )
        then, now = _shaping_settings(self.settings, whole), _shaping_settings(settings, whole)
        for key in then:
            if key in now and then[key] != now[key]:
                raise UserError(
                    f"{source} was trained with {key}: {json.dumps(then[key])}, but it is now "
                    f"{json.dumps(now[key])}. Change it back, or start a new run."
                )

    def holds(self, variable: Any) -> bool:
        stored = self.arrays.get(variable.path)
        return stored is not None and stored.shape == tuple(variable.shape)

    def restore(self, variables: Sequence[Any], source: Path) -> None:
        for variable in variables:
            if not self.holds(variable):
                raise UserError(
                    f"{source} has no {variable.path} of shape {list(variable.shape)}, so it is "
                    "from another network. Use its settings, or start a new run."
                )
            variable.assign(self.arrays[variable.path])


def _shaping_settings(settings: dict[str, Any], whole: bool) -> dict[str, Any]:
    """Those that decide which weights there are and what they mean."""
    kind, hyperparameters = settings["trainer_type"], settings["hyperparameters"]
    shaping = {"trainer_type": kind if whole else _SAME_ACTORS.get(kind, kind)}
    shaping |= _shaping_network(settings["network_settings"])
    if not whole:
        return shaping
    shaping |= {key: hyperparameters[key] for key in _SHAPING_KEYS if key in hyperparameters}
    shaping["reward_signals"] = sorted(settings["reward_signals"])
    for name, signal in settings["reward_signals"].items():
        own = _shaping_network(signal["network_settings"]) if name != "extrinsic" else {}
        own |= {key: signal[key] for key in _SHAPING_KEYS if key in signal}
        shaping |= {f"reward_signals.{name}.{key}": value for key, value in own.items()}
    return shaping


def _shaping_network(network: dict[str, Any]) -> dict[str, Any]:
    shaping = {"layer_norm": False} | _without(network, "deterministic")  # Some files lack it.
    memory = network["memory"] and _without(network["memory"], "sequence_length")
    return shaping | {"memory": memory}


def _without(section: dict[str, Any], left_out: str) -> dict[str, Any]:
    return {key: value for key, value in section.items() if key != left_out}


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
