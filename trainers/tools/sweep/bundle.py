"""Packs a trial with the files that it reads, for a node that shares no folder with the sweep."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from brainforge.config.errors import UserError
from brainforge.config.section import deep_merge
from brainforge.trainers.checkpoints.checkpoint import SUFFIX
from brainforge.trainers.checkpoints.files import write_atomically
from brainforge.trainers.checkpoints.run_folder import LATEST, is_model_path
from brainforge.trainers.tools.sweep.trial import TrialSpec


class TrialBundle:
    """Holds a `spec` that runs in any folder where it is unpacked. The build is not packed."""

    def __init__(self, spec: TrialSpec) -> None:
        self._files: dict[str, bytes] = {}
        results = Path(spec.flags["checkpoint_settings"]["results_dir"])
        new_results = results if _stays_inside(results) else Path("results")
        moved: dict[str, Any] = {"checkpoint_settings": {"results_dir": new_results.as_posix()}}
        self._origin: tuple[Path, Path] | None = None  # the run to start from, here and there
        if origin := spec.config.get("checkpoint_settings", {}).get("initialize_from"):
            name = origin if _stays_inside(Path(origin)) else "origin"
            moved["checkpoint_settings"]["initialize_from"] = name
            self._origin = here, there = results.expanduser() / origin, new_results / name
            self._pack(here.glob(f"*/{LATEST}"), here, there)
        if build := spec.config["env_settings"].get("env_path"):
            moved["env_settings"] = {"env_path": str(Path(build).expanduser().absolute())}

        self.run = new_results / spec.flags["checkpoint_settings"]["run_id"]
        config, log = self._with_inputs(spec.config), self.run.joinpath(*spec.log.parts[-2:])
        self.spec = spec._replace(config=config, flags=deep_merge(spec.flags, moved), log=log)

    def unpack(self) -> None:
        for name, data in self._files.items():
            write_atomically(Path(name), data)

    def _with_inputs(self, value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {key: self._with_inputs(item, key) for key, item in value.items()}
        if key in ("init_path", "demo_path") and value and isinstance(value, str):
            return self._pack_input(value, key)
        return value

    def _pack_input(self, given: str, key: str) -> str:
        """Pack an input, and return its path on the node. The trial reports a missing one."""
        path = Path(given).expanduser()
        names = [path.name, f"{path.stem}{SUFFIX}"] if is_model_path(path) else [path.name]
        if self._origin and key == "init_path" and path.name == given:
            files = self._origin[0].glob("*/*")
            self._pack((file for file in files if file.name in names), *self._origin)
            return given
        if not (path.exists() or path.with_suffix(SUFFIX).exists()):
            return given
        there = path if _stays_inside(path) else Path("inputs", str(len(self._files)), path.name)
        if path.is_dir():
            self._pack(path.glob("*.demo"), path, there)
        else:
            self._pack((path.parent / name for name in names), path.parent, there.parent)
        return there.as_posix()

    def _pack(self, files: Iterable[Path], here: Path, there: Path) -> None:
        for file in filter(Path.is_file, files):
            try:
                self._files[(there / file.relative_to(here)).as_posix()] = file.read_bytes()
            except OSError as error:
                raise UserError(
                    f"Cannot read {file}: {error.strerror}. Check its permissions."
                ) from error


def _stays_inside(path: Path) -> bool:
    return not (path.expanduser().anchor or ".." in path.parts)
