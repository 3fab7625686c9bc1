import logging
import os
import shutil
from pathlib import Path

import pytest

from brainforge.config.sections.run import TorchSettings
from brainforge.config.settings import RunSettings
from brainforge.trainers.runtime.loading import load_tensorflow

pytest_plugins = ["support.offline"]

# Before any test module imports it, so that tests run it as the trainer does.
load_tensorflow(RunSettings(torch_settings=TorchSettings(device="cpu")))


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not os.environ.get("CI"):
        pytest.skip("slow; set CI=true to run it")


def _require(path, reason):
    if path is None or not path.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return path


@pytest.fixture(scope="session")
def shared():
    """Unity's samples and the reference player's source, which lie beside the checkout."""
    return _require(Path(__file__).parents[2] / "shared", "../shared is absent")


@pytest.fixture(scope="session")
def reference_player(shared):
    """The executable that runs Unity's own ML-Agents runtime. .ci/run builds it."""
    built = os.environ.get("BRAINFORGE_REFERENCE_PLAYER")
    return _require(Path(built) if built else None, "BRAINFORGE_REFERENCE_PLAYER is not set")


@pytest.fixture
def log(caplog, monkeypatch):
    """The command line keeps our log to itself, and another test may have run it."""
    monkeypatch.setattr(logging.getLogger("brainforge"), "propagate", True)
    caplog.set_level(logging.INFO, "brainforge")
    return caplog


@pytest.fixture(scope="session")
def chromium():
    found = shutil.which("chromium")
    return _require(Path(found) if found else None, "chromium is not on the PATH")


@pytest.fixture(scope="session")
def official():
    """Models that mlagents-learn 1.1.0 wrote.

    Ball, Recall and Picker were trained in the reference player's `ball`, `memory` and `hybrid`,
    with its configurations and seed 1; Picker with 16 hidden units and `normalize`. The others have
    random weights: a SAC actor with an LSTM, and an actor with a camera and a vector as goals.
    """
    return Path(__file__).with_name("support") / "official_models"


@pytest.fixture(scope="session")
def samples(shared):
    return shared / "samples" / "models"
