"""The Ray actor that runs one trial on its node, and tells the sweep what comes of it."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import chdir, closing
from pathlib import Path
from typing import NamedTuple

import ray

from brainforge.config.errors import UserError
from brainforge.trainers.cluster.nodes import check_release, living_nodes
from brainforge.trainers.tools.sweep.bundle import Parcel
from brainforge.trainers.tools.sweep.local_trial import Outcome, Progress, Worker
from brainforge.unity_envs.players.launch import find_build

_PIECE_BYTES = 8 << 20
_QUIET_SECONDS = 0.5


class Begun(NamedTuple):
    node: str


class Piece(NamedTuple):
    """The next bytes of a file in the trial's folder."""

    name: str
    data: bytes


News = Begun | Piece | Progress | Outcome | None


class Host:
    """Ray makes a new one if its node is lost, so the news may begin again at any time."""

    def __init__(self, parcels: list[ray.ObjectRef], release: str) -> None:
        self._story = self._tell(ray.get(parcels[0]), release)
        self._latest: tuple[int, News] = -1, None
        self._sent = Counter[Path]()
        self._is_stopping = False

    def next(self, number: int, stop: bool) -> News:
        """Ray repeats a call whose answer was lost, and `number` tells that from a new one."""
        self._is_stopping = stop
        if number != self._latest[0]:
            self._latest = number, next(self._story)
        return self._latest[1]

    def _tell(self, parcel: Parcel, release: str) -> Iterator[News]:
        own_id = ray.get_runtime_context().get_node_id()
        node = next(node.name for node in living_nodes() if node.id == own_id)
        try:
            check_release(release)
            if build := parcel.task.flags["env_settings"].get("env_path"):
                find_build(build)
        except UserError as error:
            raise UserError(f"{node}: {error}") from None
        yield Begun(node)
        with tempfile.TemporaryDirectory(prefix="brainforge-") as folder, chdir(folder):
            parcel.unpack()
            with closing(Worker(parcel.task)) as worker:
                while not isinstance(message := worker.receive(_QUIET_SECONDS), Outcome):
                    yield from self._pieces(parcel.task.log, parcel.run)
                    yield message
                    if self._is_stopping:
                        worker.stop()
            for file in filter(Path.is_file, parcel.run.rglob("*")):
                yield from self._pieces(file, parcel.run)
        yield message._replace(error=message.error and f"{node}: {message.error}")

    def _pieces(self, path: Path, run: Path) -> Iterator[Piece]:
        """What has not been sent of a file."""
        if path.exists():  # The log appears once the trial's process has started.
            with path.open("rb") as file:
                file.seek(self._sent[path])
                while data := file.read(_PIECE_BYTES):
                    self._sent[path] += len(data)
                    yield Piece(path.relative_to(run).as_posix(), data)
