import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from brainforge.config import memory

VERSION_2 = {
    "own": "0::/pod/job\n",
    "pod/memory.max": "400",
    "pod/memory.current": "300",
    "pod/memory.stat": "anon 250\ninactive_file 50\n",
    "pod/job/memory.max": "max",
    "pod/job/memory.current": "100",
}
# Docker shows a container its own group as the root, though under the host's name for it.
VERSION_1 = {
    "own": "5:cpu,cpuacct:/docker/1f\n4:memory:/docker/1f\n",
    "memory/memory.limit_in_bytes": "400",
    "memory/memory.usage_in_bytes": "300",
    "memory/memory.stat": "total_inactive_file 50\n",
}


@pytest.mark.parametrize(
    ("files", "expected"), [(VERSION_2, (400, 150)), (VERSION_1, (400, 150)), ({}, (1000, 800))]
)
def test_a_container_leaves_its_limit_less_what_is_not_cache(
    files, expected, tmp_path, monkeypatch
):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    machine = SimpleNamespace(total=1000, available=800)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: machine)
    assert memory.memory_limits() == expected


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these limits")
@pytest.mark.parametrize("kind", ["RLIMIT_DATA", "RLIMIT_AS"])
def test_a_limit_on_the_process_counts(kind):
    script = (
        "import resource; from brainforge.config.memory import memory_limits;"
        f"resource.setrlimit(resource.{kind}, (1 << 29, 1 << 29)); print(*memory_limits())"
    )
    total, available = map(int, subprocess.check_output([sys.executable, "-c", script]).split())
    assert 0 < available < total == 1 << 29
