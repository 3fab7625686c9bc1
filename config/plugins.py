"""Finds the class that a setting names, by import path or entry point.

Importing runs code, so settings that name a class can be read only inside `trusting()`. Code that
reads a stored file is therefore safe by default. Inside `without_importing()`, they are checked as
far as they can be without their code.
"""

import math
import os
import pkgutil
import sys
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import ConfigDict, SerializationInfo, create_model, model_serializer

from brainforge.config.errors import UserError
from brainforge.config.section import Section, describe, list_options

Kind = Literal["algorithms", "encoders", "reward_signals"]
"""A kind of plug-in. Its entry points are in the group `brainforge.<kind>`."""
Settings = TypeVar("Settings", bound=Section)

_is_trusted = ContextVar("is_trusted", default=False)
_not_imported: ContextVar[set[str] | None] = ContextVar("not_imported", default=None)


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


@contextmanager
def without_importing() -> Iterator[set[str]]:
    """Import no plug-in inside, trusted or not, and collect the names of those that are met."""
    names: set[str] = set()
    token = _not_imported.set(names)
    try:
        yield names
    finally:
        _not_imported.reset(token)


def settings_class(
    kind: Kind, name: Any, base: type[Settings], built_in: Collection[str] = ()
) -> type[Settings]:
    """Return the plug-in's `Settings` class, or raise a `ValueError` that says what is wrong."""
    if not (isinstance(name, str) and (":" in name or name in _installed(kind))):
        options = list_options(str(name), [*built_in, *_installed(kind), "your own module:Class"])
        raise ValueError(f"{describe(name)} is not a choice. {options}")
    if (not_imported := _not_imported.get()) is not None:
        not_imported.add(name)
        return _stand_in(base)
    if not _is_trusted.get():
        raise UserError(
            f"The stored settings name the code {name!r}, and importing it would run it. If you "
            "trust it, give --trust-code (in Python, trust_code=True). The .onnx files need none."
        )
    try:
        plugin = plugin_class(kind, name)
    except Exception as error:  # whatever the user's module raises
        raise BadPlugin(f"cannot import {name!r} {_explain_import(error)}") from error
    if not isinstance(plugin, type):
        raise BadPlugin(f"{name!r} is not a class. Name one as module:Class.")
    settings = getattr(plugin, "Settings", base)
    if not (isinstance(settings, type) and issubclass(settings, base)):
        raise BadPlugin(f"the Settings of {name!r} must be a subclass of {base.__name__}.")
    return settings


class _Unchecked(Section):
    """Takes any key, and dumps only what was written: a plug-in has its own keys and defaults."""

    model_config = ConfigDict(extra="allow")

    @model_serializer
    def _dump_written(self, info: SerializationInfo) -> dict[str, Any]:
        keys = self.model_fields_set & set(info.include or self.model_fields_set)
        return {str(key): value for key, value in self if key in keys}


@cache
def _stand_in(base: type[Section]) -> Any:
    # NaN is neither above nor below any number, so an unknown default refuses no written value.
    unknown: dict[str, Any] = {
        key: (Annotated[field.annotation, field], math.nan)
        for key, field in base.model_fields.items()
        if isinstance(field.default, int | float)
    }
    return create_model(base.__name__, __base__=(_Unchecked, base), **unknown)


def _explain_import(error: Exception) -> str:
    cause = f"({type(error).__name__}: {error})"
    frames = traceback.extract_tb(error.__traceback__)
    if module := next((frame for frame in frames if frame.name == "<module>"), None):
        return f"{cause}. Its own code fails, at {module.filename}, line {module.lineno}."
    if isinstance(error, ImportError):
        return f"{cause}. Install its package, or start in the folder that holds its module."
    return f"{cause}. Correct the module, or its name here."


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
