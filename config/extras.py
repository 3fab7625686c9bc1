"""Imports an optional library, or says how to install it."""

from importlib import import_module
from types import ModuleType

from brainforge.config.errors import UserError


def require(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(
            f"This needs {module}, but {error.name} is not installed. In brainforge's folder, "
            f'run: pip install ".[{extra}]"'
        ) from error
