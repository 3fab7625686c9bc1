"""Builds the settings of a run from a preset, the user's file and the flags, in that order."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from brainforge.config.errors import UserError
from brainforge.config.fitted import Written, with_room_for_fit
from brainforge.config.legacy.flat_format import convert_if_flat
from brainforge.config.legacy.side_files import refuse_side_file
from brainforge.config.messages import explain, locate
from brainforge.config.section import deep_merge, section_of
from brainforge.config.sections.behavior import inherits
from brainforge.config.sections.hyperparameters import keys_of
from brainforge.config.sections.run import EnvSettings
from brainforge.config.settings import RunSettings
from brainforge.config.yaml_file import as_if_written, read_yaml

logger = logging.getLogger(__name__)

PRESETS = {path.stem: path for path in Path(__file__).with_name("presets").glob("*.yaml")}
"""The path of each built-in scene's settings."""

EVERY_BEHAVIOR = "every_behavior"
"""The section of the overrides that reaches all behaviours, listed or not."""


def load_settings(
    source: Path | Mapping[str, Any] | None,
    overrides: Mapping[str, Any] | None = None,
    *,
    preset: Path | None = None,
) -> RunSettings:
    """Return the validated settings, or raise a `UserError` that says what to fix and where.

    `overrides` has the shape of a file, plus `EVERY_BEHAVIOR`:

        load_settings(source, {"env_settings": {"seed": 1}, EVERY_BEHAVIOR: {"max_steps": 1000}})
    """
    overrides = overrides or {}
    data, retired = _read(source) if source else ({}, {})
    if not (source or preset or overrides.keys() & {"behaviors", "default_settings"}):
        overrides = {"preset": "tuned", **overrides}
    sections = {key: value for key, value in overrides.items() if key != EVERY_BEHAVIOR}
    written = Written(deep_merge(data, sections), overrides.get(EVERY_BEHAVIOR, {}))
    if written.file.get("preset"):
        data = with_room_for_fit(data)
    elif preset:
        data = _lay_over_preset(data, read_yaml(preset))
    data = _apply_overrides(data, overrides)
    try:
        settings = RunSettings.model_validate(data)
    except ValidationError as error:
        raise UserError(explain(error, data)) from error

    settings.remember(written, retired)
    _check_players(settings.env_settings, data, has_scene=bool(preset))
    return _resolve_resume(settings, overrides.get("checkpoint_settings", {}))


def _check_players(players: EnvSettings, data: dict[str, Any], has_scene: bool) -> None:
    starts_players = bool(players.env_path or players.gym or has_scene)
    if players.num_envs == "auto" and not starts_players:
        raise UserError(
            f"{locate(('env_settings', 'num_envs'), data)}: auto starts players to measure them. "
            "Give a build with --env, or the number of players that you start yourself."
        )
    if players.listen and starts_players:
        raise UserError(
            f"{locate(('env_settings', 'listen'), data)}: this is for players that others start. "
            "Leave it out, or leave out --env, --scene and --gym."
        )


def _read(source: Path | Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    if isinstance(source, Mapping):
        return as_if_written(source), {}
    data = read_yaml(source)
    refuse_side_file(data, source)
    return convert_if_flat(data, source)


def _lay_over_preset(data: dict[str, Any], preset: dict[str, Any]) -> dict[str, Any]:
    """Merge the user's file into a scene's preset. Even the user's defaults override it."""
    [(name, tuned)] = preset["behaviors"].items()
    defaults, listed = section_of(data, "default_settings"), section_of(data, "behaviors")
    if listed and name not in listed:
        message = "The scene's behaviour is %r, so the settings of %s have no effect. Rename them."
        logger.warning(message, name, ", ".join(map(repr, listed)))
    if not inherits(listed.get(name)):
        defaults = {}
    trainer_type = {**tuned, **defaults, **section_of(listed, name)}.get("trainer_type", "ppo")
    if not section_of(tuned, "hyperparameters").keys() <= keys_of(trainer_type):
        del tuned["hyperparameters"]  # They were tuned for another algorithm.
    return deep_merge(preset | {"behaviors": {name: _without(tuned, defaults)}}, data)


def _without(base: Mapping[str, Any], written: Mapping[str, Any]) -> dict[str, Any]:
    """Return the part of `base` that `written` does not set."""
    return {
        key: _without(value, written[key]) if key in written else value
        for key, value in base.items()
        if key not in written or (isinstance(value, Mapping) and isinstance(written[key], Mapping))
    }


def _apply_overrides(data: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    sections = dict(overrides)
    if update := sections.pop(EVERY_BEHAVIOR, None):
        if listed := section_of(data, "behaviors"):
            for_all = dict.fromkeys(listed, update)
            sections["behaviors"] = deep_merge(for_all, sections.get("behaviors", {}))
        if data.get("default_settings") is not None or not data.get("behaviors"):
            sections["default_settings"] = update
    return deep_merge(data, sections)


def _resolve_resume(settings: RunSettings, flags: Mapping[str, Any]) -> RunSettings:
    """Drop one of resume and initialize_from: a flag beats the file, and resume wins a tie."""
    given = settings.checkpoint_settings
    if not (given.resume and given.initialize_from):
        return settings
    if "initialize_from" in flags and "resume" not in flags:
        logger.warning("--initialize-from is given, so the file's 'resume' is ignored.")
        kept = given.model_copy(update={"resume": False})
    else:
        logger.warning("Resuming, so initialize_from (%s) is ignored.", given.initialize_from)
        kept = given.model_copy(update={"initialize_from": None})
    return settings.model_copy(update={"checkpoint_settings": kept})
