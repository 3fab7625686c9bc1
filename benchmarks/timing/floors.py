"""What no trainer can save: the wire alone, and the products of its gradient steps."""

import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

from benchmarks.harness.trainers import brainforge
from benchmarks.timing.measure import PLAYER, measure, player_arguments
from benchmarks.timing.plan import Plan
from brainforge.config.settings import RunSettings
from brainforge.unity_envs.steps import idle_actions
from brainforge.unity_envs.wire.connection import FAREWELL, Connection
from brainforge.unity_envs.wire.server import Call, Server
from brainforge.unity_envs.wire.side_channels import Link

COUNTER = Path(__file__).resolve().with_name("operations.py")
PEAK = COUNTER.with_name("peak.py")
WIRE_SECONDS = 1.0
PATIENCE_SECONDS = 30.0


def wire_seconds(plan: Plan, grpcio: bool) -> float:
    """For each agent step, against a server that reads nothing and repeats one reply."""
    with tempfile.TemporaryDirectory() as folder, Server() as server:
        command = [sys.executable, str(PLAYER), "--mlagents-port", str(server.listen(0))]
        with subprocess.Popen([*command, *player_arguments(plan, Path(folder), grpcio)]):
            dialogue = Connection(RunSettings(), 0, Link({}, bytes))
            for _ in ("greeting", "reset", "first decisions"):
                call = _next_call(server)
                heard = dialogue.hear(call.request, id_offset=0)
                actions = {steps.brain: idle_actions(steps) for steps in heard.steps}
                call.answer(reply := dialogue.reply(actions, reset=False))
            exchanges, start = 0, time.perf_counter()
            while (seconds := time.perf_counter() - start) < WIRE_SECONDS:
                _next_call(server).answer(reply)
                exchanges += 1
            _next_call(server).answer(FAREWELL)
            server.close()
    learners = plan.workload.agents // len(plan.workload.behavior.teams)
    return seconds / exchanges / learners


def _next_call(server: Server) -> Call:
    if call := server.receive(PATIENCE_SECONDS):
        return call
    raise SystemExit("The benchmark's player does not call.")


def operations_per_step(plan: Plan) -> float:
    """Floating-point operations for each agent step, counted during a run of its own."""
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "operations.txt")
        counting = replace(brainforge(), command=[sys.executable, str(COUNTER), str(result)])
        measure(counting, plan, seed=1, grpcio=False)
        return float(result.read_text(encoding="utf-8"))


@cache
def peak_operations() -> float:
    """Measured apart, since a trainer's memory would seem less if we shared TensorFlow's pages."""
    return float(subprocess.check_output([sys.executable, PEAK], stderr=subprocess.DEVNULL))
