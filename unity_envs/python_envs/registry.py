"""Finds the environment that --gym names."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import gymnasium
import yaml

from brainforge.config.errors import UserError
from brainforge.config.plugins import allow_imports_from_working_folder


def find_env_factory(gym: str | Callable[..., Any], arguments: Sequence[str]) -> Callable[[], Any]:
    """Return a function that makes `gym` with the KEY=VALUE `arguments`. An id is tried once."""
    try:
        keywords = dict(map(_read_argument, arguments))
        if callable(gym):
            return partial(gym, **keywords)
        if ":" in gym:
            allow_imports_from_working_folder()
        make = partial(gymnasium.make, gym, **keywords)
        make().close()
    except (gymnasium.error.Error, ImportError, TypeError, ValueError, yaml.YAMLError) as error:
        raise UserError(
            f"Gymnasium cannot make {gym!r}: {str(error).rstrip('.')}. Check --gym and "
            "--env-args. If a module must register it first, write MODULE:ID."
        ) from error
    return make


def _read_argument(argument: str) -> tuple[str, Any]:
    key, equals, text = argument.partition("=")
    if not equals:
        raise ValueError(f"{argument!r} is not KEY=VALUE")
    for number in (int, float):  # YAML would take 1e-3 for text.
        with suppress(ValueError):
            return key, number(text)
    return key, yaml.safe_load(text)
