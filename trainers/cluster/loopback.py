"""Starts Ray nodes that listen on loopback only, ask for a token, and contact no other address."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from brainforge.config.errors import UserError
from brainforge.unity_envs.players.watchdog import OWN_GROUP

_KEEPER = [sys.executable, "-P", "-m", "brainforge.trainers.cluster.keeper"]
_NODE_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On Linux too, this is what keeps it to loopback.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_enable_worker_prestart": "0",  # Each would start an idle Python for every core.
    "RAY_prestart_worker_first_driver": "0",
}


class LoopbackNode(NamedTuple):
    address: str  # of its cluster
    id: str
    pid: int  # of the process that all of its others descend from


@contextmanager
def fresh_token() -> Iterator[None]:
    """Nodes started within, and this process, share a token that is never written to a file."""
    ours = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    ours["RAY_USE_TLS"] = "0"  # A real cluster's certificates would not fit loopback.
    earlier = {name: os.environ[name] for name in ours if name in os.environ}
    os.environ.update(ours)
    try:
        yield
    finally:
        for name in ours:
            del os.environ[name]
        os.environ.update(earlier)


@contextmanager
def loopback_node(environment: Mapping[str, str] = {}, **options: Any) -> Iterator[LoopbackNode]:
    """A head, unless `options`, which are those of Ray's `RayParams`, hold a `gcs_address`."""
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(
            [*_KEEPER, json.dumps(options)],
            env={**os.environ, **_NODE_ENVIRONMENT, **environment},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            **OWN_GROUP,  # The terminal's Ctrl-C is for the trainer, which saves first.
        ) as keeper,
    ):
        assert keeper.stdout
        if not (answer := keeper.stdout.readline()):
            keeper.wait()
            log.seek(0)
            raise UserError(
                "The private Ray cluster did not start. Mend what Ray names below, or leave "
                f"--ray-address out.\n{log.read()[-1000:]}"
            )
        address, node_id = answer.split()
        yield LoopbackNode(address, node_id, keeper.pid)
