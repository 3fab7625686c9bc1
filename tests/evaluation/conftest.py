from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def official():
    """Models that mlagents-learn 1.1.0 wrote.

    Ball and Recall were trained in the reference player's `ball` and `memory`, with its
    configurations and seed 1. The SAC actor has random weights, an LSTM and a normaliser.
    """
    return Path(__file__).with_name("official")


@pytest.fixture(scope="session")
def samples(shared):
    return shared / "samples" / "models"
