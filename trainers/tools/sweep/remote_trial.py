"""Runs a trial on a node of a Ray cluster, and brings its messages and its files back.

Ray Tune would do this, but it needs storage that all nodes share, and pandas and PyArrow.
"""

import itertools
import logging
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import chdir, closing
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import ray
from ray.exceptions import GetTimeoutError, RayError, RayTaskError

from brainforge.config.errors import UserError
from brainforge.trainers.cluster.nodes import check_release, living_nodes
from brainforge.trainers.tools.sweep.bundle import TrialBundle
from brainforge.trainers.tools.sweep.trial import LocalTrial, TrialEnd, TrialProgress, TrialSpec
from brainforge.unity_envs.players.launch import find_build

logger = logging.getLogger(__name__)

_RESTARTS = 3  # They are limited because the trial itself may be what brings its nodes down.
_HEARTBEAT_SECONDS, _PATIENCE_SECONDS = 0.5, 30
_CHUNK_BYTES = 8 << 20


class _TrialStart(NamedTuple):
    node: str


class _FileChunk(NamedTuple):
    name: str  # relative to the trial's folder
    data: bytes


_Message = _TrialStart | _FileChunk | TrialProgress | TrialEnd | None


class TrialActor:
    """Runs a `LocalTrial` on its node. If the node is lost, Ray starts it again on another."""

    def __init__(self, bundles: list[ray.ObjectRef], release: str) -> None:
        self._messages = self._run(ray.get(bundles[0]), release)
        self._latest: tuple[int, _Message] = -1, None
        self._sent_bytes = Counter[Path]()
        self._is_stopping = False

    def next(self, number: int, stop: bool) -> _Message:
        """Return the next message, or the last one again if Ray repeats the call `number`."""
        self._is_stopping = stop
        if number != self._latest[0]:
            self._latest = number, next(self._messages)
        return self._latest[1]

    def _run(self, bundle: TrialBundle, release: str) -> Iterator[_Message]:
        own_id = ray.get_runtime_context().get_node_id()
        node = next(node.name for node in living_nodes() if node.id == own_id)
        try:
            check_release(release)
            if build := bundle.spec.flags["env_settings"].get("env_path"):
                find_build(build)
        except UserError as error:
            raise UserError(f"{node}: {error}") from None
        yield _TrialStart(node)
        with tempfile.TemporaryDirectory(prefix="brainforge-") as folder, chdir(folder):
            bundle.unpack()
            with closing(LocalTrial(bundle.spec)) as trial:
                while not isinstance(message := trial.receive(_HEARTBEAT_SECONDS), TrialEnd):
                    yield from self._unsent_chunks(bundle.spec.log, bundle.run)
                    yield message
                    if self._is_stopping:
                        trial.stop()
            for file in filter(Path.is_file, bundle.run.rglob("*")):
                yield from self._unsent_chunks(file, bundle.run)
        yield message._replace(error=message.error and f"{node}: {message.error}")

    def _unsent_chunks(self, path: Path, run: Path) -> Iterator[_FileChunk]:
        if path.exists():  # The log appears once the trial's process has started.
            with path.open("rb") as file:
                file.seek(self._sent_bytes[path])
                while data := file.read(_CHUNK_BYTES):
                    self._sent_bytes[path] += len(data)
                    yield _FileChunk(path.relative_to(run).as_posix(), data)


class RemoteTrial:
    """Has the methods of a `LocalTrial`, but runs the trial on whichever node Ray picks."""

    def __init__(self, spec: TrialSpec) -> None:
        if not living_nodes():
            raise UserError(
                "The Ray cluster has no node with a CPU to run trials on. Add one with "
                "`ray start --address`, then go on with --resume."
            )
        self._folder = spec.log.parents[1]
        self._bundle = ray.put(TrialBundle(spec))  # It is held for as long as a restart may come.
        as_actor = ray.remote(
            num_cpus=1, scheduling_strategy="SPREAD", max_restarts=_RESTARTS, max_task_retries=-1
        )
        self._actor = as_actor(TrialActor).remote([self._bundle], version("brainforge"))
        self._numbers = itertools.count()
        self._node: str | None = None
        self._is_stopping = self._is_over = False
        self._silent_since = time.monotonic()
        self._request_next()

    def receive(self, seconds: float) -> TrialProgress | TrialEnd | None:
        """Return the trial's next message, if any, and write the files that arrive before it."""
        deadline = time.monotonic() + seconds
        while True:
            try:
                message = ray.get(self._answer, timeout=max(deadline - time.monotonic(), 0))
            except GetTimeoutError:
                if time.monotonic() - self._silent_since < _PATIENCE_SECONDS:
                    return None
                if not self._is_stopping:  # A running trial answers at once, so it has no node.
                    logger.info("%s waits for a node with a free CPU.", self._folder.name)
                    self._silent_since = time.monotonic()
                    return None
                message = TrialEnd()
            except RayError as error:
                if isinstance(error, RayTaskError) and isinstance(error.cause, UserError):
                    self._is_over = True
                    raise UserError(
                        f"{error.cause}\nMend that, then go on with --resume."
                    ) from None
                message = TrialEnd(error=f"Ray could not keep it running. {error}")
            if isinstance(message, TrialEnd):
                self._is_over = True
                return message
            self._request_next()
            if isinstance(message, _TrialStart):
                self._note_start(message.node)
            elif isinstance(message, _FileChunk):
                self._write(message)
            else:
                return message

    def stop(self) -> None:
        self._is_stopping = True

    def close(self) -> None:
        """Fetch what a stopped trial has saved, and end its actor."""
        try:
            while self._node and not self._is_over:
                self.receive(1)
        except UserError as error:  # The other trials are still to be closed.
            logger.warning("%s", error)
        finally:
            ray.kill(self._actor)

    def _request_next(self) -> None:
        self._answer = self._actor.next.remote(next(self._numbers), self._is_stopping)
        self._silent_since = time.monotonic()

    def _note_start(self, node: str) -> None:
        if self._node:
            logger.warning("%s was lost on %s, and begins again.", self._folder.name, self._node)
            shutil.rmtree(self._folder, ignore_errors=True)
        logger.info("%s runs %s.", node, self._folder.name)
        self._node = node

    def _write(self, chunk: _FileChunk) -> None:
        path = self._folder / chunk.name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                file.write(chunk.data)
        except OSError as error:
            self._is_over = True
            raise UserError(
                f"Cannot write {path}: {error.strerror}. Free some space or check the "
                "permissions, then go on with --resume."
            ) from error
