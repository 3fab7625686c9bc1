"""Holds every use of Ray's private parts, for which `setup.py` pins Ray's minor version.

Each docstring says why no public call or environment variable does the job.
"""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from ray._private import node, ray_constants, services, worker
from ray._private.authentication_test_utils import reset_auth_token_state
from ray._private.parameter import RayParams

logger = logging.getLogger(__name__)


class _NodeWithoutDashboard(node.Node):
    def start_api_server(self, **options: Any) -> None:
        """Start nothing: even with the dashboard off, this asks the clouds' metadata servers."""


def start_node(**options: Any) -> node.Node:
    """Start a node from the options of `RayParams`. It has a `gcs_address` and a `node_id`.

    A head from `ray start` or `ray.init` always runs the dashboard's process.
    """
    is_head = "gcs_address" not in options
    return _NodeWithoutDashboard(RayParams(**options), head=is_head, shutdown_at_exit=False)


def reread_environment() -> None:
    """Make Ray read its token and settings again. It would keep the first ones for good."""
    reset_auth_token_state()


@contextmanager
def driver_overrides() -> Iterator[None]:
    """Keep Ray from handling fatal signals, probing an outside address, and printing notices.

    The first two have environment variables, but Ray reads those once, as it is imported, and the
    calling program may have done that. `log_to_driver=False` does not cover the notices.
    """

    def log_notice(notice: dict[str, Any], ignore_prefix: bool) -> None:
        logger.debug("Ray: %s", "\n".join(notice["lines"]))

    with ExitStack() as stack:
        for module, name, value in (
            (ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
            (ray_constants, "ENABLE_RAY_CLUSTER", False),
            (worker, "print_to_stdstream", log_notice),
        ):
            stack.callback(setattr, module, name, getattr(module, name))
            setattr(module, name, value)
        yield


def resolve_head(address: str) -> tuple[str, tuple[str, int]]:
    """Return the head that `address` means, whole and as host and port, without joining it."""
    head = services.canonicalize_bootstrap_address_or_die(address)
    return head, services.extract_ip_port(head)


def has_local_node() -> bool:
    """Return whether a node runs on this machine. `ray.init` would wait a minute for one."""
    return bool(services.find_node_ids())


def node_table(timeout: float) -> dict[Any, Any]:
    """Return the head's records of its nodes, by id. `ray.nodes` has no time limit."""
    return worker.global_worker.gcs_client.get_all_node_info(timeout=timeout)
