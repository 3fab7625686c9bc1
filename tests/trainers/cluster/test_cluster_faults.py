"""Nodes and collectors come and go under a run, and the players' logs tell what was lost."""

import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event

import psutil
import pytest

import brainforge
from brainforge.trainers.cluster.nodes import Node
from brainforge.trainers.cluster.rollout_actor import RolloutActor
from brainforge.trainers.cluster.worker_group import spread
from support.cli import call, scene
from support.clusters import LocalCluster, wait_until
from support.logging_player import AGENTS, LENGTH, read_logs
from support.scripted import SMALL, latest
from support.stand_in import write_launcher

BUFFER = 2048
SETTINGS = SMALL | {"hyperparameters": {"batch_size": 512, "buffer_size": BUFFER}}
IMPATIENT = """
import sys
from brainforge.cli import main
from brainforge.trainers.cluster import nodes, worker_group

nodes.HEAD_SECONDS, worker_group._CLOSE_SECONDS = 5, 0
sys.exit(main(sys.argv[1:]))
"""
FAULTY_GAME = """
import gymnasium

class Game(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, seed, options):
        return 1 / 0

gymnasium.register("Game", Game)
"""


@pytest.mark.parametrize(
    ("players", "cores", "sizes"),
    [(16, [8, 8], [8, 8]), (9, [2, 4], [3, 6]), (1, [4, 4], [1]), (33, [64], [11, 11, 11])],
)
def test_players_follow_the_cores_and_no_collector_has_over_16(players, cores, sizes):
    nodes = [Node(str(number), "", count) for number, count in enumerate(cores)]
    assert [size for _, size in sorted(spread(players, nodes).items())] == sizes


class EpisodeRecorder(brainforge.Callback):
    def __init__(self):
        self.rewards, self.is_over, self.may_go_on = [], False, Event()
        self.may_go_on.set()

    def on_episodes(self, event):
        self.rewards += event.rewards.tolist()
        self.may_go_on.wait()
        if self.is_over:
            raise brainforge.StopTraining


def training(cluster, build, players):
    """Ray must be joined from the main thread, so the test's own steps go in another."""
    recorder = EpisodeRecorder()

    def run(script):
        def direct():
            try:
                script()
            finally:
                recorder.is_over = True
                recorder.may_go_on.set()

        with ThreadPoolExecutor() as thread:
            directing = thread.submit(direct)
            result = brainforge.train(
                {"default_settings": SETTINGS | {"max_steps": 10**9}},
                env=build,
                num_envs=players,
                ray_address=cluster.address,
                results_dir=build.parent / "results",
                seed=1,
                callbacks=[recorder],
            )
        directing.result()
        return result

    return recorder, run


def playing(build, recorder, node):
    """Return the living players of a node whose episodes have reached the learner."""
    received = set(recorder.rewards)
    players = [player for player in read_logs(build) if player.home == node.folder]
    return [player for player in players if player.rewards[0] in received and is_alive(player.pid)]


