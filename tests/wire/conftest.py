import pytest

from brainforge.unity_envs import lineup
from support.puppet import Stage


@pytest.fixture
def stage(tmp_path, monkeypatch):
    monkeypatch.setattr(lineup, "EDITOR_PORT", 0)
    monkeypatch.setattr(lineup, "API4_EDITOR_PORT", 0)
    with Stage(tmp_path) as stage:
        yield stage
