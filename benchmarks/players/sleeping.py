"""A player of the workload `ball` that sleeps for as long as an engine would work."""

import argparse
import time
from contextlib import closing, suppress
from pathlib import Path
from uuid import uuid4

import numpy as np

from benchmarks.players.client import GrpcClient
from benchmarks.players.instant import SyntheticScene
from benchmarks.workloads import BALL
from brainforge.unity_envs.scenes.player import Exchange, ScenePlayer, unity_arguments
from brainforge.unity_envs.wire.protocol import METHOD


class PacedExchange:
    """Holds each request back until `seconds` have passed since the last reply."""

    def __init__(self, exchange: Exchange, seconds: float) -> None:
        self._exchange, self._seconds = exchange, seconds
        self._answered_at = time.time()
        self.trace: list[tuple[float, float]] = []
        """For each exchange: when it was answered, and how long the step before it took."""

    def __call__(self, request: bytes) -> bytes:
        time.sleep(max(0, self._answered_at + self._seconds - time.time()))
        step_seconds = time.time() - self._answered_at
        reply = self._exchange(request)
        self._answered_at = time.time()
        self.trace.append((self._answered_at, step_seconds))
        return reply


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, parents=[unity_arguments()])
    parser.add_argument("--milliseconds", required=True, type=float, help="the time of a step")
    parser.add_argument("--folder", required=True, type=Path, help="where to save the times")
    arguments = parser.parse_args()

    player = ScenePlayer(lambda academy: SyntheticScene(academy, BALL, record=lambda _: None))
    with closing(GrpcClient(arguments.port, METHOD)) as client:
        paced = PacedExchange(client.call, arguments.milliseconds / 1000)
        with suppress(ConnectionError):  # A trainer may hang up in place of saying goodbye.
            player.play_over(paced)
    np.save(arguments.folder / f"{uuid4()}.npy", paced.trace[2:])  # without the handshake


if __name__ == "__main__":
    main()
