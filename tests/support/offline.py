"""A plug-in that runs the tests marked `ray` in a network namespace with only loopback.

A file's marked tests run together in a second pytest there, and its reports are replayed here.
Where the machine allows no namespace, they run in place.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import pytest

_REPORTS = "BRAINFORGE_OFFLINE_REPORTS"
# As `ip link set lo up` does, which not every machine has. Then it runs its arguments.
_LOOPBACK_UP = """
import fcntl, os, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
os.execv(sys.argv[1], sys.argv[1:])
"""


def is_offline():
    """Whether this process has no network but loopback."""
    return [name for _, name in socket.if_nameindex()] == ["lo"]


def strays():
    """The namespace's tries to reach an address beyond loopback, and its datagrams, such as DNS."""
    rows = [line.split() for line in Path("/proc/net/snmp").read_text().splitlines()]
    counters = dict(line.split() for line in Path("/proc/net/snmp6").read_text().splitlines())
    for names, values in zip(rows[::2], rows[1::2], strict=True):
        counters |= {names[0] + name: value for name, value in zip(names, values, strict=True)}
    watched = ("Ip:OutNoRoutes", "Ip6OutNoRoutes", "Udp:OutDatagrams", "Udp6OutDatagrams")
    return sum(int(counters[name]) for name in watched)


@cache
def namespace():
    """What to put before a command to give it a namespace of its own, or None."""
    if shutil.which("unshare"):
        for flags in ("-n", "-rn"):
            prefix = ["unshare", flags, sys.executable, "-c", _LOOPBACK_UP]
            if not subprocess.run([*prefix, shutil.which("true")], capture_output=True).returncode:
                return prefix
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item, nextitem):
    if _REPORTS in os.environ or not _moves(item) or not namespace():
        return None
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    reports, output = _run_file(item.session, item.path)
    own = [report for report in reports if report.nodeid == item.nodeid]
    if not any(report.when == "teardown" for report in own):  # The second pytest died.
        own.append(pytest.TestReport(item.nodeid, item.location, {}, "failed", output, "call"))
    for report in own:
        item.ihook.pytest_runtest_logreport(report=report)
    item.session._setupstate.teardown_exact(nextitem)  # what earlier tests kept for this one
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


def pytest_configure(config):
    if _REPORTS in os.environ:
        config.pluginmanager.register(_ReportWriter(config, Path(os.environ[_REPORTS])))


class _ReportWriter:
    def __init__(self, config, path):
        self._config, self._path = config, path

    def pytest_runtest_logreport(self, report):
        data = self._config.hook.pytest_report_to_serializable(config=self._config, report=report)
        with self._path.open("a") as file:
            print(json.dumps(data), file=file)


def _moves(item):
    is_skipped = item.get_closest_marker("slow") and not os.environ.get("CI")
    return item.get_closest_marker("ray") and not is_skipped


@cache
def _run_file(session, path):
    config = session.config
    tests = [item.nodeid for item in session.items if item.path == path and _moves(item)]
    with tempfile.NamedTemporaryFile("r") as file:
        done = subprocess.run(
            [*namespace(), sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *tests],
            cwd=config.rootpath,
            env=os.environ | {_REPORTS: file.name},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        read = config.hook.pytest_report_from_serializable
        reports = [read(config=config, data=json.loads(line)) for line in file]
    for report in reports:
        if report.skipped and isinstance(report.longrepr, list):  # JSON has no tuples.
            report.longrepr = tuple(report.longrepr)
    return reports, done.stdout
