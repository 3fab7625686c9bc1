"""Runs a small process that kills the players if the trainer dies without ending them.

It reads their process ids from a pipe. Every system closes that pipe when the trainer is gone,
however it went, and that is the signal. Run as a script, this file needs nothing but psutil.
"""

import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import psutil

OWN_GROUP: dict[str, Any] = {
    "start_new_session": True,
    "creationflags": getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
}
"""These options of `Popen` keep our own signals, such as Ctrl-C, from reaching a process."""


class Watchdog:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            **OWN_GROUP,
        )

    def watch(self, process: psutil.Process) -> None:
        assert self._process.stdin
        with suppress(OSError):  # Losing the watchdog must not end the run.
            self._process.stdin.write(b"%d\n" % process.pid)

    def close(self) -> None:
        """Stop the watchdog, once the players have ended."""
        with self._process:
            self._process.kill()


def with_descendants(processes: Iterable[psutil.Process]) -> set[psutil.Process]:
    """Return the running processes and their descendants. psutil detects reused ids."""
    found = set()
    for process in processes:
        with suppress(psutil.Error):
            found.update([process, *process.children(recursive=True)])
    return found


def kill_with_descendants(processes: Iterable[psutil.Process]) -> None:
    for process in with_descendants(processes):
        with suppress(psutil.Error):
            process.kill()


def _watch_until_eof() -> None:
    watched: list[psutil.Process] = []
    for line in sys.stdin:
        watched = [process for process in watched if process.is_running()]
        with suppress(psutil.Error):
            watched.append(psutil.Process(int(line)))
    kill_with_descendants(watched)


if __name__ == "__main__":
    _watch_until_eof()
