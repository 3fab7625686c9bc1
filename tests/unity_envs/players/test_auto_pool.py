"""`--num-envs auto`, on a simulated machine whose clock is the test's, and in real runs."""

import json
import re

import pytest

import brainforge
from brainforge.config.errors import UserError
from brainforge.envs import UnityEnv
from brainforge.unity_envs.players import auto_pool
from brainforge.unity_envs.players.auto_pool import AutoPool
from brainforge.unity_envs.players.player import PlayerStartupError
from brainforge.unity_envs.pool import Turn
from support.cli import call, scene
from support.puppet import agent
from support.toy_envs import Relay
from support.waiting import is_alive, wait_until

GIB = 1 << 30


class Decisions(list):
    done = False


class Machine:
    """A player makes 1,000 steps a second on a core of its own, after 20 s of booting.

    After each boot, the trainer stops twice for 5 s to compile.
    """

    closed = False

    def __init__(self, cores, player_bytes=0):
        self.cores, self.player_bytes = cores, player_bytes
        self.now, self.counts, self.pauses = 0.0, [0], []

    def resize(self, count):
        if count > self.counts[-1]:
            self.booted_at, self.pauses = self.now + 20, [0, 0, 5, *[0] * 50, 5]
        if count != self.counts[-1]:
            self.counts.append(count)

    @property
    def is_changing(self):
        return self.now < self.booted_at

    @property
    def held_bytes(self):
        return self.counts[-1] * self.player_bytes

    def wait(self):
        if self.is_changing:
            self.now += 1
        else:
            self.now += 0.01 / min(self.counts[-1], self.cores)
            self.now += self.pauses.pop(0) if self.pauses else 0
        return Turn([Decisions(range(10))])


def give_memory(monkeypatch, held=lambda: 0):
    monkeypatch.setattr(auto_pool, "memory_limits", lambda: (10 * GIB, 10 * GIB - held()))


@pytest.mark.parametrize(
    ("cores", "player_bytes", "counts", "reason"),
    [
        (1, 0, [1, 2, 1], "1 player, since more add too little"),
        (4, 0, [1, 2, 4, 8, 6, 4], "4 players, since more add too little"),
        # 9 cores give an eighth more than 8: enough for 4 newcomers, but not for 8.
        (9.2, 0, [1, 2, 4, 8, 16, 12], "12 players, since more add too little"),
        # 8 of the 10 GiB may be used.
        (99, 1.5 * GIB, [1, 2, 4, 5], "5 players, since memory allows no more"),
        (99, 0, [1, 2, 4, 8, 16, 32, 64], "64 players, since it starts no more"),
    ],
)
def test_it_grows_while_that_pays(monkeypatch, log, cores, player_bytes, counts, reason):
    machine = Machine(cores, player_bytes)
    give_memory(monkeypatch, lambda: machine.held_bytes)
    pool = AutoPool(machine, lambda: machine.now)
    while not pool.has_settled:
        pool.wait()
    assert machine.counts[1:] == counts
    assert "1,000 steps/s with 1 player" in log.text and reason in log.text


@pytest.fixture
def hasty(monkeypatch):
    give_memory(monkeypatch)
    for name, value in {"_SPANS": 1, "_SPAN_SECONDS": 0, "_SPAN_TURNS": 1}.items():
        monkeypatch.setattr(auto_pool, name, value)


def test_a_newcomer_that_fails_costs_the_run_nothing(stage, log, hasty):
    first = stage.start(num_envs="auto")
    first.pool = pool = AutoPool(stage.pool)
    wait_until(lambda: first.play({"Ball": [agent(0)]}) and pool.count == 2)
    stage.next_puppet().exit(7)
    wait_until(lambda: first.play({"Ball": [agent(0)]}) and pool.has_settled)
    assert "Player 1 exited with code 7" in log.text and "going on with 1 player" in log.text
    assert first.play({"Ball": [agent(0)]}).steps and is_alive(first.process)


def test_a_first_player_that_fails_is_an_error(stage):
    pool = AutoPool(stage.open(num_envs="auto"))
    stage.next_puppet().exit(7)
    with pytest.raises(PlayerStartupError, match="exited with code 7"):
        wait_until(lambda: not pool.wait())


def test_check_keeps_the_word_and_those_that_need_a_number_say_so(tmp_path):
    flags = ["--scene", "ball", "--num-envs", "Auto"]
    checked = json.loads(call(tmp_path, "check", "--json", *flags).out)
    assert checked["env_settings"]["num_envs"] == "auto"
    assert "Give --num-envs N" in call(tmp_path, "sweep", *flags).err
    with pytest.raises(UserError, match="Give UnityEnv a number"):
        UnityEnv(scene="ball", num_envs="auto")


def test_those_that_use_no_cluster_say_so(tmp_path):
    flags = ["--scene", "ball", "--base-port", 0, "--steps", 2, "--ray-address", "local"]
    examined = call(tmp_path, "doctor", *flags)
    assert examined.code == 0 and "The players run on this machine" in examined.err
    with pytest.raises(UserError, match="Leave ray_address out"):
        UnityEnv(scene="ball", ray_address="local")


@pytest.mark.slow
def test_a_run_measures_steps_back_resumes_and_is_evaluated(tmp_path, monkeypatch, hasty):
    monkeypatch.setattr(auto_pool, "_MIN_GAIN", 1e9)
    train = scene("ball", "--num-envs", "auto", "--max-steps", 10**9)
    for more in ([], ["--resume"]):
        outcome = call(tmp_path, *train, *more, interrupt_at="going on with 1 player")
        assert re.search(r"steps/s with 2 players", outcome.out), outcome
    assert "num_envs: auto" in (tmp_path / "results/ppo/configuration.yaml").read_text()
    scored = call(tmp_path, "evaluate", "results/ppo", *train[1:-2], "--episodes", 2)
    assert scored.code == 0 and "Using 1 player" in scored.out + scored.err


@pytest.mark.slow
def test_python_games_are_measured_too(tmp_path, monkeypatch, log, hasty):
    monkeypatch.setattr(auto_pool, "_MIN_GAIN", 1e9)
    result = brainforge.train(
        gym=Relay, num_envs="auto", max_steps=300, seed=1, results_dir=tmp_path
    )
    assert result.ending == "finished" and "going on with 1 player" in log.text
