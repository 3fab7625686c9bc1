"""Lists and checks the nodes of a cluster that can run a game."""

from importlib.metadata import version
from typing import NamedTuple

from ray.exceptions import RayError

from brainforge.config.errors import UserError
from brainforge.trainers.cluster.ray_private import node_table

HEAD_SECONDS = 20
"""Ray ends this process a minute after it loses the head, so a run gives up sooner, and saves."""


class Node(NamedTuple):
    id: str
    name: str
    cores: float


def living_nodes() -> list[Node]:
    """Return the nodes that are alive and offer a CPU."""
    try:
        nodes = node_table(timeout=HEAD_SECONDS)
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
    """Refuse to run on this node unless it has the `wanted` version of brainforge."""
    if (own := version("brainforge")) != wanted:
        raise UserError(f"It has brainforge {own}. Install {wanted} there, as on this machine.")
