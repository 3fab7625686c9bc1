"""Refuses, by name, the settings that brainforge reads but cannot train with."""

from brainforge.config.errors import UserError
from brainforge.config.settings import BehaviorSettings, RunSettings


def check_run(settings: RunSettings) -> None:
    """Refuses what is sure to matter. One file often serves several games, so a behaviour's
    keys wait until it appears, unless no behaviour at all could be trained."""
    sections = {"default_settings": settings.default_settings, **settings.behaviors}
    missing = [_missing_keys(name, section) for name, section in sections.items() if section]
    if all(missing):
        _refuse([key for keys in missing for key in keys])


def check_behavior(name: str, settings: BehaviorSettings) -> None:
    _refuse(_missing_keys(name, settings))


def _missing_keys(name: str, settings: BehaviorSettings) -> list[str]:
    keys = ["behavioral_cloning"] if settings.behavioral_cloning else []
    return [f"{name}.{key}" for key in keys]


def _refuse(keys: list[str]) -> None:
    if keys:
        raise UserError(
            f"brainforge cannot train with these settings yet: {', '.join(keys)}. "
            "Take them out, or use mlagents-learn for this configuration."
        )
