import zipfile

import pytest

from brainforge.config.errors import UserError
from brainforge.trainers.checkpoints.checkpoint import MAX_BYTES, Checkpoint
from brainforge.unity_envs.demos.demo_file import MAX_FILE_BYTES, DemoFile


def test_a_recording_past_the_limit_is_refused_unread(tmp_path):
    path = tmp_path / "long.demo"
    with path.open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(UserError, match="larger than 2 GiB"):
        DemoFile(path)


def test_a_checkpoint_that_would_unpack_past_the_limit_is_refused(tmp_path):
    path = tmp_path / "vast.npz"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("header.npy", b"")
        archive.getinfo("header.npy").file_size = MAX_BYTES + 1
    with pytest.raises(UserError, match="more than 16 GiB"):
        Checkpoint.load(path)
