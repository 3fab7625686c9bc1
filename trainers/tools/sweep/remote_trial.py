"""Stands in for a `Worker`, with the trial on whichever node Ray picks."""

import itertools
import logging
import shutil
import time
from importlib.metadata import version

import ray
from ray.exceptions import GetTimeoutError, RayError, RayTaskError

from brainforge.config.errors import UserError
from brainforge.trainers.cluster.nodes import living_nodes
from brainforge.trainers.tools.sweep.bundle import Parcel
from brainforge.trainers.tools.sweep.local_trial import Outcome, Progress, Task
from brainforge.trainers.tools.sweep.trial_actor import Begun, Host, Piece

logger = logging.getLogger(__name__)

_RESTARTS = 3  # A trial may itself be what brings its nodes down.
_PATIENCE_SECONDS = 30


class RemoteWorker:
    def __init__(self, task: Task) -> None:
        if not living_nodes():
            raise UserError(
                "The Ray cluster has no node with a CPU to run trials on. Add one with "
                "`ray start --address`, then go on with --resume."
            )
        self._folder = task.log.parents[1]
        self._parcel = ray.put(Parcel(task))  # Held here, for as long as a restart may need it.
        host = ray.remote(
            num_cpus=1, scheduling_strategy="SPREAD", max_restarts=_RESTARTS, max_task_retries=-1
        )(Host)
        self._host = host.remote([self._parcel], version("brainforge"))
        self._numbers = itertools.count()
        self._node: str | None = None
        self._is_stopping = self._is_over = False
        self._ask()

    def receive(self, seconds: float) -> Progress | Outcome | None:
        """Meanwhile it writes the files that arrive."""
        deadline = time.monotonic() + seconds
        while True:
            try:
                news = ray.get(self._answer, timeout=max(deadline - time.monotonic(), 0))
            except GetTimeoutError:
                return self._bear_silence()
            except RayError as error:
                self._is_over = True
                if isinstance(error, RayTaskError) and isinstance(error.cause, UserError):
                    raise UserError(
                        f"{error.cause}\nMend that, then go on with --resume."
                    ) from None
                return Outcome(error=f"Ray could not keep it running. {error}")
            if isinstance(news, Outcome):
                self._is_over = True
                return news
            self._ask()
            if isinstance(news, Begun):
                self._begin(news.node)
            elif isinstance(news, Piece):
                self._write(news)
            else:
                return news

    def stop(self) -> None:
        self._is_stopping = True

    def close(self) -> None:
        """Fetches what a stopped trial has saved."""
        try:
            while self._node and not self._is_over:
                self.receive(1)
        except UserError as error:  # The other trials are still to be closed.
            logger.warning("%s", error)
        finally:
            ray.kill(self._host)

    def _ask(self) -> None:
        self._answer = self._host.next.remote(next(self._numbers), self._is_stopping)
        self._silent_since = time.monotonic()

    def _bear_silence(self) -> Outcome | None:
        """A running trial answers at once, so this one has no node."""
        if time.monotonic() - self._silent_since < _PATIENCE_SECONDS:
            return None
        if self._is_stopping:
            self._is_over = True
            return Outcome()
        logger.info("%s waits for a node with a free CPU.", self._folder.name)
        self._silent_since = time.monotonic()
        return None

    def _begin(self, node: str) -> None:
        if self._node:
            logger.warning("%s was lost on %s, and begins again.", self._folder.name, self._node)
            shutil.rmtree(self._folder, ignore_errors=True)
        logger.info("%s runs %s.", node, self._folder.name)
        self._node = node

    def _write(self, piece: Piece) -> None:
        path = self._folder / piece.name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                file.write(piece.data)
        except OSError as error:
            self._is_over = True
            raise UserError(
                f"Cannot write {path}: {error.strerror}. Free some space or check the "
                "permissions, then go on with --resume."
            ) from error
