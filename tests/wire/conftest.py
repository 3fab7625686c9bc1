import logging

import pytest

from brainforge.unity_envs import pool
from support.puppet import Stage


@pytest.fixture
def stage(tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "EDITOR_PORT", 0)
    monkeypatch.setattr(pool, "API4_EDITOR_PORT", 0)
    with Stage(tmp_path) as stage:
        yield stage


@pytest.fixture
def log(caplog, monkeypatch):
    """The command line keeps our log to itself, and another test may have run it."""
    monkeypatch.setattr(logging.getLogger("brainforge"), "propagate", True)
    caplog.set_level(logging.INFO, "brainforge")
    return caplog
