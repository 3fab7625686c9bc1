"""Joins a Ray cluster, or starts a private one. Ray is an extra, so it is imported late."""

import logging
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from brainforge.config.errors import UserError, require
from brainforge.config.settings import RunSettings
from brainforge.trainers.acting.collector import Collector
from brainforge.trainers.cluster.loopback import environment, fresh_token, loopback_node
from brainforge.unity_envs.wire.side_channels import CustomChannels

logger = logging.getLogger(__name__)

PRIVATE = "local"
_CONNECT_SECONDS = 5


def find_cluster(
    settings: RunSettings, scene: str | None, side_channels: CustomChannels
) -> Callable[[Path], AbstractContextManager[Collector]]:
    """Check the flags, and return what opens the game. Only the nodes look for the build."""
    players = settings.env_settings
    if not (scene or players.env_path or players.gym):
        raise UserError(
            "A cluster starts its own players, so --ray-address needs --env, --scene or --gym."
        )
    if side_channels:
        raise UserError(
            "Your side channels live in this process, and a cluster's players do not talk to it. "
            "Leave out side_channels or ray_address."
        )
    require("ray", "ray")
    from brainforge.trainers.cluster.remote_collector import RemoteCollector
    from brainforge.trainers.cluster.worker_group import WorkerGroup

    @contextmanager
    def open_collector(logs: Path) -> Iterator[Collector]:
        with connected(str(players.ray_address)), WorkerGroup(settings, scene, logs) as workers:
            yield RemoteCollector(workers)

    return open_collector


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Join the cluster at `address`, which is a head's HOST:PORT, `auto` or `local`.

    If the calling program has joined one already, that connection is used and left open.
    """
    ray = require("ray", "ray")
    if ray.is_initialized():
        if address not in ("auto", present := ray.get_runtime_context().gcs_address):
            raise UserError(
                f"The Ray address is {address}, but this program has joined the cluster at "
                f"{present} already. Give the address auto to use that one, or call "
                "ray.shutdown() first."
            )
        yield
        return
    from brainforge.trainers.cluster import ray_private

    with ExitStack() as stack:
        stack.callback(ray_private.reread_environment)
        if address == PRIVATE:
            stack.enter_context(fresh_token())
            address = stack.enter_context(loopback_node()).address
        stack.enter_context(ray_private.driver_overrides())
        stack.callback(ray.shutdown)
        _join(address)
        yield


def _join(address: str) -> None:
    import ray

    from brainforge.trainers.cluster import ray_private

    try:  # Ray itself would try a wrong address for minutes.
        if "://" in address:
            raise ValueError("Ray Client is not supported")
        head, host_and_port = ray_private.resolve_head(address)
        socket.create_connection(host_and_port, _CONNECT_SECONDS).close()
    except (OSError, ValueError) as error:
        raise UserError(
            f"No Ray cluster answers at {address} ({error}). Give --ray-address the HOST:PORT "
            f"that `ray start --head` printed, or {PRIVATE} for a private cluster."
        ) from None
    no_node = UserError(
        f"This machine is no node of the Ray cluster at {head}. Train on the head, or first "
        f"run here: ray start --address={head} --num-cpus=0"
    )
    if not ray_private.has_local_node():
        raise no_node
    # Ask for one short attempt, or Ray waits a quarter of an hour for a program that is no head.
    one_attempt = environment(
        RAY_py_gcs_connect_timeout_s=str(_CONNECT_SECONDS), RAY_gcs_server_port_wait_time_s="1"
    )
    try:
        with one_attempt, _keeping_signal_handler():
            ray_private.reread_environment()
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


@contextmanager
def _keeping_signal_handler() -> Iterator[None]:
    """Put back the handler that `ray.init` replaces with one that exits without saving."""
    number = getattr(signal, "SIGBREAK", signal.SIGTERM)  # Ray takes the former on Windows.
    handler = signal.getsignal(number)
    try:
        yield
    finally:
        if signal.getsignal(number) is not handler:
            signal.signal(number, handler or signal.SIG_DFL)
