import pytest

from brainforge.unity_envs.players import manager
from support.puppet import Stage


@pytest.fixture
def stage(tmp_path, monkeypatch):
    monkeypatch.setattr(manager, "EDITOR_PORT", 0)
    monkeypatch.setattr(manager, "API4_EDITOR_PORT", 0)
    with Stage(tmp_path) as stage:
        yield stage
