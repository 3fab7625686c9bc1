"""Finds the class that a setting names, by import path or entry point.

Importing runs code, so settings that name a class can be read only inside `trusting()`. Code that
reads a stored file is therefore safe by default.
"""

import os
import pkgutil
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Literal, TypeVar

from brainforge.config.errors import UserError
from brainforge.config.section import Section, describe, list_options

Kind = Literal["algorithms", "encoders", "reward_signals"]
"""A kind of plug-in. Its entry points are in the group `brainforge.<kind>`."""
Settings = TypeVar("Settings", bound=Section)

_is_trusted = ContextVar("is_trusted", default=False)


class BadPlugin(ValueError):
    """Raised for a plug-in that cannot be imported, or is not the right kind of class."""


@contextmanager
def trusting(is_trusted: bool = True) -> Iterator[None]:
    """Allow, or forbid, the settings that are validated inside to import the code they name."""
    token = _is_trusted.set(is_trusted)
    try:
        yield
    finally:
        _is_trusted.reset(token)


def settings_class(
    kind: Kind, name: Any, base: type[Settings], built_in: Collection[str] = ()
) -> type[Settings]:
    """Return the plug-in's `Settings` class, or raise a `ValueError` that says what is wrong."""
    if not (isinstance(name, str) and (":" in name or name in _installed(kind))):
        options = list_options(str(name), [*built_in, *_installed(kind), "your own module:Class"])
        raise ValueError(f"{describe(name)} is not a choice. {options}")
    if not _is_trusted.get():
        raise UserError(
            f"The stored settings name the code {name!r}, and importing it would run it. If you "
            "trust it, give --trust-code (in Python, trust_code=True). The .onnx files need none."
        )
    try:
        plugin = plugin_class(kind, name)
    except Exception as error:  # whatever the user's module raises
        raise BadPlugin(
            f"cannot import {name!r} ({type(error).__name__}: {error}). Install its package, or "
            "start in the folder that holds its module."
        ) from error
    if not isinstance(plugin, type):
        raise BadPlugin(f"{name!r} is not a class. Name one as module:Class.")
    settings = getattr(plugin, "Settings", base)
    if not (isinstance(settings, type) and issubclass(settings, base)):
        raise BadPlugin(f"the Settings of {name!r} must be a subclass of {base.__name__}.")
    return settings


def plugin_class(kind: Kind, name: str) -> Any:
    """Import a plug-in. `name` must come from validated settings, as trust is not checked here."""
    os.environ["KERAS_BACKEND"] = "tensorflow"  # The module is the first to import Keras.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if ":" not in name:
        return _installed(kind)[name].load()
    allow_imports_from_working_folder()
    return pkgutil.resolve_name(name)


def allow_imports_from_working_folder() -> None:
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)  # last, so that no file there shadows a library


def _installed(kind: Kind) -> dict[str, Any]:
    return {entry.name: entry for entry in entry_points(group=f"brainforge.{kind}")}
