"""Starts Ray nodes that listen on loopback only, ask for a token, and contact no other address.

Each node belongs to a child process that runs this module until its standard input closes. That
happens however the parent ends, so no part of the node outlives a killed trainer.
"""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from brainforge.config.errors import UserError
from brainforge.unity_envs.players.watchdog import OWN_GROUP, kill_with_descendants

_NODE_VARIABLES = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On Linux too, this is what keeps it to loopback.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_enable_worker_prestart": "0",  # Either prestart would start an idle Python for each core.
    "RAY_prestart_worker_first_driver": "0",
}
_NODE_OPTIONS = {
    "node_ip_address": "127.0.0.1",
    "session_name": "ray",  # It is short because a socket's path holds only about 100 bytes.
    "object_store_memory": 256 << 20,
    "num_gpus": 0,
    "resources": {"TPU": 0},  # Ray would ask Google's metadata server about a TPU that it finds.
    "min_worker_port": 0,
    "max_worker_port": 0,
    "include_dashboard": False,
    "include_log_monitor": False,
    "no_monitor": True,  # Ray's "monitor" is the autoscaler.
}


class LoopbackNode(NamedTuple):
    address: str
    id: str
    pid: int


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    """Set environment variables of this process for the length of a `with` block."""
    earlier = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(earlier)


def fresh_token() -> AbstractContextManager[None]:
    """Give this process and the nodes that it starts a new token, which no file ever holds."""
    # TLS is off because a real cluster's certificates would not fit loopback.
    return environment(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32), RAY_USE_TLS="0")


@contextmanager
def loopback_node(variables: Mapping[str, str] = {}, **options: Any) -> Iterator[LoopbackNode]:
    """Run a node with these options of Ray's `RayParams`. Without `gcs_address`, it is a head."""
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, json.dumps(_NODE_OPTIONS | options)],
            env={**os.environ, **_NODE_VARIABLES, **variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            **OWN_GROUP,  # The terminal's Ctrl-C is for the trainer, which saves first.
        ) as child,
    ):
        assert child.stdout
        if not (answer := child.stdout.readline()):
            child.wait()
            log.seek(0)
            raise UserError(
                "The private Ray cluster did not start. Mend what Ray names below, or leave "
                f"--ray-address out.\n{log.read()[-1000:]}"
            )
        address, node_id = answer.split()
        yield LoopbackNode(address, node_id, child.pid)


def _run_node(options: dict[str, Any]) -> None:
    from brainforge.trainers.cluster.ray_private import start_node

    os.environ.pop("RAY_REDIS_ADDRESS", None)  # A real cluster may keep its state there.
    # Ray opens its folders to everyone, but they lie in this one, which only the user may enter.
    with tempfile.TemporaryDirectory(prefix="brainforge-", ignore_cleanup_errors=True) as folder:
        os.environ["TMPDIR"] = folder  # The workers' temporary files are then deleted with it.
        try:
            node = start_node(**options, temp_dir=str(Path(folder, "r")))
            print(node.gcs_address, node.node_id, flush=True)
            sys.stdin.read()
        finally:
            children = psutil.Process().children()
            kill_with_descendants(children)
            psutil.wait_procs(children, timeout=5)


if __name__ == "__main__":
    _run_node(json.loads(sys.argv[1]))
