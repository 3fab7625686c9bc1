"""The process that holds one Ray node on loopback, until its standard input closes.

That happens however its parent ends, so nothing of the node outlives a killed trainer.
"""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import psutil
from ray._private.node import Node
from ray._private.parameter import RayParams

from brainforge.unity_envs.players.watchdog import kill_with_descendants

_LEAN = {
    "node_ip_address": "127.0.0.1",
    "session_name": "ray",  # Short, since the path of a socket holds only about 100 bytes.
    "object_store_memory": 256 << 20,
    "num_gpus": 0,
    "resources": {"TPU": 0},  # Ray would ask Google's metadata server about one that it finds.
    "min_worker_port": 0,
    "max_worker_port": 0,
    "include_dashboard": False,
    "include_log_monitor": False,
    "no_monitor": True,  # the autoscaler
}


class _NodeWithoutDashboard(Node):
    def start_api_server(self, **options: Any) -> None:
        """Even with the dashboard and usage reports off, it asks the clouds' metadata servers."""


def _keep(options: dict[str, Any]) -> None:
    os.environ.pop("RAY_REDIS_ADDRESS", None)  # A real cluster may keep its state there.
    # Ray opens its folders to everyone, but they lie in this one, which only the user may enter.
    with tempfile.TemporaryDirectory(prefix="brainforge-", ignore_cleanup_errors=True) as folder:
        os.environ["TMPDIR"] = folder  # What its workers leave behind goes with it.
        try:
            parameters = RayParams(**_LEAN | options, temp_dir=str(Path(folder, "r")))
            is_head = parameters.gcs_address is None
            node = _NodeWithoutDashboard(parameters, head=is_head, shutdown_at_exit=False)
            print(node.gcs_address, node.node_id, flush=True)
            sys.stdin.read()
        finally:
            children = psutil.Process().children()
            kill_with_descendants(children)
            psutil.wait_procs(children, timeout=5)


if __name__ == "__main__":
    _keep(json.loads(sys.argv[1]))
