"""The Ray actor on a node. It answers the learner's requests, while a thread plays the game."""

import logging
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from logging.handlers import QueueHandler
from pathlib import Path
from queue import SimpleQueue

from brainforge.config.errors import UserError
from brainforge.config.sections.run import TorchSettings
from brainforge.config.settings import RunSettings
from brainforge.trainers.cluster.messages import (
    WorkerQueues,
    WorkerRequest,
    WorkerResult,
    WorkerStopped,
)
from brainforge.trainers.cluster.nodes import check_release
from brainforge.trainers.runtime.loading import load_tensorflow
from brainforge.unity_envs.games import find_game
from brainforge.unity_envs.pool import ROUNDS_PER_POOL, Pool


class GameClosed(UserError):
    """A worker's players have quit by themselves."""


class RolloutActor:
    def __init__(self) -> None:
        self._queues = WorkerQueues()
        self._game: Future[None] | None = None
        self._answered: tuple[int, WorkerResult] | None = None
        self._log: SimpleQueue[logging.LogRecord] = SimpleQueue()
        logging.getLogger("brainforge").addHandler(QueueHandler(self._log))
        logging.getLogger("brainforge").setLevel(logging.INFO)

    def begin(
        self, settings: RunSettings, scene: str | None, logs: Path, serial: int, release: str
    ) -> WorkerResult:
        """Start the players. No other worker of the run has had this `serial` number."""
        check_release(release)
        if not self._game:  # Ray repeats a call whose answer was lost.
            open_game = find_game(settings, scene, first_round=serial * ROUNDS_PER_POOL)
            if not logs.is_dir():  # The run's folder is on another machine.
                logs = Path(tempfile.mkdtemp(prefix="brainforge-"))
            (logs := logs / f"collector-{serial}").mkdir(exist_ok=True)
            seeds = [settings.env_settings.seed, serial]
            self._game = ThreadPoolExecutor(1).submit(self._play, open_game(logs), seeds)
        return WorkerResult()

    def exchange(self, request: WorkerRequest) -> WorkerResult | None:
        """Return the next result, or None if Ray has restarted this actor, which must `begin`."""
        if not self._game:
            return None
        if self._answered and self._answered[0] == request.number:
            return self._answered[1]
        self._queues.requests.put(request)
        if not (result := self._queues.results.get()):
            raise self._game.exception() or GameClosed("Its game was closed.")
        while not self._log.empty():
            record = self._log.get()
            result.log.append((record.levelno, record.message))
        self._answered = request.number, result
        return result

    def close(self) -> None:
        """Stop playing, and return once the players have quit."""
        self._queues.requests.put(None)
        if self._game:
            self._game.exception()

    def _play(self, pool: Pool, seeds: list[int]) -> None:
        try:
            with pool, suppress(WorkerStopped):
                # One thread and no GPU: batches are small, and the players need the cores.
                load_tensorflow(
                    RunSettings(torch_settings=TorchSettings(device="cpu")), trains=False
                )
                from brainforge.trainers.cluster.rollout_worker import RolloutWorker

                RolloutWorker(pool, self._queues, seeds).play()
        finally:
            self._queues.results.put(None)
