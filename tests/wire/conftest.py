import pytest

from brainforge.unity_envs import pool
from support.puppet import Stage


@pytest.fixture
def stage(tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "EDITOR_PORT", 0)
    monkeypatch.setattr(pool, "API4_EDITOR_PORT", 0)
    with Stage(tmp_path) as stage:
        yield stage
