"""The nodes of a cluster that can run a game."""

from importlib.metadata import version
from typing import NamedTuple

from ray._private.worker import global_worker
from ray.exceptions import RayError

from brainforge.config.errors import UserError

HEAD_SECONDS = 20
"""A minute after it has lost its head, Ray ends this process. A run must have saved by then."""


class Node(NamedTuple):
    id: str
    name: str
    cores: float


def living_nodes() -> list[Node]:
    """Without those that offer no CPU. `ray.nodes` would wait for a lost head without end."""
    try:
        nodes = global_worker.gcs_client.get_all_node_info(timeout=HEAD_SECONDS)
    except RayError:
        raise UserError(
            f"The head of the Ray cluster has not answered for {HEAD_SECONDS} s. Start the "
            "cluster again, and go on with --resume."
        ) from None
    return [
        Node(id_.hex(), f"Node {id_.hex()[:8]} ({n.node_manager_hostname}, {n.node_name})", cores)
        for id_, n in nodes.items()
        if n.state == n.ALIVE and (cores := n.resources_total.get("CPU"))
    ]


def check_release(wanted: str) -> None:
    """On a node. `wanted` is the version of brainforge where the command was given."""
    if (own := version("brainforge")) != wanted:
        raise UserError(f"It has brainforge {own}. Install {wanted} there, as on this machine.")
