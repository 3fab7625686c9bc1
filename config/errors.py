"""The one error that users are meant to read, and the import that raises it for a missing extra."""

from importlib import import_module
from types import ModuleType


class UserError(Exception):
    """An error that the user can fix. Its message names the cause and the cure."""


def require(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(
            f"This needs {module}, but {error.name} is not installed. In brainforge's folder, "
            f'run: pip install ".[{extra}]"'
        ) from error
