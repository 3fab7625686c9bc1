"""Where a run keeps what, laid out as `mlagents-learn` does it."""

import json
import logging
import re
import time
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import yaml
from filelock import FileLock, Timeout

from brainforge.config.errors import UserError
from brainforge.config.settings import RunSettings
from brainforge.trainers.checkpoint import SUFFIX, Checkpoint, DamagedCheckpoint
from brainforge.trainers.files import write_atomically

logger = logging.getLogger(__name__)

LATEST = f"checkpoint{SUFFIX}"
_UNSAFE_IN_NAMES = re.compile(r'[\x00-\x1f<>:"/\\|?*%]|^\.|[. ]$|^(?=run_logs$)r', re.IGNORECASE)


class BehaviorFolder:
    """One behaviour's checkpoints and models."""

    def __init__(self, run: Path, behavior: str) -> None:
        # The name comes from the game, and must not be able to point elsewhere.
        self._name = _UNSAFE_IN_NAMES.sub(lambda found: f"%{ord(found[0]):02X}", behavior) or "%"
        self.path = run / self._name
        self.latest = self.path / LATEST
        self.model = run / f"{self._name}.onnx"

    def numbered(self, step: int, suffix: str = SUFFIX) -> Path:
        return self.path / f"{self._name}-{step}{suffix}"

    def saved_steps(self) -> list[int]:
        """In rising order."""
        pattern = re.compile(f"{re.escape(self._name)}-([0-9]+){re.escape(SUFFIX)}")
        names = [path.name for path in self.path.glob(f"*{SUFFIX}")]
        return sorted(int(found[1]) for name in names if (found := pattern.fullmatch(name)))

    def load_newest(self) -> tuple[Checkpoint, Path] | None:
        """The newest checkpoint that is whole, or None if there never was one."""
        candidates = [self.latest, *map(self.numbered, reversed(self.saved_steps()))]
        candidates = [path for path in candidates if path.exists()]
        for path in candidates:
            try:
                return Checkpoint.load(path), path
            except DamagedCheckpoint:
                logger.warning("%s is damaged. Trying the checkpoint before it.", path)
        if candidates:
            raise UserError(f"Every checkpoint in {self.path} is damaged. Start a new run.")
        if any(self.path.glob("*.pt")):
            raise UserError(
                f"{self.path} holds checkpoints of mlagents-learn. They are pickles, which "
                "brainforge never opens. Start a new run, under another --run-id."
            )
        return None

    def prune(self, keep: int) -> None:
        for step in self.saved_steps()[:-keep] if keep > 0 else []:
            self.numbered(step, ".onnx").unlink(missing_ok=True)
            self.numbered(step).unlink()


class RunFolder:
    """Holds the run's lock. Nothing of an earlier run changes until `begin`."""

    def __init__(self, settings: RunSettings) -> None:
        self._settings = settings
        options = settings.checkpoint_settings
        self.path = Path(options.results_dir).expanduser() / options.run_id
        self.logs = self.path / "run_logs"
        self.resumes = options.resume or options.load_model
        self._status: dict[str, Any] = {}
        self._lock = FileLock(self.logs / "lock")

        is_used = self.path.is_dir() and any(item != self.logs for item in self.path.iterdir())
        if self.resumes and not is_used:
            raise UserError(
                f"There is no run to resume in {self.path}. Check --run-id and --results-dir, "
                "or start it without --resume."
            )
        if is_used and not (self.resumes or options.force):
            raise UserError(
                f"{self.path} already holds a run. Continue it with --resume, replace it with "
                "--force, or pick another --run-id."
            )
        self.origin = None
        """The run of --initialize-from."""
        if options.initialize_from:
            self.origin = Path(options.results_dir).expanduser() / options.initialize_from
            if not self.origin.is_dir():
                raise UserError(
                    f"There is no run to initialize from in {self.origin}. "
                    "Check --initialize-from and --results-dir."
                )

    def __enter__(self) -> Self:
        try:
            self.logs.mkdir(parents=True, exist_ok=True)
            self._lock.acquire(blocking=False)
        except Timeout:
            raise UserError(
                f"Another trainer is using {self.path}. Stop it, or pick another --run-id."
            ) from None
        except OSError as error:
            raise UserError(
                f"Cannot write to {self.path}: {error.strerror}. Choose another --results-dir."
            ) from error
        return self

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    def behavior(self, name: str) -> BehaviorFolder:
        return BehaviorFolder(self.path, name)

    def begin(self) -> None:
        """Takes the folder over, once a player has connected and its networks are built."""
        if self.resumes:
            with suppress(FileNotFoundError, ValueError):  # It only describes the checkpoints.
                self._status = json.loads((self.logs / "training_status.json").read_bytes())
        else:
            self._set_aside_earlier_run()
        resolved = self._settings.resolved()
        # So that the file can be given to a new run without overwriting or resuming this one.
        resolved["checkpoint_settings"] |= {"force": False, "resume": False, "load_model": False}
        text = yaml.safe_dump(resolved, sort_keys=False, allow_unicode=True)
        write_atomically(self.path / "configuration.yaml", text.encode())
        self._write_status()

    def _set_aside_earlier_run(self) -> None:
        """Its curves go, as in ML-Agents. Its checkpoints stay, where --resume cannot take them."""
        for events in self.path.glob("*/events.out.tfevents.*"):
            events.unlink()
        for file in [*self.path.glob(f"*/*{SUFFIX}"), *self.path.glob("*/*.onnx")]:
            if not (file.parent / "run_logs").exists():  # or it belongs to a run inside this one
                (file.parent / "replaced").mkdir(exist_ok=True)
                file.replace(file.parent / "replaced" / file.name)

    def note_checkpoint(self, name: str, step: int, reward: float | None) -> None:
        folder = self.behavior(name)
        entry = {
            "steps": step,
            "file_path": str(folder.numbered(step, ".onnx")),
            "reward": reward,
            "creation_time": time.time(),
            "auxillary_file_paths": [str(folder.numbered(step))],  # spelled as in ML-Agents
        }
        others = set(folder.saved_steps()) - {step}
        status = self._status.setdefault(name, {})
        kept = [old for old in status.get("checkpoints", []) if old["steps"] in others]
        status["checkpoints"] = [*kept, entry]
        status["final_checkpoint"] = entry | {"file_path": str(folder.model)}
        self._write_status()

    def _write_status(self) -> None:
        self._status.setdefault("metadata", {}).update(
            stats_format_version="0.3.0", brainforge_version=version("brainforge")
        )
        text = json.dumps(self._status, indent=4)
        write_atomically(self.logs / "training_status.json", text.encode())
