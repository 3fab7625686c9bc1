"""Measures the time that no trainer can save: the wire, and the products of its gradient steps."""

import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

from benchmarks import ROOT
from benchmarks.harness.trainers import brainforge
from benchmarks.timing.measure import measure, prepare_player
from benchmarks.timing.plan import RunPlan
from brainforge.config.settings import RunSettings
from brainforge.unity_envs.steps import idle_actions
from brainforge.unity_envs.wire.connection import Connection
from brainforge.unity_envs.wire.protocol import CLOSE_REPLY
from brainforge.unity_envs.wire.server import Call, Server
from brainforge.unity_envs.wire.side_channels import ChannelLink

_WIRE_SECONDS = 1.0
_TIMEOUT_SECONDS = 30.0


def wire_seconds(plan: RunPlan, grpcio: bool) -> float:
    """Time an agent step against a server that reads nothing and repeats one reply."""
    with tempfile.TemporaryDirectory() as folder, Server() as server:
        command = prepare_player(plan, Path(folder), grpcio)
        with subprocess.Popen([*command, "--mlagents-port", str(server.listen(0))], cwd=ROOT):
            connection = Connection(RunSettings(), 0, ChannelLink({}, bytes))
            for _ in ("greeting", "reset", "first decisions"):
                call = _next_call(server)
                request = connection.read_request(call.request, id_offset=0)
                actions = {steps.brain: idle_actions(steps) for steps in request.steps}
                call.answer(reply := connection.reply(actions, reset=False))
            exchanges, start = 0, time.perf_counter()
            while (seconds := time.perf_counter() - start) < _WIRE_SECONDS:
                _next_call(server).answer(reply)
                exchanges += 1
            _next_call(server).answer(CLOSE_REPLY)
            server.close()
    return seconds / exchanges / plan.workload.learning_agents


def _next_call(server: Server) -> Call:
    if call := server.receive(_TIMEOUT_SECONDS):
        return call
    raise SystemExit("The benchmark's player does not call.")


def operations_per_step(plan: RunPlan) -> float:
    """Count the floating-point operations for each agent step, during a run of its own."""
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "operations.txt")
        program = [sys.executable, "-m", "benchmarks.timing.operations", str(result)]
        measure(replace(brainforge(), program=program), plan, seed=1)
        return float(result.read_text(encoding="utf-8"))


@cache
def peak_operations() -> float:
    """Return this machine's best rate of operations a second.

    Another process measures it, since a trainer would seem smaller if we shared TensorFlow's pages.
    """
    command = [sys.executable, "-m", "benchmarks.timing.peak"]
    return float(subprocess.check_output(command, cwd=ROOT, stderr=subprocess.DEVNULL))
