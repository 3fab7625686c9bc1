"""Keeps the run's players spread over the living nodes of a cluster, in Ray actors."""

import itertools
import logging
import math
import time
from collections import Counter
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from brainforge.config.errors import UserError
from brainforge.config.settings import RunSettings
from brainforge.trainers.acting.nan_guard import Diverged
from brainforge.trainers.cluster.messages import WorkerRequest, WorkerResult
from brainforge.trainers.cluster.nodes import Node, living_nodes
from brainforge.trainers.cluster.rollout_actor import GameClosed, RolloutActor
from brainforge.trainers.runtime.faults import describe_error

logger = logging.getLogger(__name__)

PLAYERS_PER_WORKER = 16
_WAIT_SECONDS, _CHECK_SECONDS, _CLOSE_SECONDS = 0.1, 1.0, 10.0


def spread(players: int, nodes: list[Node]) -> dict[tuple[Node, int], int]:
    """Share the players out by the nodes' cores, and return how many each worker gets."""
    shares: Counter[Node] = Counter()
    for _ in range(players if nodes else 0):
        shares[max(nodes, key=lambda node: node.cores / (shares[node] + 0.5))] += 1
    sizes: dict[tuple[Node, int], int] = {}
    for node, share in shares.items():
        count = math.ceil(share / PLAYERS_PER_WORKER)
        sizes |= {(node, index): (share + index) // count for index in range(count)}
    return sizes


def _explained(error: RayTaskError) -> UserError:
    if isinstance(error.cause, UserError):
        return error.cause
    logger.debug("%s", error)
    return UserError(
        f"Its collector failed ({describe_error(error.cause)}). "
        "Every node needs your plug-ins and Gymnasium games too. --debug prints the traceback."
    )


@dataclass
class WorkerHandle:
    node: Node
    actor: Any
    players: int
    serial: int = 0
    """This changes whenever the worker starts again, with no memory of earlier requests."""
    answer: ray.ObjectRef | None = None
    has_begun: bool = False


class WorkerGroup:
    """Starts, replaces and ends the rollout workers. Use it in `with`, inside `connected`."""

    def __init__(self, settings: RunSettings, scene: str | None, logs: Path) -> None:
        self._settings, self._scene, self._logs = settings, scene, logs.absolute()
        self.closed = False
        self.players = self.size = settings.env_settings.players_at_start
        self._handles: dict[tuple[Node, int], WorkerHandle] = {}
        self._nodes: list[Node] = []  # those in use, oldest first
        self._failed: set[Node] = set()
        self._closing: dict[ray.ObjectRef, Any] = {}  # actors, by their answer to `close`
        self._serials = itertools.count()
        self._checked_at = self._had_nodes_at = time.monotonic()
        self._is_starting = True

    def __enter__(self) -> Self:
        """Wait until every node has started its players, so a fault there harms no results."""
        try:
            self._check_nodes()
            deadline = time.monotonic() + self._settings.env_settings.timeout
            while late := [worker for worker in self.handles if not worker.has_begun]:
                if time.monotonic() > deadline:
                    error = UserError("It does not answer; see --timeout-wait.")
                    self._drop_node(late[0].node, error)
                self.receive()
        except BaseException:
            self.__exit__()
            raise
        self._is_starting = False
        return self

    def __exit__(self, *exception: object) -> None:
        for key in list(self._handles):
            self._retire(key)
        self._end_closed(_CLOSE_SECONDS)
        for actor in self._closing.values():
            ray.kill(actor)

    @property
    def handles(self) -> list[WorkerHandle]:
        return list(self._handles.values())

    def send(self, worker: WorkerHandle, request: WorkerRequest) -> None:
        worker.answer = worker.actor.exchange.remote(request)

    def receive(self) -> list[tuple[WorkerHandle, WorkerResult]]:
        """Return as soon as there are results, or empty-handed after a moment."""
        if time.monotonic() - self._checked_at > _CHECK_SECONDS:
            self._check_nodes()
        awaited = {worker.answer: worker for worker in self.handles if worker.answer}
        if not awaited:
            time.sleep(_WAIT_SECONDS)
            return []
        ready, others = ray.wait(list(awaited), timeout=_WAIT_SECONDS)
        if ready and others:
            ready += ray.wait(others, num_returns=len(others), timeout=0)[0]
        results = [(awaited[answer], self._get_result(awaited[answer])) for answer in ready]
        return [(worker, result) for worker, result in results if result]

    def _get_result(self, worker: WorkerHandle) -> WorkerResult | None:
        answer, worker.answer = worker.answer, None
        if not answer:  # Its node has just been given up.
            return None
        try:
            result = ray.get(answer)
        except RayTaskError as error:
            self._drop_node(worker.node, _explained(error))
            return None
        except RayError as error:
            self._drop_node(worker.node, UserError(f"Its collector is lost. {error}"), is_lost=True)
            return None
        if not result:
            logger.warning("%s: Ray has restarted a collector.", worker.node.name)
            self._begin(worker)
            return None
        worker.has_begun = True
        for level, message in result.log:
            logger.log(level, "%s: %s", worker.node.name, message)
        return result

    def _drop_node(self, node: Node, error: UserError, is_lost: bool = False) -> None:
        """Go on without a node, unless the fault is the run's own or no other node is left."""
        if isinstance(error, Diverged):
            raise error
        is_last = self._nodes == [node] and not is_lost
        if is_last and isinstance(error, GameClosed):
            self.closed = True
        elif is_last or self._is_starting:
            raise UserError(f"{node.name}: {error}")
        else:
            logger.warning("%s: %s\nGoing on without that node.", node.name, error)
            self._failed.add(node)
            self._check_nodes()

    def _check_nodes(self) -> None:
        self._checked_at = now = time.monotonic()
        self._end_closed(seconds=0)
        usable = [node for node in living_nodes() if node not in self._failed]
        for node in set(self._nodes) - set(usable) - self._failed:
            logger.warning("%s is lost. Going on without that node.", node.name)
        nodes = [node for node in dict.fromkeys([*self._nodes, *usable]) if node in usable]
        patience = 0 if self._is_starting else self._settings.env_settings.timeout
        if nodes:
            self._had_nodes_at = now
        elif now - self._had_nodes_at >= patience:
            raise UserError(
                "The Ray cluster has no working node with a CPU to run players on. Add one with "
                "`ray start --address`, and go on with --resume if the run had begun."
            )
        if nodes != self._nodes:
            self._nodes = nodes
            self._arrange(spread(self.size, nodes))

    def _arrange(self, sizes: dict[tuple[Node, int], int]) -> None:
        for key in self._handles.keys() - sizes.keys():
            self._retire(key)
        shares: Counter[str] = Counter()
        for (node, index), players in sizes.items():
            shares[node.name] += players
            if worker := self._handles.get((node, index)):
                worker.players = players
            else:
                self._handles[node, index] = WorkerHandle(node, self._start_actor(node), players)
                self._begin(self._handles[node, index])
        if self._settings.env_settings.gym:  # A worker's copies of a Gymnasium game step as one.
            self.players = len(self._handles)
        for name, share in shares.items():
            logger.info("%s runs %d of the %d players.", name, share, self.size)

    def _start_actor(self, node: Node) -> Any:
        # It claims no CPU, or a busy cluster would leave it waiting while the run looks healthy.
        as_actor = ray.remote(
            num_cpus=0,
            scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=False),
            max_restarts=self._settings.env_settings.max_lifetime_restarts,
            max_task_retries=-1,
        )
        return as_actor(RolloutActor).remote()

    def _begin(self, worker: WorkerHandle) -> None:
        path = self._settings.env_settings.env_path
        settings = self._settings.with_env_settings(
            num_envs=worker.players,
            base_port=0,  # Workers may share a machine, so each takes free ports.
            env_path=path and str(Path(path).expanduser().absolute()),
        )
        worker.serial = next(self._serials)
        begin, release = worker.actor.begin, version("brainforge")
        worker.answer = begin.remote(settings, self._scene, self._logs, worker.serial, release)

    def _retire(self, key: tuple[Node, int]) -> None:
        worker = self._handles.pop(key)
        worker.answer = None
        self._closing[worker.actor.close.remote()] = worker.actor

    def _end_closed(self, seconds: float) -> None:
        """Free the memory of retired workers whose players have quit within that time."""
        if answers := list(self._closing):
            for answer in ray.wait(answers, num_returns=len(answers), timeout=seconds)[0]:
                ray.kill(self._closing.pop(answer))
