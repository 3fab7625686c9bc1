"""Explains an exception to the user, and blames the right party: them, a library or brainforge."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from traceback import walk_tb
from types import FrameType
from typing import NamedTuple

from pydantic import ValidationError

from brainforge.config.errors import UserError

_LONGEST_TEXT = 800
_STANDARD_LIBRARY = Path(os.__file__).parent
_GAME_CLASSES = ("Env", "ParallelEnv", "AECEnv")  # of Gymnasium and PettingZoo
_WHAT_IS_LEFT = "If it was training, --resume continues from what was saved."


class _Call(NamedTuple):
    frame: FrameType
    line: int

    @property
    def package(self) -> str:
        return _package(self.frame.f_globals.get("__name__", ""))

    @property
    def file(self) -> Path:
        return Path(self.frame.f_code.co_filename)

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"


def explain(error: BaseException) -> str:
    """Return the message for an exception that was caught in brainforge."""
    causes = list(_causes(error))
    calls = [_Call(*call) for cause in causes for call in walk_tb(cause.__traceback__)]
    own = next((call for call in reversed(calls) if _is_users(call)), None)
    library = _unloadable_library(calls, own)
    if isinstance(error, UserError):
        if own and library:  # A plug-in is the first to import TensorFlow.
            return f"{error}\n{_explain_library(library, causes)}"
        is_news = own and str(own) not in str(error)
        return f"{error}\nIt comes from {own}." if is_news else str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory. Lower buffer_size, or the number of agents."
    if library:
        return _explain_library(library, causes)

    what = describe_error(error)
    if own and any(call.package == "brainforge" for call in calls[calls.index(own) :]):
        return (
            f"A call to brainforge from {own} failed ({what}). Check its arguments, and if they "
            f"are right, please report this. {_WHAT_IS_LEFT}"
        )
    if own:
        return f"Your code failed at {own} ({what}). --debug prints the traceback. {_WHAT_IS_LEFT}"
    if isinstance(error, OSError):
        return f"{error}. Check the path, its permissions and the free space."
    if isinstance(error, ImportError) and _package(error.name or "") not in ("", "brainforge"):
        return _explain_library(str(error.name), causes)
    return (
        f"brainforge failed ({what}). Please report this, with the traceback that --debug prints. "
        f"{_WHAT_IS_LEFT}"
    )


def describe_error(error: BaseException) -> str:
    """Return the error's type and text. A long text loses its middle: the cause is often last."""
    text, half = " ".join(str(error).split()), _LONGEST_TEXT // 2
    if len(text) > _LONGEST_TEXT:
        text = f"{text[:half]} [...] {text[-half:]}"
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield the error, and then each error that it was raised from."""
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        yield error
        if isinstance(error, ValidationError):  # It holds what a plug-in raised on its import.
            raised = (fault.get("ctx", {}).get("error") for fault in error.errors())
            error = next((e for e in raised if isinstance(e, BaseException) and e.__cause__), None)
        else:
            error = error.__cause__


def _is_users(call: _Call) -> bool:
    """Return whether this is a file of the user's, or an installed plug-in or game."""
    if call.package == "brainforge" or not call.file.is_file():
        return False
    if not _is_installed(call.file):
        return not call.file.is_relative_to(_STANDARD_LIBRARY)
    kind = type(call.frame.f_locals.get("self"))
    return _package(kind.__module__) == call.package and any(
        _package(base.__module__) == "brainforge" or base.__name__ in _GAME_CLASSES
        for base in kind.__mro__
    )


def _unloadable_library(calls: list[_Call], own: _Call | None) -> str | None:
    """Return the installed package that failed while it was imported, if one did."""
    later = calls[calls.index(own) :] if own else calls
    imports = (call for call in later if call.frame.f_code.co_name == "<module>")
    installed = (call.package for call in imports if _is_installed(call.file))
    return next((package for package in installed if package != "brainforge"), None)


def _explain_library(name: str, causes: list[BaseException]) -> str:
    cure = "Reinstall it, best in a new virtual environment."
    if sys.platform == "win32" and any("DLL" in str(cause) for cause in causes):
        cure = "Install the latest Microsoft Visual C++ Redistributable (x64), or reinstall it."
    return f"The library {name} cannot be loaded ({describe_error(causes[-1])}). {cure}"


def _is_installed(file: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(file.parts)


def _package(module: str) -> str:
    return module.partition(".")[0]
