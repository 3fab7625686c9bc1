"""Waits for a condition, and tells whether a process still runs."""

import time
from contextlib import suppress

import psutil


def wait_until(condition, seconds=30, pause=0.002):
    """Return the condition's first true value, or fail once `seconds` have passed."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"The condition was not met within {seconds} s."
        time.sleep(pause)
    return result


def is_alive(process):
    """Return whether a `psutil.Process`, or the process with this id, runs and is no zombie."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(process) if isinstance(process, int) else process
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