def collectors(node):
    titles = []
    for process in node.process.children(recursive=True):
        with suppress(psutil.Error):
            titles += process.cmdline()[:1]
    return [title for title in titles if title.startswith(f"ray::{RolloutActor.__name__}")]


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.ray
@pytest.mark.slow
def test_a_run_outlives_its_nodes_and_collectors_and_uses_new_ones(tmp_path, log):
    build = write_launcher(tmp_path / "Logged", "logging_player")
    with LocalCluster() as cluster:
        recorder, run = training(cluster, build, players=4)
        head, doomed, kept = cluster.head, cluster.add_node(), {}

        def has_players(count, node):
            return wait_until(lambda: len(playing(build, recorder, node)) == count)

        def script():
            has_players(2, head), has_players(2, doomed)
            survivors = {player.pid for player in playing(build, recorder, head)}
            written = [r for player in read_logs(build) for r in player.rewards]
            wait_until(lambda: set(written) <= set(recorder.rewards))
            cluster.kill_node(doomed)
            has_players(4, head)
            kept["after the loss"] = survivors <= {p.pid for p in playing(build, recorder, head)}

            newcomer = cluster.add_node()
            has_players(2, newcomer), has_players(2, head)
            first, _ = playing(build, recorder, newcomer)
            psutil.Process(first.pid).parent().kill()  # its collector
            wait_until(lambda: not is_alive(first.pid) and "has restarted" in log.text)
            has_players(2, newcomer)

            # A slow learner: the collectors play a bounded stretch, and then stand still.
            recorder.may_go_on.clear()
            counts = [0, 1]
            while counts[-1] != counts[-2]:
                time.sleep(1)
                counts.append(sum(len(player.rewards) for player in read_logs(build)))
                assert len(counts) < 60
            kept["ahead"] = LENGTH * (counts[-1] - len(recorder.rewards))
            recorder.may_go_on.set()
            wait_until(lambda: sum(len(player.rewards) for player in read_logs(build)) > counts[-1])

        assert run(script).ending == "stopped"

    received, players = set(recorder.rewards), read_logs(build)
    assert len(received) == len(recorder.rewards), "An episode was counted twice."
    assert received <= {reward for player in players for reward in player.rewards}
    for player in players:
        count = len(received.intersection(player.rewards))
        assert received >= set(player.rewards[:count]), "An episode is missing between others."
        if player.home == doomed.folder:  # only what it had played ahead of the learner
            assert LENGTH * (len(player.rewards) - count) <= BUFFER / 4 + 2 * AGENTS * LENGTH
    assert kept["after the loss"] and 0 < kept["ahead"] < 2 * BUFFER
    assert f"Node {doomed.id[:8]}" in log.text and "Going on without that node" in log.text
    wait_until(lambda: not any(is_alive(player.pid) for player in players))


@pytest.mark.ray
@pytest.mark.slow
def test_a_build_that_is_missing_on_a_node_is_named_with_the_node(tmp_path, log):
    build = write_launcher(tmp_path / "Logged", "logging_player")
    with LocalCluster() as cluster:
        flags = ["--env", tmp_path / "Absent", "--ray-address", cluster.address]
        outcome = call(tmp_path, "train", *flags)
        assert outcome.code and f"Node {cluster.head.id[:8]}" in outcome.err
        assert f"There is no build at {tmp_path / 'Absent'}" in outcome.err

        (tmp_path / "faulty_game.py").write_text(FAULTY_GAME)
        outcome = call(tmp_path, "train", "--gym", "faulty_game:Game", *flags[2:], "--force")
        assert outcome.code and f"Node {cluster.head.id[:8]}" in outcome.err
        assert "ZeroDivisionError" in outcome.err and "Traceback" not in outcome.err

        # A node that joins later does not end the run.
        recorder, run = training(cluster, build, players=2)

        def script():
            wait_until(lambda: len(playing(build, recorder, cluster.head)) == 2)
            build.rename(tmp_path / "Moved")
            late = cluster.add_node()
            wait_until(lambda: re.search(f"{late.id[:8]}.*no build", log.text))
            (tmp_path / "Moved").rename(build)
            wait_until(lambda: not collectors(late))
            assert len(collectors(cluster.head)) == 1
            received = len(recorder.rewards)
            wait_until(lambda: len(recorder.rewards) > received + 100)

        assert run(script).ending == "stopped"


@pytest.mark.ray
@pytest.mark.slow
def test_a_run_that_loses_its_head_saves_before_ray_ends_it(tmp_path):
    with LocalCluster() as cluster:
        flags = scene("ball", "--max-steps", 10**9, "--ray-address", cluster.address)
        command = [sys.executable, "-c", IMPATIENT, *map(str, flags)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, cwd=tmp_path, **pipes) as trainer:
            next(line for line in trainer.stdout if "Step: 5000." in line)
            cluster.kill_node(cluster.head)
            errors = trainer.communicate()[1]
    assert trainer.returncode == 1 and "The head of the Ray cluster has not answered" in errors
    assert latest(tmp_path).step >= 5000 and (tmp_path / "results/ppo/Ball.onnx").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "needs --env"), ({"scene": "ball", "side_channels": lambda index: []}, "side channels")],
)
def test_what_a_cluster_cannot_do_is_refused(options, message, tmp_path):
    with pytest.raises(brainforge.UserError, match=message):
        brainforge.train(ray_address="local", results_dir=tmp_path, **options)
