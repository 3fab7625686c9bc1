"""The file names of behaviours, as Windows would see them too."""

import re
from urllib.parse import unquote

from brainforge.trainers.checkpoints.run_folder import BehaviorFolder

NAMES = [
    *("Ball", "Ball.onnx", "Ball.onnx.partial", "configuration.yaml", "RUN_LOGS", "", ".", ".."),
    *("CON", "nul.txt", "Aux .x", "COM1", "lpt³", "CONIN$", "Ball.", "Ball ", "C:\\x", "a:b", "%"),
    *("/" * 300, "ü" * 300, "ü" * 301, "🎾" * 60, "x" * 39 + " " * 300),
]


def test_each_behaviour_gets_files_of_its_own_that_any_system_allows(tmp_path):
    taken = {"run_logs", "configuration.yaml"}
    for name in NAMES:
        folder = BehaviorFolder(tmp_path, name)
        folder.path.mkdir()
        folder.numbered(10**12, ".onnx.partial").touch()
        for path in (folder.path, folder.model, folder.model.with_suffix(".onnx.partial")):
            assert path.parent == tmp_path
            assert not re.search(r'[<>:"\\|?*]|[. ]$', path.name)
            device = path.name.partition(".")[0].strip().upper()
            assert device not in ("CON", "NUL", "AUX", "COM1", "LPT³", "CONIN$")
            assert path.name.lower() not in taken
            taken.add(path.name.lower())
        # A resumed run finds the folder by its name alone.
        assert BehaviorFolder(tmp_path, unquote(folder.path.name)).path == folder.path


def test_ordinary_names_are_kept(tmp_path):
    for name in ("Console", "3DBall", "Walker.v2", "COM10", "Größe"):
        assert BehaviorFolder(tmp_path, name).model.name == f"{name}.onnx"
