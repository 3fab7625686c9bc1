import shutil

import pytest

from support.cli import run, scene

BALL = """
default_settings:
  summary_freq: 4000
behaviors:
  Ball:
    max_steps: 32000
    checkpoint_interval: 12000
    keep_checkpoints: 2
  OfAnotherGame:
    behavioral_cloning: {demo_path: absent.demo}
environment_parameters:
  gravity: 9.5
"""


@pytest.fixture(scope="session")
def ball_run(tmp_path_factory):
    """The folder and the outcome of one whole run of the real command. Only to be read."""
    folder = tmp_path_factory.mktemp("ball")
    (folder / "ball.yaml").write_text(BALL)
    return folder, run(folder, *scene("ball", "ball.yaml"))


@pytest.fixture
def trained(ball_run, tmp_path):
    """A copy of that folder, with ball.yaml and results/ppo."""
    return shutil.copytree(ball_run[0], tmp_path / "project")
