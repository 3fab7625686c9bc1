"""The private cluster keeps to itself, and joining another fails clearly."""

import ipaddress
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil
import pytest

from brainforge.config.errors import UserError
from brainforge.trainers.cluster.connection import connected
from support.clusters import LocalCluster, wait_until
from support.offline import is_offline, namespace, strays
from support.paths import TESTS

pytestmark = pytest.mark.ray

# It answers each line with the result of a task, as a trainer would that has work left to do.
TRAINER = """
import sys
from brainforge.trainers.cluster.connection import connected
from brainforge.trainers.runtime.interrupts import stop_on_signals

with stop_on_signals() as stop:
    with connected("local"):
        import ray
        for line in sys.stdin:
            answer = ray.get(ray.remote(lambda x: int(x)).remote(line)), stop.is_set()
            stop.clear()
            print(*answer, flush=True)
    import signal
    signal.raise_signal(signal.SIGTERM)
    print("closed", stop.is_set())
"""
# While loopback is down, even its own address has no route.
STRAY = """
import errno, socket
from support.offline import strays

with socket.socket(type=socket.SOCK_DGRAM) as probe:
    print(strays(), errno.errorcode[probe.connect_ex(("127.0.0.1", 9))], strays())
"""


@contextmanager
def trainer(home, temporary):
    environment = os.environ | {"HOME": str(home), "TMPDIR": str(temporary)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with psutil.Popen(
        [sys.executable, "-c", TRAINER], env=environment, text=True, start_new_session=True, **pipes
    ) as process:
        try:
            assert ask(process, 1) == "1 False\n"
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def ask(process, number):
    print(number, file=process.stdin, flush=True)
    return process.stdout.readline()


def alive(processes):
    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return list(filter(is_alive, processes))


def is_loopback(host):
    address = ipaddress.ip_address(host)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


@pytest.fixture
def folders(tmp_path_factory):
    """A home, and a folder for temporary files whose path leaves room for Ray's sockets."""
    return tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("t")


def test_the_private_cluster_keeps_to_itself(folders):
    home, temporary = folders
    before = is_offline() and strays()
    with trainer(home, temporary) as process:
        family = [process, *process.children(recursive=True)]
        assert {"gcs_server", "raylet"} <= {member.name() for member in family}
        for member in family:
            sockets = member.net_connections()
            assert all(is_loopback(end.ip) for s in sockets for end in (s.laddr, s.raddr) if end)
            assert sockets or member.name() not in ("gcs_server", "raylet")
        assert [folder.stat().st_mode & 0o777 for folder in temporary.iterdir()] == [0o700]

        for number in (signal.SIGINT, signal.SIGTERM):
            os.killpg(process.pid, number)  # as a terminal does
            assert ask(process, 2) == "2 True\n"
        assert process.communicate(timeout=60)[0] == "closed True\n"
    wait_until(lambda: not alive(family), seconds=5)
    assert [*home.iterdir(), *temporary.iterdir()] == []
    assert (is_offline() and strays()) == before


def test_a_stray_would_be_noticed():
    if not namespace():
        pytest.skip("this machine allows no network namespace")
    command = [*namespace()[:2], sys.executable, "-c", STRAY]  # which leaves loopback down
    done = subprocess.run(command, cwd=TESTS, capture_output=True, text=True)
    assert done.stdout.split() == ["0", "ENETUNREACH", "1"], done.stderr


@pytest.mark.slow
def test_a_killed_trainer_leaves_nothing_behind(folders):
    with trainer(*folders) as process:
        family = process.children(recursive=True)
        process.kill()
        wait_until(lambda: not alive(family))
    assert list(folders[1].iterdir()) == []


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(UserError, match=r'pip install "\.\[ray\]"'), connected("local"):
        pass


@pytest.mark.parametrize("form", ["127.0.0.1:{}", "ray://127.0.0.1:{}", "127.0.0.1", "127.0.0.1:x"])
def test_an_address_without_a_cluster_is_refused(form):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = form.format(closed.getsockname()[1])
        with pytest.raises(UserError, match=f"No Ray cluster answers at {address}"):
            connected(address).__enter__()


@pytest.mark.slow
def test_a_cluster_that_cannot_start_says_why(tmp_path, monkeypatch):
    (deep := tmp_path / ("x" * 100)).mkdir()
    monkeypatch.setenv("TMPDIR", str(deep))
    with pytest.raises(UserError, match=r"(?s)did not start.*path length"), connected("local"):
        pass


@pytest.mark.slow
class TestJoining:
    @pytest.fixture(scope="class")
    @classmethod
    def cluster(cls):
        with LocalCluster() as cluster:
            yield cluster

    @pytest.mark.parametrize(
        ("name", "value"), [("RAY_AUTH_TOKEN", "another"), ("RAY_AUTH_MODE", "disabled")]
    )
    def test_it_takes_the_token(self, cluster, monkeypatch, name, value):
        monkeypatch.setenv(name, value)
        with pytest.raises(UserError, match="does not let us in"), connected(cluster.address):
            pass

    def test_another_version_is_refused_with_both_named(self, cluster, monkeypatch):
        import ray

        theirs = ray.__version__
        monkeypatch.setattr(ray, "__version__", "2.0.0")
        with pytest.raises(UserError, match=rf"(?s){theirs}.*2\.0\.0.*same Python and Ray"):
            connected(cluster.address).__enter__()

    def test_a_machine_that_is_no_node_is_told_how_to_become_one(self, cluster, monkeypatch):
        monkeypatch.setattr("brainforge.trainers.cluster.ray_private.has_local_node", lambda: False)
        with pytest.raises(UserError, match=f"ray start --address={cluster.address}"):
            connected(cluster.address).__enter__()

    def test_a_port_of_another_program_is_refused(self, cluster, monkeypatch):
        monkeypatch.setattr("brainforge.trainers.cluster.connection._CONNECT_SECONDS", 1)
        with socket.create_server(("127.0.0.1", 0)) as mute:
            address = f"127.0.0.1:{mute.getsockname()[1]}"
            with pytest.raises(UserError, match="is no head"), connected(address):
                pass

    def test_a_programs_own_connection_is_used_and_left_open(self, cluster):
        import ray

        with connected(cluster.address):
            for address in ("auto", cluster.address):
                with connected(address):
                    pass
            with pytest.raises(UserError, match="already"), connected("local"):
                pass
            assert ray.is_initialized()
        assert not ray.is_initialized()

    def test_a_lost_node_is_noticed_without_chatter(self, cluster, capfd):
        import ray

        node = cluster.add_node()
        family = node.process.children(recursive=True)
        with connected(cluster.address):
            assert ray.cluster_resources()["CPU"] == 2
            cluster.kill_node(node)
            wait_until(lambda: [n["NodeName"] for n in ray.nodes() if n["Alive"]] == ["head"])
        assert alive(family) == []
        assert capfd.readouterr() == ("", "")
