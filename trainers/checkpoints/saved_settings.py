"""Completes the settings of a resumed run with those that it saved, and tells what has changed."""

import json
import logging
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from brainforge.config.errors import UserError
from brainforge.config.loading import EVERY_BEHAVIOR, PRESETS, load_settings
from brainforge.config.plugins import trusting
from brainforge.config.section import section_of
from brainforge.config.sections.behavior import BehaviorSettings
from brainforge.config.settings import RunSettings
from brainforge.config.yaml_file import read_yaml
from brainforge.trainers.checkpoints.checkpoint import SUFFIX
from brainforge.trainers.checkpoints.run_folder import CONFIGURATION, read_status
from brainforge.unity_envs.players.launch import find_build

logger = logging.getLogger(__name__)

_BEHAVIOR_SECTIONS = ("default_settings", "behaviors")
_MACHINE_SECTIONS = ("engine_settings", "torch_settings")
# A game also writes into its own folder while it runs, as ML-Agents does with its timers.
_BUILT_FILES = ("globalgamemanagers", "data.unity3d", "level*", "*.assets", "Managed/*.dll")


def with_saved_settings(settings: RunSettings, scene: str | None) -> tuple[RunSettings, str | None]:
    """Return the settings and the scene, with a resumed run's own for whatever is not given."""
    options = settings.checkpoint_settings
    path = options.folder / CONFIGURATION
    if not (options.resume and path.is_file() and any(options.folder.glob(f"*/*{SUFFIX}"))):
        return settings, scene
    saved, notes = read_yaml(path), read_status(options.folder).get("metadata", {})
    given = {key: value for key, value in settings.written.file.items() if value is not None}
    given.pop("checkpoint_settings", None)
    given.setdefault("environment_parameters", saved.get("environment_parameters"))
    if not given.keys() & _BEHAVIOR_SECTIONS:
        given |= _saved_behaviors(saved, path, is_fitted=bool(notes.get("preset")))
        given["preset"] = notes.get("preset", given.get("preset"))
    if not options.inference:  # That is for watching, in the Editor unless a game is named.
        given["env_settings"], scene = _game(saved, notes.get("scene"), given, scene)
        for key in _MACHINE_SECTIONS:
            given[key] = {**section_of(saved, key), **section_of(given, key)}
    with trusting():  # Only the parts that the user has given can name code.
        flags = {EVERY_BEHAVIOR: settings.written.flags}
        completed = load_settings(given, flags, preset=PRESETS.get(scene or ""))
    return completed.model_copy(update={"checkpoint_settings": options}), scene


def _saved_behaviors(saved: Mapping[str, Any], path: Path, is_fitted: bool) -> dict[str, Any]:
    sections = {key: saved[key] for key in _BEHAVIOR_SECTIONS if saved.get(key)}
    try:
        with trusting(False):
            defaults = load_settings(sections).default_settings
    except UserError as error:
        raise UserError(
            f"--resume cannot take the settings in {path} by itself: they name code to import, or "
            "are damaged. If you trust that file, give it as the YAML."
        ) from error
    if is_fitted and defaults:  # The plain defaults must not override a late behaviour's fit.
        plain = BehaviorSettings().model_dump(mode="json")
        sections["default_settings"] = _differing(defaults.model_dump(mode="json"), plain)
    return sections


def _game(
    saved: Mapping[str, Any], saved_scene: str | None, given: Mapping[str, Any], scene: str | None
) -> tuple[dict[str, Any], str | None]:
    """Return `env_settings` and the scene. Another game takes nothing over from the saved one."""
    old = section_of(saved, "env_settings")
    new = {key: v for key, v in section_of(given, "env_settings").items() if v is not None}
    named = scene, new.get("env_path"), new.get("gym")
    if named not in ((None, None, None), (saved_scene, old.get("env_path"), old.get("gym"))):
        return new, scene
    if str(old.get("gym")).startswith("<"):
        raise UserError("This run's environment was made in Python. Give it again as `gym`.")
    if not any(named) and (game := saved_scene or old.get("env_path") or old.get("gym")):
        logger.info("Resuming in the run's own game, %s.", game)
    return {**old, **new}, saved_scene


def log_changes(before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """List the settings in which a resumed run differs from the configuration that it saved."""
    old, new = dict(flatten(before)), dict(flatten(now))
    for key in old | new:
        if old.get(key) != new.get(key) and not key.startswith("checkpoint_settings."):
            logger.info("Changed: %s, from %s to %s", key, old.get(key, "-"), new.get(key, "-"))


class Fingerprint(NamedTuple):
    checksum: str = ""  # of the build's files, its arguments and its parameters
    is_complete: bool = False  # False if the game can change unseen, as in the Editor


def game_fingerprint(settings: RunSettings, scene: str | None) -> Fingerprint:
    resolved = settings.resolved()
    game, times = resolved["env_settings"], []
    if game["env_path"]:
        with suppress(UserError, OSError):  # On a cluster, only the nodes need the build.
            build = find_build(game["env_path"])
            data = build.with_name(f"{build.stem}_Data")  # Unity's executable itself never changes.
            built = [file for pattern in _BUILT_FILES for file in data.glob(pattern)]
            times = sorted(int(file.stat().st_mtime) for file in (build, *built))
    parts = [scene, game["gym"], game["env_args"], times[-1:], resolved["environment_parameters"]]
    checksum = f"{zlib.crc32(json.dumps(parts).encode()):08x}"
    return Fingerprint(checksum, is_complete=bool(scene) or len(times) > 1)


def flatten(section: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield each setting's dotted key, and its value as text."""
    for key, value in section.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        elif isinstance(value, str):
            yield f"{prefix}{key}", value
        elif value is not None:
            yield f"{prefix}{key}", json.dumps(value, ensure_ascii=False)


def _differing(section: Mapping[str, Any], plain: Any) -> dict[str, Any]:
    return {
        key: _differing(value, plain[key]) if section_of(plain, key) else value
        for key, value in section.items()
        if value != plain.get(key)
    }
