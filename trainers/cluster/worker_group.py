"""Keeps the run's players spread over the living nodes of a cluster, in Ray actors."""

import itertools
import logging
import math
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from textwrap import shorten
from typing import Any, Self

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from brainforge.config.errors import UserError
from brainforge.config.settings import RunSettings, Sampler
from brainforge.trainers.acting.nan_guard import Diverged
from brainforge.trainers.cluster.messages import BrainKey, Role, WorkerRequest, WorkerResult
from brainforge.trainers.cluster.nodes import Node, living_nodes
from brainforge.trainers.cluster.rollout_actor import GameClosed, RolloutActor

logger = logging.getLogger(__name__)

PLAYERS_PER_COLLECTOR = 16
_WAIT_SECONDS, _SURVEY_SECONDS, _CLOSE_SECONDS = 0.1, 1.0, 10.0


def spread(players: int, nodes: list[Node]) -> dict[tuple[Node, int], int]:
    """The players of each node's collectors, in proportion to its cores."""
    shares: Counter[Node] = Counter()
    for _ in range(players if nodes else 0):
        shares[max(nodes, key=lambda node: node.cores / (shares[node] + 0.5))] += 1
    sizes: dict[tuple[Node, int], int] = {}
    for node, share in shares.items():
        count = math.ceil(share / PLAYERS_PER_COLLECTOR)
        sizes |= {(node, index): (share + index) // count for index in range(count)}
    return sizes


def _explained(error: RayTaskError) -> UserError:
    if isinstance(error.cause, UserError):
        return error.cause
    logger.debug("%s", error)
    return UserError(
        f"Its collector failed ({type(error.cause).__name__}: {shorten(str(error.cause), 200)}). "
        "Every node needs your plug-ins and Gymnasium games too. --debug prints the traceback."
    )


@dataclass
class Link:
    """The learner's end of the line to one collector."""

    node: Node
    actor: Any
    players: int
    serial: int = 0
    """Another each time that the collector begins, with no memory of earlier orders."""
    answer: ray.ObjectRef | None = None
    parameters: Mapping[str, Sampler] | None = None
    has_begun: bool = False


class WorkerGroup:
    """Stands in for a `Pool`. Use it in `with`, inside `connected`."""

    def __init__(self, settings: RunSettings, scene: str | None, logs: Path) -> None:
        self._settings, self._scene, self._logs = settings, scene, logs.absolute()
        self.closed = False
        self.size = settings.env_settings.players_at_start
        self.resets = 0
        self._parameters: dict[str, Sampler] = {}
        self._links: dict[tuple[Node, int], Link] = {}
        self._nodes: list[Node] = []  # those in use, oldest first
        self._failed: set[Node] = set()
        self._closing: dict[ray.ObjectRef, Any] = {}  # actors, by their answer to `close`
        self._serials, self._numbers = itertools.count(), itertools.count()
        self._surveyed_at = self._had_nodes_at = time.monotonic()
        self._is_starting = True

    def __enter__(self) -> Self:
        """Waits until every node has started its players, so a fault there harms no results."""
        try:
            self._survey()
            deadline = time.monotonic() + self._settings.env_settings.timeout_wait
            while late := [link for link in self.links if not link.has_begun]:
                if time.monotonic() > deadline:
                    self._give_up(
                        late[0].node, UserError("It does not answer; see --timeout-wait.")
                    )
                self.receive()
        except BaseException:
            self.__exit__()
            raise
        self._is_starting = False
        return self

    def __exit__(self, *exception: object) -> None:
        for key in list(self._links):
            self._retire(key)
        self._end_closed(_CLOSE_SECONDS)
        for actor in self._closing.values():
            ray.kill(actor)

    @property
    def links(self) -> list[Link]:
        return list(self._links.values())

    @property
    def players(self) -> int:
        """As in `Pool`: a collector's copies of a Gymnasium game step as one."""
        return len(self._links) if self._settings.env_settings.gym else self.size

    def set_parameters(self, samplers: Mapping[str, Sampler]) -> None:
        self._parameters = {**self._parameters, **samplers}

    def reset(self) -> None:
        self.resets += 1

    def send(self, link: Link, roles: dict[BrainKey, Role]) -> None:
        changed = None if link.parameters is self._parameters else self._parameters
        orders = WorkerRequest(next(self._numbers), link.players, changed, self.resets, roles)
        link.parameters, link.answer = self._parameters, link.actor.exchange.remote(orders)

    def receive(self) -> list[tuple[Link, WorkerResult]]:
        """Returns as soon as there are shipments, or empty-handed after a moment."""
        if time.monotonic() - self._surveyed_at > _SURVEY_SECONDS:
            self._survey()
        awaited = {link.answer: link for link in self.links if link.answer}
        if not awaited:
            time.sleep(_WAIT_SECONDS)
            return []
        ready, others = ray.wait(list(awaited), timeout=_WAIT_SECONDS)
        if ready and others:
            ready += ray.wait(others, num_returns=len(others), timeout=0)[0]
        shipments = [(awaited[answer], self._open(awaited[answer])) for answer in ready]
        return [(link, shipment) for link, shipment in shipments if shipment]

    def _open(self, link: Link) -> WorkerResult | None:
        answer, link.answer = link.answer, None
        if not answer:  # Its node has just been given up.
            return None
        try:
            shipment = ray.get(answer)
        except RayTaskError as error:
            self._give_up(link.node, _explained(error))
            return None
        except RayError as error:
            self._give_up(link.node, UserError(f"Its collector is lost. {error}"), is_lost=True)
            return None
        if not shipment:
            logger.warning("%s: Ray has restarted a collector.", link.node.name)
            self._begin(link)
            return None
        link.has_begun = True
        for level, message in shipment.log:
            logger.log(level, "%s: %s", link.node.name, message)
        return shipment

    def _give_up(self, node: Node, error: UserError, is_lost: bool = False) -> None:
        """Does without a node, unless the fault is the run's own or no other node is left."""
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
            self._survey()

    def _survey(self) -> None:
        self._surveyed_at = now = time.monotonic()
        self._end_closed(seconds=0)
        usable = [node for node in living_nodes() if node not in self._failed]
        for node in set(self._nodes) - set(usable) - self._failed:
            logger.warning("%s is lost. Going on without that node.", node.name)
        nodes = [node for node in dict.fromkeys([*self._nodes, *usable]) if node in usable]
        patience = 0 if self._is_starting else self._settings.env_settings.timeout_wait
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
        for key in self._links.keys() - sizes.keys():
            self._retire(key)
        shares: Counter[str] = Counter()
        for (node, index), players in sizes.items():
            shares[node.name] += players
            if link := self._links.get((node, index)):
                link.players = players
            else:
                self._links[node, index] = link = Link(node, self._start_actor(node), players)
                self._begin(link)
        for name, share in shares.items():
            logger.info("%s runs %d of the %d players.", name, share, self.size)

    def _start_actor(self, node: Node) -> Any:
        # It claims no CPU, or a busy cluster would leave it waiting while the run looks healthy.
        return (
            ray.remote(RolloutActor)
            .options(
                num_cpus=0,
                scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=False),
                max_restarts=self._settings.env_settings.max_lifetime_restarts,
                max_task_retries=-1,
            )
            .remote()
        )

    def _begin(self, link: Link) -> None:
        settings = self._settings.model_copy(deep=True)
        own = settings.env_settings
        own.num_envs, own.base_port = link.players, 0  # Collectors may share a machine.
        if own.env_path:
            own.env_path = str(Path(own.env_path).expanduser().absolute())
        link.serial, link.parameters = next(self._serials), None
        link.answer = link.actor.begin.remote(
            settings, self._scene, self._logs, link.serial, version("brainforge")
        )

    def _retire(self, key: tuple[Node, int]) -> None:
        link = self._links.pop(key)
        link.answer = None
        self._closing[link.actor.close.remote()] = link.actor

    def _end_closed(self, seconds: float) -> None:
        """Frees the memory of retired collectors whose players have quit within that time."""
        if answers := list(self._closing):
            for answer in ray.wait(answers, num_returns=len(answers), timeout=seconds)[0]:
                ray.kill(self._closing.pop(answer))
