"""Finds a build, and starts and ends its processes."""

import itertools
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from brainforge.config.errors import UserError
from brainforge.config.settings import RunSettings
from brainforge.unity_envs.players.watchdog import (
    OWN_GROUP,
    Watchdog,
    kill_with_descendants,
    with_descendants,
)

_SUFFIXES = (".x86_64", ".x86", ".exe", ".app")
_LOG_TAIL_BYTES = 2000


def find_build(given: str, platform: str = sys.platform) -> Path:
    """Return the executable for `--env`: a file, its name without a suffix, or its folder."""
    try:
        return _find_build(Path(given).expanduser().absolute(), platform)
    except (OSError, RuntimeError) as error:
        raise UserError(f"Cannot look for a build at {given} ({error}). Check --env.") from error


def _find_build(path: Path, platform: str) -> Path:
    suffixes = {"win32": [".exe"], "darwin": [".app"]}.get(platform, [".x86_64", ".x86"])
    bare = path.with_suffix("") if path.suffix in _SUFFIXES else path
    tried = list(dict.fromkeys([path, *(Path(f"{bare}{suffix}") for suffix in suffixes), bare]))
    for candidate in tried:
        if executable := _executable_at(candidate):
            return executable

    for suffix in suffixes:  # in turn, since older Linux builds come in both widths
        items = [item for item in _contents(path) if item.suffix.lower() == suffix]
        items = [item for item in items if not item.name.startswith("UnityCrashHandler")]
        builds = list(filter(None, map(_executable_at, items)))
        if len(builds) > 1:
            names = ", ".join(build.name for build in builds)
            raise UserError(f"{path} holds several builds ({names}). Give --env one of them.")
        if builds:
            return builds[0]
    patterns = [*tried, *(path / f"*{suffix}" for suffix in suffixes)]
    raise UserError(
        f"There is no build at {path}. Give --env the executable or its folder. Tried:\n"
        + "\n".join(f"  {pattern}" for pattern in patterns)
    )


def _executable_at(path: Path) -> Path | None:
    if path.is_file():
        return path
    bundle = path / "Contents" / "MacOS"
    files = [bundle / path.stem, *_contents(bundle)]
    return next((file for file in files if file.is_file()), None)


def _contents(folder: Path) -> list[Path]:
    """List a folder without the hidden files that macOS leaves in folders and archives."""
    return sorted(folder.glob("[!.]*")) if folder.is_dir() else []


def scene_command(name: str) -> list[str]:
    # -P keeps the working folder off the import path, where a user's files could shadow ours.
    return [sys.executable, "-P", "-m", "brainforge.unity_envs.scenes", "--scene", name]


class PlayerProcess:
    """Starts a build with Unity's arguments, and tracks every process that it starts."""

    def __init__(
        self,
        command: Sequence[str],
        settings: RunSettings,
        index: int,
        port: int,
        logs: Path,
        watchdog: Watchdog,
        is_main: bool,
    ) -> None:
        engine, extra = settings.engine_settings, settings.env_settings.env_args or []
        arguments = list(command)
        if engine.no_graphics or (engine.no_graphics_monitor and not is_main):
            arguments += ["-nographics", "-batchmode"]
        arguments += ["--mlagents-port", str(port)]
        if "--port" not in extra:  # API-4's flag, though a newer game may have its own use for it
            arguments += ["--port", str(port)]
        self._log = None
        if "-logfile" not in map(str.lower, extra):
            self._log = _unused_log(logs, index)
            arguments += ["-logFile", str(self._log)]
        output = None if settings.debug else subprocess.DEVNULL
        streams: Any = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        try:
            # In a group of its own, so that Ctrl-C reaches only the trainer, which then saves.
            self._process = subprocess.Popen([*arguments, *extra], **streams, **OWN_GROUP)
        except OSError as error:
            raise UserError(
                f"Cannot start {command[0]}: {error.strerror}. Check that it was built for this "
                "operating system, and that it may be executed (chmod +x)."
            ) from error
        self._watchdog = watchdog
        self._tree: set[psutil.Process] = set()
        self.track_descendants()

    def track_descendants(self) -> None:
        """Record the descendants now, since a launcher script may die and leave no trace."""
        if self.exit_code is None:  # or its id may be another's by now
            for process in with_descendants([psutil.Process(self._process.pid)]) - self._tree:
                self._tree.add(process)
                self._watchdog.watch(process)

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    @property
    def held_bytes(self) -> int:
        held = 0
        for process in self._tree:
            with suppress(psutil.Error):
                held += process.memory_info().rss
        return held

    def log_tail(self) -> str:
        """Return the end of the player's log, if any, to append to an error message."""
        if not (self._log and self._log.is_file()):
            return ""
        with self._log.open("rb") as log:
            log.seek(max(0, self._log.stat().st_size - _LOG_TAIL_BYTES))
            lines = log.read().decode(errors="replace").splitlines()[-10:]
        return f"\nThe end of {self._log}:\n  " + "\n  ".join(lines) if lines else ""

    def kill(self, wait: bool = True) -> None:
        kill_with_descendants(self._tree)
        self._process.kill()
        if wait:
            self._process.wait()


def _unused_log(folder: Path, index: int) -> Path:
    """Return a new name for a log, since a player would overwrite an earlier one."""
    names = (f"Player-{index}{f'.{n}' if n else ''}.log" for n in itertools.count())
    return next(path.absolute() for name in names if not (path := folder / name).exists())
