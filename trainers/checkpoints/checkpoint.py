"""Reads and writes checkpoints: .npz archives of named arrays and a JSON header, no pickle."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from mlagents_envs import base_env

from brainforge.config.errors import UserError
from brainforge.config.json_policy.policy_file import PolicyFile
from brainforge.config.sections.hyperparameters import TRAINER_TYPES
from brainforge.config.text import describe_spec
from brainforge.trainers.checkpoints.files import replacing, retrying
from brainforge.unity_envs.steps import Brain

FORMAT_VERSION = 1
SUFFIX = ".npz"
MAX_BYTES = 16 << 30

_SIGNAL_SHAPING_KEYS = ("use_actions", "use_vail", "type")
# POCA saves the first only while its KL penalty adapts, and 0.1.0 did not count the second.
_OPTIONAL_VARIABLES = ("kl_factor", "skipped_steps")


class DamagedCheckpoint(UserError):
    """The file cannot be read, so an older checkpoint may be tried."""


@dataclass
class Checkpoint:
    """Holds a behaviour's variables at one step, with all that is needed to build them again."""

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
        with replacing(path, can_wait=True) as file:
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
            with retrying(lambda: np.load(path, allow_pickle=False)) as archive:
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
            sizes = header["actions"]
            actions = base_env.ActionSpec(sizes["continuous"], tuple(sizes["branches"]))
            spec = base_env.BehaviorSpec([_sensor_from_json(s) for s in header["sensors"]], actions)
            brain = Brain(header["behavior"], 0, spec, header["package_version"])
            kept = arrays.pop("policy", None)
            policy = None if kept is None else PolicyFile.parse(kept.tobytes(), path)
            stored = {key: header[key] for key in ("settings", "step", "state")}
            return cls(brain=brain, arrays=arrays, policy=policy, **stored)
        except (UserError, MemoryError, PermissionError):
            raise
        except Exception as error:  # zipfile, NumPy and json raise many kinds for a damaged file.
            raise DamagedCheckpoint(
                f"{path} is damaged ({error}). Use another checkpoint."
            ) from error

    def check_fits(
        self, brain: Brain, settings: dict[str, Any], source: Path, whole: bool = True
    ) -> None:
        """Refuse another game, another actor or, if `whole`, other critics."""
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

    def lacks(self, variable: Any) -> bool:
        return not (self.holds(variable) or variable.name.startswith(_OPTIONAL_VARIABLES))

    def changed_signals(self, settings: dict[str, Any]) -> set[str]:
        """Return the reward signals that have been added, removed or given other networks."""
        then, now = _shaping_signals(self.settings), _shaping_signals(settings)
        return {name for name in then | now if then.get(name) != now.get(name)}

    def restore(self, variables: Sequence[Any], source: Path) -> None:
        for variable in variables:
            if self.holds(variable):
                variable.assign(self.arrays[variable.path])
            elif self.lacks(variable):
                raise UserError(
                    f"{source} has no {variable.path} of shape {list(variable.shape)}, so it is "
                    "from another network. Use its settings, or start a new run."
                )


def saved_step(path: Path) -> int:
    """Return a checkpoint's step without reading its weights, or 0 if it cannot be read."""
    with suppress(Exception), np.load(path, allow_pickle=False) as archive:
        return int(json.loads(archive["header"].item())["step"])
    return 0


def _shaping_settings(settings: dict[str, Any], whole: bool) -> dict[str, Any]:
    """Return the settings that decide which weights there are and what they mean."""
    kind, network = settings["trainer_type"], _shaping_network(settings["network_settings"])
    if not whole:
        return {"trainer_type": _first_with_same_actor(kind)} | network
    # A plug-in's code is not imported here, so it is checked for the keys of any built-in class.
    bases = {base for built_in in TRAINER_TYPES.values() for base in built_in.__mro__}
    keys = {key for base in bases for key in getattr(base, "shaping_keys", ())}
    # An older file lacks the keys that its algorithm has gained since.
    defaults = TRAINER_TYPES[kind]().model_dump() if kind in TRAINER_TYPES else {}
    written = (defaults | settings["hyperparameters"]).items()
    return {"trainer_type": kind} | network | {key: value for key, value in written if key in keys}


def _shaping_signals(settings: dict[str, Any]) -> dict[str, dict[str, Any]]:
    signals = {}
    for name, signal in settings["reward_signals"].items():
        network = _shaping_network(signal["network_settings"]) if name != "extrinsic" else {}
        signals[name] = network | {key: signal.get(key) for key in _SIGNAL_SHAPING_KEYS}
    return signals


def _first_with_same_actor(trainer_type: str) -> str:
    heads = {name: settings.actor_head for name, settings in TRAINER_TYPES.items()}
    return next((name for name in heads if heads[name] == heads.get(trainer_type)), trainer_type)


def _shaping_network(network: dict[str, Any]) -> dict[str, Any]:
    memory = network["memory"] and _without(network["memory"], "sequence_length")
    return {"layer_norm": False} | _without(network, "deterministic") | {"memory": memory}


def _without(section: dict[str, Any], left_out: str) -> dict[str, Any]:
    return {key: value for key, value in section.items() if key != left_out}


def _sensor_to_json(sensor: base_env.ObservationSpec) -> dict[str, Any]:
    return {
        "name": sensor.name,
        "shape": sensor.shape,
        "dimension_properties": sensor.dimension_property,
        "type": sensor.observation_type.value,
    }


def _sensor_from_json(data: dict[str, Any]) -> base_env.ObservationSpec:
    properties = tuple(map(base_env.DimensionProperty, data["dimension_properties"]))
    kind = base_env.ObservationType(data["type"])
    return base_env.ObservationSpec(tuple(data["shape"]), properties, kind, data["name"])
