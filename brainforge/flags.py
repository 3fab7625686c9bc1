"""Makes the flags of `mlagents-learn`, and ours, from the settings that they override."""

import argparse
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args, get_origin

from pydantic.fields import FieldInfo

from brainforge.config.errors import UserError
from brainforge.config.loading import EVERY_BEHAVIOR, PRESETS, load_settings
from brainforge.config.plugins import trusting
from brainforge.config.section import choose
from brainforge.config.sections.behavior import BehaviorSettings
from brainforge.config.sections.network import NetworkSettings
from brainforge.config.sections.run import (
    CheckpointSettings,
    EngineSettings,
    EnvSettings,
    TorchSettings,
)
from brainforge.config.settings import RunSettings

logger = logging.getLogger(__name__)


class _Flag(NamedTuple):
    section: tuple[str, ...]
    key: str
    field: FieldInfo


def _flags(model: Any, section: tuple[str, ...], *only: str) -> list[_Flag]:
    return [_Flag(section, key, model.model_fields[key]) for key in only or model.model_fields]


_GROUPS = {
    "training": [
        *_flags(BehaviorSettings, (EVERY_BEHAVIOR,), "max_steps", "max_minutes"),
        *_flags(BehaviorSettings, (EVERY_BEHAVIOR,), "stop_at_reward", "stop_on_plateau"),
        *_flags(NetworkSettings, (EVERY_BEHAVIOR, "network_settings"), "deterministic"),
        *_flags(TorchSettings, ("torch_settings",)),
        *_flags(RunSettings, (), "preset", "debug"),
    ],
    "results": _flags(CheckpointSettings, ("checkpoint_settings",)),
    "players": _flags(EnvSettings, ("env_settings",)),
    "engine": _flags(EngineSettings, ("engine_settings",)),
}
_FLAGS = {flag.key: flag for group in _GROUPS.values() for flag in group}
_SPELLINGS = {
    "env_path": ["--env"],
    "device": ["--device", "--torch-device"],
    "load_model": ["--load"],
    "train_model": ["--train"],
}
_METAVARS = {"gym": "ENV_ID", "num_envs": "N|auto", "listen": "ADDRESS", "ray_address": "ADDRESS"}
_HIDDEN = ("load_model", "train_model")
_REMOVED = ("torch", "tensorflow")


def add_training_flags(parser: argparse.ArgumentParser) -> None:
    """Add the YAML file and the flags of `train`. A flag that is left out overrides nothing."""
    parser.add_argument("config", nargs="?", type=Path, help="The YAML file.")
    _add_groups(parser, "training", "results")
    add_player_flags(parser)
    for name in _REMOVED:
        parser.add_argument(f"--{name}", action="store_true", help=argparse.SUPPRESS)


def add_player_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags that name a game and say how to run it."""
    parser.add_argument(
        "--scene", choices=sorted(PRESETS), help="A built-in scene, with its preset."
    )
    _add_groups(parser, "players", "engine")


def add_flags(parser: argparse._ActionsContainer, *keys: str) -> None:
    """Add single flags of `train`, named by the keys of their settings, such as "seed"."""
    for key in keys:
        text, options = _help(_FLAGS[key]), _value_options(_FLAGS[key])
        parser.add_argument(*_spellings(key), dest=key, default=None, help=text, **options)


def settings_from(options: argparse.Namespace) -> RunSettings:
    """Load a command's settings. The flags override its YAML file and its scene's preset."""
    given = vars(options)
    preset = PRESETS.get(given.get("scene", ""))
    with trusting():  # The user has named this file, and so the code in it.
        settings = load_settings(given.get("config"), overrides_from(options), preset=preset)
    if settings.debug:
        logging.getLogger("brainforge").setLevel(logging.DEBUG)
    else:
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # We report a busy port ourselves.
    return settings


def settings_for(
    config: Path | Mapping[str, Any] | None, scene: str | None, flags: Mapping[str, object]
) -> RunSettings:
    """Load settings for the Python API, where `--run-id first` is written `run_id="first"`."""
    keys = {_spellings(key)[0].removeprefix("--").replace("-", "_"): key for key in _FLAGS}
    try:
        scene = scene and choose(scene, sorted(PRESETS))
        given = {
            keys[choose(name, keys)]: os.fspath(value) if isinstance(value, os.PathLike) else value
            for name, value in flags.items()
        }
    except ValueError as error:
        raise UserError(str(error)) from error
    return settings_from(argparse.Namespace(config=config, scene=scene, **given))


def overrides_from(namespace: argparse.Namespace) -> dict[str, Any]:
    """Return the given flags as nested settings, which `load_settings` checks like a file's."""
    given = {key: value for key, value in vars(namespace).items() if value is not None}
    for name in _REMOVED:
        if given.get(name):
            logger.warning("--%s has no effect: brainforge always trains with TensorFlow.", name)
    if given.get("load_model"):
        given["resume"] = True  # As a flag, it overrides the file's initialize_from.

    overrides: dict[str, Any] = {}
    for flag in _FLAGS.values():
        if flag.key in given:
            section = overrides
            for name in flag.section:
                section = section.setdefault(name, {})
            section[flag.key] = given[flag.key]
    return overrides


def _add_groups(parser: argparse.ArgumentParser, *titles: str) -> None:
    for title in titles:
        add_flags(parser.add_argument_group(title), *(flag.key for flag in _GROUPS[title]))


def _spellings(key: str) -> list[str]:
    return _SPELLINGS.get(key, [f"--{key.replace('_', '-')}"])


def _help(flag: _Flag) -> str:
    if flag.key in _HIDDEN:
        return argparse.SUPPRESS
    if flag.field.default is None or flag.field.annotation is bool:
        return str(flag.field.description)
    return f"{flag.field.description} Default: {flag.field.default}."


def _value_options(flag: _Flag) -> dict[str, Any]:
    annotation = flag.field.annotation
    if annotation is bool:
        return {"action": "store_true"}
    if flag.key == "env_args":
        return {"nargs": argparse.REMAINDER}
    if flag.key in _METAVARS:
        return {"metavar": _METAVARS[flag.key]}
    for choice in (annotation, *get_args(annotation)):  # The Literal may be optional.
        if get_origin(choice) is Literal:
            return {"metavar": "|".join(get_args(choice))}
    return {"metavar": "N"} if annotation in (int, float) else {}
