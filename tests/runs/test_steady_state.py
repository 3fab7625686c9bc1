"""After warm-up, agents that come and go cost no compilation and no memory."""

import gc
import itertools
import tracemalloc

import numpy as np
import pytest
import tensorflow as tf

from support.puppet import agent, vector
from support.scripted import latest, train


@pytest.fixture
def compiled(monkeypatch):
    """Grows whenever a function is traced for XLA, as it is for each new shape."""
    traces, compile_ = [], tf.function

    def counting(function=None, **options):
        if not options.get("jit_compile"):
            return compile_(function, **options)
        return compile_(lambda *given: traces.append(function) or function(*given), **options)

    monkeypatch.setattr(tf, "function", counting)
    return traces


def play_round(game, ids, groups, size):
    """New agents in new groups play one episode."""
    members = [(next(ids), group) for group in itertools.islice(ids, groups) for _ in range(size)]
    for done in (False, False, True):
        entries = [agent(i, vector(i % 5), reward=1, done=done, group=(g, 1)) for i, g in members]
        game.ask({"Ball": entries})


def held_by_brainforge():
    gc.collect()
    traces = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*brainforge*")])
    # Arrays are left out, since they swell and shrink with each block.
    return len(traces.filter_traces([tracemalloc.DomainFilter(True, 0)]).traces)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trainer_type", "hyperparameters"),
    [
        ("poca", {"batch_size": 64, "buffer_size": 660, "num_epoch": 1}),
        ("sac", {"batch_size": 16, "buffer_size": 1000, "steps_per_update": 20}),
    ],
)
def test_ever_new_agents_in_changing_numbers(trainer_type, hyperparameters, compiled, tmp_path):
    ids, random, seen = itertools.count(1), np.random.default_rng(0), {}

    def script(game):
        for size in (2, 3):  # Groups grow after the first update.
            for groups in [1, 10, 20] * 6:
                play_round(game, ids, groups, size)
        seen["warm"] = len(compiled)
        tracemalloc.start()
        for _ in range(80):
            play_round(game, ids, random.integers(1, 21), random.integers(1, 4))
        seen["objects"] = held_by_brainforge()
        tracemalloc.stop()

    outcome = train(tmp_path, script, trainer_type=trainer_type, hyperparameters=hyperparameters)
    assert (outcome.code, outcome.err) == (0, "")
    assert latest(tmp_path).step > 3500
    assert 0 < seen["warm"] == len(compiled)
    assert seen["objects"] < 800  # Some 1,600 agents have come and gone.
