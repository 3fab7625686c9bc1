"""Joins a Ray cluster, or starts a private one.

Ray has no settings for some of what this needs, so `setup.py` pins its minor version.
"""

import json
import logging
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from brainforge.config.errors import UserError
from brainforge.config.extras import require
from brainforge.trainers.cluster.loopback import fresh_token, loopback_node

logger = logging.getLogger(__name__)

PRIVATE = "local"
_KNOCK_SECONDS = 5


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Ray's calls work within. `address` is a head's HOST:PORT, `auto` or `local`.

    A connection that the calling program has made is used, and left open.
    """
    ray = require("ray", "ray")
    if ray.is_initialized():
        _check_is_same(address, ray.get_runtime_context().gcs_address)
        yield
        return
    with ExitStack() as stack:
        stack.callback(_reread_token)
        if address == PRIVATE:
            stack.enter_context(fresh_token())
            address = stack.enter_context(loopback_node()).address
        _reread_token()
        stack.enter_context(_ray_restrained())
        stack.callback(ray.shutdown)
        _join(_reachable(address))
        yield


def _check_is_same(asked: str, present: str) -> None:
    if asked not in ("auto", present):
        raise UserError(
            f"The Ray address is {asked}, but this program has joined the cluster at {present} "
            "already. Give the address auto to use that one, or call ray.shutdown() first."
        )


def _reread_token() -> None:
    """Ray would keep the first one that it saw for the life of the process."""
    from ray._private.authentication_test_utils import reset_auth_token_state

    reset_auth_token_state()


@contextmanager
def _ray_restrained() -> Iterator[None]:
    """Ray leaves our signals and our output alone, and probes no address to learn its own."""

    def log_instead(notice: dict[str, Any], ignore_prefix: bool) -> None:
        logger.debug("Ray: %s", "\n".join(notice["lines"]))

    with (
        patch("ray._private.utils.set_sigterm_handler"),
        patch("ray._private.ray_constants.RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch("ray._private.worker.print_to_stdstream", log_instead),
    ):
        yield


def _reachable(address: str) -> str:
    """As HOST:PORT. Ray itself would try a wrong one for minutes."""
    from ray._private import services

    try:
        if "://" in address:
            raise ValueError("Ray Client is not supported")
        head = services.canonicalize_bootstrap_address_or_die(address)
        socket.create_connection(services.extract_ip_port(head), _KNOCK_SECONDS).close()
    except (OSError, ValueError) as error:
        raise UserError(
            f"No Ray cluster answers at {address} ({error}). Give --ray-address the HOST:PORT "
            f"that `ray start --head` printed, or {PRIVATE} for a private cluster."
        ) from None
    return head


def _join(head: str) -> None:
    import ray
    from ray._private import services

    no_node = UserError(
        f"This machine is no node of the Ray cluster at {head}. Train on the head, or first "
        f"run here: ray start --address={head} --num-cpus=0"
    )
    if not services.find_node_ids():  # Ray would wait a minute for one.
        raise no_node
    try:
        # Ray would wait a quarter of an hour for something that is no head to speak up.
        ray._raylet.Config.initialize(json.dumps({"py_gcs_connect_timeout_s": _KNOCK_SECONDS}))
        with patch("ray._private.ray_constants.NUM_REDIS_GET_RETRIES", 1):
            ray.init(head, logging_level=logging.ERROR, log_to_driver=False)
    except ray.exceptions.AuthenticationError as error:
        raise UserError(f"The Ray cluster at {head} does not let us in. {error}") from None
    except ConnectionError as error:
        logger.debug("Ray: %s", error.__cause__)
        if "No node info" in str(error.__cause__):
            raise no_node from None
        raise UserError(
            f"What answers at {head} is no head of a Ray cluster. Check the port, and that the "
            "RAY_USE_TLS settings are those of the head."
        ) from None
    except RuntimeError as error:
        if "Version mismatch" not in str(error):
            raise
        raise UserError(f"{error}Install the same Python and Ray on every machine.") from None
