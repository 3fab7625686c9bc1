"""Ray clusters for tests, which carry `@pytest.mark.ray`."""

import time

from benchmarks.harness.local_cluster import LocalCluster as LocalCluster


def wait_until(condition, seconds=90):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)
    return value
