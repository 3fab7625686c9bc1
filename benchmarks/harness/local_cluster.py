"""Starts a real Ray cluster of several nodes on this machine's loopback. The tests use it too."""

import itertools
import tempfile
from contextlib import ExitStack, chdir, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

import psutil

from brainforge.trainers.cluster.loopback import fresh_token, loopback_node
from brainforge.unity_envs.players.watchdog import kill_with_descendants, with_descendants

# A node counts as lost once it has missed six checks: after about 3 s, where Ray takes 15 or more.
_QUICK_HEALTH_CHECKS = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 500,
    "health_check_failure_threshold": 6,
}


class LocalNode(NamedTuple):
    """One node of a `LocalCluster`."""

    name: str
    id: str
    process: psutil.Process  # All of the node's other processes descend from this one.
    folder: Path  # its working directory, which holds its temporary files too


class LocalCluster:
    """A cluster whose token is inherited by processes that start within it, so they can join.

    with LocalCluster(head_cpus=1) as cluster:
        second = cluster.add_node(cpus=1)
        ...  # brainforge train --ray-address {cluster.address}
        cluster.kill_node(second)
    """

    def __init__(self, head_cpus: int = 1) -> None:
        self._numbers = itertools.count(1)
        with ExitStack() as self._stack:
            self._stack.enter_context(fresh_token())
            self.head = self._start("head", head_cpus, _system_config=_QUICK_HEALTH_CHECKS)
            self._stack = self._stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def add_node(self, cpus: int = 1) -> LocalNode:
        return self._start(f"node-{next(self._numbers)}", cpus, gcs_address=self.address)

    def kill_node(self, node: LocalNode) -> None:
        """Kill a node as a power cut would: all its processes halt before any can say goodbye."""
        halted: set[psutil.Process] = set()
        while running := with_descendants([node.process]) - halted:
            for process in running:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            halted |= running
        kill_with_descendants(halted)

    def _start(self, name: str, cpus: int, **options: Any) -> LocalNode:
        folder = self._stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        starting = loopback_node({"TMPDIR": folder}, node_name=name, num_cpus=cpus, **options)
        with chdir(folder):
            node = self._stack.enter_context(starting)
        self.address = node.address
        return LocalNode(name, node.id, psutil.Process(node.pid), Path(folder))
