"""Checkpoints and folders, without a run around them."""

import json
import pickle

import numpy as np
import pytest

from brainforge.config.errors import UserError
from brainforge.trainers.checkpoints.checkpoint import Checkpoint, DamagedCheckpoint
from brainforge.trainers.checkpoints.files import replacing
from brainforge.trainers.checkpoints.run_folder import BehaviorFolder


def test_a_newer_format_is_named_and_not_taken_for_damage(tmp_path):
    folder = BehaviorFolder(tmp_path, "Ball")
    folder.path.mkdir()
    np.savez(folder.latest, header=json.dumps({"format_version": 99}))
    with pytest.raises(UserError, match=r"format version 99.*Upgrade"):
        folder.load_newest()


def test_pickles_are_never_opened(tmp_path):
    path = tmp_path / "checkpoint.npz"
    np.savez(path, header=np.array({"step": 1}))
    for content in (path.read_bytes(), pickle.dumps({"step": 1})):
        path.write_bytes(content)
        with pytest.raises(DamagedCheckpoint, match="pickle"):
            Checkpoint.load(path)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "checkpoint.npz"
    path.write_bytes(b"old")
    with pytest.raises(UserError, match="No space left"), replacing(path) as file:
        file.write(b"new")
        raise OSError(28, "No space left on device")
    assert {item: item.read_bytes() for item in tmp_path.iterdir()} == {path: b"old"}


@pytest.mark.parametrize(
    ("behavior", "folder"),
    [("My Ball", "My Ball"), ("../Ball", "%2E.%2FBall"), ("run_logs", "%72un_logs"), ("", "%00")],
)
def test_a_behaviour_gets_a_folder_of_its_own_inside_the_run(behavior, folder, tmp_path):
    assert BehaviorFolder(tmp_path, behavior).path == tmp_path / folder
