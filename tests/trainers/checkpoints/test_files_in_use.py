"""Windows refuses to replace or delete a file that another program has open."""

from pathlib import Path

import pytest

from brainforge.trainers.checkpoints import files
from brainforge.trainers.checkpoints.run_folder import BehaviorFolder


@pytest.fixture
def in_use(monkeypatch):
    """Files in this set are refused as Windows would refuse them."""
    held, replace, unlink = set(), Path.replace, Path.unlink

    def check(*paths):
        if held.intersection(paths):
            raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(Path, "replace", lambda a, b: check(a, b) or replace(a, b))
    monkeypatch.setattr(Path, "unlink", lambda a, **options: check(a) or unlink(a, **options))
    monkeypatch.setattr(files, "_RETRY_SECONDS", [0])
    return held


def test_a_newer_file_waits_beside_one_in_use_and_then_takes_its_place(in_use, tmp_path):
    model = tmp_path / "Ball.onnx"
    model.write_bytes(b"old")
    in_use.add(model)
    files.write_atomically(model, b"new", can_wait=True)
    assert (files.catch_up(tmp_path), model.read_bytes()) == ([files.waiting_for(model)], b"old")
    in_use.clear()
    assert (files.catch_up(tmp_path), model.read_bytes()) == ([], b"new")


def test_a_waiting_file_never_replaces_a_later_save(in_use, tmp_path):
    model = tmp_path / "Ball.onnx"
    in_use.add(model)
    files.write_atomically(model, b"waits", can_wait=True)
    in_use.clear()
    files.write_atomically(model, b"later", can_wait=True)
    assert (files.catch_up(tmp_path), model.read_bytes()) == ([], b"later")


def test_pruning_leaves_a_file_in_use_for_the_next_time(in_use, tmp_path):
    folder = BehaviorFolder(tmp_path, "Ball")
    folder.path.mkdir()
    for step in (1, 2, 3):
        for suffix in (".npz", ".onnx"):
            folder.numbered(step, suffix).touch()
    in_use.add(folder.numbered(1, ".onnx"))
    folder.prune(keep=1, newest=3)
    assert folder.saved_steps() == [1, 3]
    in_use.clear()
    folder.prune(keep=1, newest=3)
    assert sorted(path.name for path in folder.path.iterdir()) == ["Ball-3.npz", "Ball-3.onnx"]
