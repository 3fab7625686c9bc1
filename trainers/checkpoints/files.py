"""Writes files so that a crash, a full disk or another program leaves the old version whole.

Windows refuses to replace, move or delete a file that any program has open, as TensorBoard,
OneDrive, a virus scanner or Unity's importer may. That must never end a run.
"""

import json
import logging
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from brainforge.config.errors import UserError

logger = logging.getLogger(__name__)

PARTIAL = ".partial"
WAITING = "%new"  # No behaviour's file can have this in its name, since % is escaped there.
_RETRY_SECONDS = (0.01, 0.05, 0.2, 0.5)

Result = TypeVar("Result")


@contextmanager
def replacing(path: Path, can_wait: bool = False) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` once all of it is on the disk.

    If `path` is in use and the file `can_wait`, it waits beside it until `catch_up`.
    """
    partial = path.with_name(f"{path.name}{PARTIAL}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            (_replace_or_wait if can_wait else _replace)(partial, path)
        finally:
            remove(partial)
    except OSError as error:
        raise UserError(
            f"Cannot write {path}: {error.strerror}. Earlier files are unharmed. Free some space, "
            "check the permissions or close the program that has it open, then try again."
        ) from error


def write_atomically(path: Path, data: bytes, can_wait: bool = False) -> None:
    with replacing(path, can_wait) as file:
        file.write(data)


def write_json(path: Path, data: Mapping[str, Any]) -> None:
    write_atomically(path, json.dumps(data, indent=4).encode(), can_wait=True)


def waiting_for(path: Path) -> Path:
    return path.with_stem(path.stem + WAITING)


def catch_up(run: Path) -> list[Path]:
    """Put the run's waiting files in their places, and return those that still cannot be."""
    left = []
    for waiting in [*run.glob(f"*{WAITING}.*"), *run.glob(f"*/*{WAITING}.*")]:
        try:
            waiting.replace(waiting.with_stem(waiting.stem.removesuffix(WAITING)))
        except PermissionError:
            left.append(waiting)
    return left


def remove(path: Path) -> bool:
    """Delete a file unless it is in use, and return whether it is gone."""
    with suppress(PermissionError):
        path.unlink(missing_ok=True)
    return not path.exists()


def move(path: Path, target: Path) -> None:
    """Move a file, or copy it if it is in use."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        _replace(path, target)
    except PermissionError:
        shutil.copy2(path, target)


def retrying(action: Callable[[], Result]) -> Result:
    """Repeat an action while its file is in use. Most programs hold one only for a moment."""
    for seconds in _RETRY_SECONDS:
        with suppress(PermissionError):
            return action()
        time.sleep(seconds)
    return action()


def _replace(source: Path, target: Path) -> None:
    retrying(lambda: source.replace(target))


def _replace_or_wait(partial: Path, path: Path) -> None:
    try:
        _replace(partial, path)
    except PermissionError:
        _warn_once(path)
        with suppress(PermissionError):  # If that is in use too, the next save makes up for it.
            _replace(partial, waiting_for(path))
    else:
        remove(waiting_for(path))


@cache
def _warn_once(path: Path) -> None:
    logger.warning("Another program has %s open. It will be brought up to date later.", path)
