"""Runs the `brainforge` command in a hidden Windows console, where streams differ from pipes.

As a script, this file is the console's first process, which plays the part of the user.
"""

import ctypes
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

_STANDARD_OUTPUT, _SECONDS = -11, 240


def run_in_console(folder, *arguments, ctrl_c_at=""):
    """Return the exit code and the screen's text. Ctrl-C is pressed once it shows `ctrl_c_at`."""
    result = folder / "console.json"
    command = [sys.executable, "-P", __file__, result, ctrl_c_at, *map(str, arguments)]
    subprocess.run(command, cwd=folder, creationflags=subprocess.CREATE_NO_WINDOW, check=True)
    return json.loads(result.read_text())


def _screen():
    kernel, text, count = (
        ctypes.windll.kernel32,
        ctypes.create_unicode_buffer(1 << 16),
        ctypes.c_ulong(),
    )
    output = ctypes.c_void_p(kernel.GetStdHandle(_STANDARD_OUTPUT))
    kernel.ReadConsoleOutputCharacterW(output, text, len(text), 0, ctypes.byref(count))
    return " ".join(text[: count.value].split())


def _play_the_user(result, ctrl_c_at, *arguments):
    ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)  # A parent may have disabled Ctrl-C.
    signal.signal(signal.SIGINT, lambda *_: None)
    process = subprocess.Popen([sys.executable, "-m", "brainforge", *arguments])
    deadline = time.monotonic() + _SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        if ctrl_c_at and ctrl_c_at in _screen():
            ctrl_c_at = ""
            ctypes.windll.kernel32.GenerateConsoleCtrlEvent(signal.CTRL_C_EVENT, 0)
        time.sleep(0.1)
    process.kill()
    Path(result).write_text(json.dumps([process.wait(), _screen()]))


if __name__ == "__main__":
    _play_the_user(*sys.argv[1:])
