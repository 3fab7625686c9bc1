"""The nodes of a cluster that can run a game."""

from importlib.metadata import version
from typing import NamedTuple

import ray

from brainforge.config.errors import UserError


class Node(NamedTuple):
    id: str
    name: str
    cores: float


def living_nodes() -> list[Node]:
    """Without those that offer no CPU."""
    return [
        Node(
            node["NodeID"],
            f"Node {node['NodeID'][:8]} ({node['NodeManagerHostname']}, {node['NodeName']})",
            node["Resources"]["CPU"],
        )
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get("CPU")
    ]


def check_release(wanted: str) -> None:
    """On a node. `wanted` is the version of brainforge where the command was given."""
    if (own := version("brainforge")) != wanted:
        raise UserError(f"It has brainforge {own}. Install {wanted} there, as on this machine.")
