"""Reads the flat trainer_config.yaml of ML-Agents 0.3 to 0.16 into today's shape."""

import logging
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from brainforge.config.errors import UserError
from brainforge.config.legacy.flat_section import (
    FLAT_ONLY_KEYS,
    NESTING_KEYS,
    FlatSection,
    check_keys,
)
from brainforge.config.messages import explain, locate
from brainforge.config.settings import DEFAULT_BRAIN, RunSettings

logger = logging.getLogger(__name__)

_RETIRED_TRAINERS = ("imitation", "online_bc", "offline_bc")


def convert_if_flat(data: dict[str, Any], path: Path) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the data in today's shape, and an error for each brain whose trainer is gone."""
    written = {key: value for key, value in data.items() if key not in RunSettings.model_fields}
    if data.keys() & {"behaviors", "default_settings"} or not _is_flat(written, path):
        return data, {}

    own = {name: _follow(name, written) for name in written}
    sections, retired = {}, {}
    for name, keys in own.items():
        # Unlike today's merge, this is shallow: a brain's reward_signals replace the default's.
        keys = {key: v for key, v in own.get(DEFAULT_BRAIN, {}).items() if key not in keys} | keys
        try:
            check_keys(own[name])
            if (trainer := str(keys.get("trainer")).lower()) in _RETIRED_TRAINERS:
                retired[name] = (
                    f"{locate((name, 'trainer'), {name: keys})}: the trainer {trainer!r} no longer "
                    "exists. The nearest today is 'behavioral_cloning', beside PPO or SAC."
                )
            else:
                sections[name] = FlatSection(keys)
        except ValidationError as error:
            raise UserError(explain(error, {name: keys}, below=(name,))) from error
    if not sections:
        raise UserError(next(iter(retired.values())))

    logger.info("%s", _describe_reading(path, sections.values(), retired))
    modern = {key: value for key, value in data.items() if key not in written}
    if default := sections.pop(DEFAULT_BRAIN, None):
        modern["default_settings"] = default.nested()
    modern["behaviors"] = {
        name: section.nested() | {"inherit_defaults": False} for name, section in sections.items()
    }
    return modern, retired


def _is_flat(sections: Mapping[str, Any], path: Path) -> bool:
    keys = {key for value in sections.values() if isinstance(value, Mapping) for key in value}
    if keys & NESTING_KEYS:
        raise UserError(
            f"{path} has settings in today's form, but no 'behaviors' section. Indent each "
            "behaviour under a line 'behaviors:', and put shared keys under 'default_settings:'."
        )
    return DEFAULT_BRAIN in sections or bool(keys & FLAT_ONLY_KEYS)


def _follow(name: str, sections: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keys of a section, which may be empty or give only the name of another."""
    value, seen = sections[name], {name}
    while isinstance(value, str) and value in sections.keys() - seen:
        seen.add(value)
        value = sections[value]
    if value is not None and not isinstance(value, Mapping):
        raise UserError(
            f"{locate((name,), sections)}: should be a brain's indented 'key: value' lines, or "
            "the name of a section that has them. Check the indentation and the spelling."
        )
    return dict(value or {})


def _describe_reading(path: Path, sections: Collection[FlatSection], retired: Collection) -> str:
    line = (
        f"{path} is read as a flat trainer_config.yaml of ML-Agents 0.16 or older; "
        "`brainforge check` prints today's form. max_steps and summary_freq count agent steps: "
        "for a file from before 0.14, multiply them by the number of agents."
    )
    if any(section.counts_updates_by_game_step for section in sections):
        line += " steps_per_update is train_interval / num_update: multiply it likewise."
    if retired:
        line += f" Left out, as their trainers no longer exist: {', '.join(retired)}."
    return line
