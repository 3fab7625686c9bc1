"""The paths of a run, laid out as `mlagents-learn` does it, and the run's lock."""

import itertools
import json
import logging
import re
import zlib
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from filelock import FileLock, Timeout

from brainforge.config.errors import UserError
from brainforge.config.sections.run import CheckpointSettings
from brainforge.trainers.checkpoints.checkpoint import SUFFIX, Checkpoint, DamagedCheckpoint
from brainforge.trainers.checkpoints.files import remove, retrying, waiting_for

logger = logging.getLogger(__name__)

CONFIGURATION = "configuration.yaml"
LOGS = "run_logs"
STATUS, TIMERS = "training_status.json", "timers.json"  # in LOGS
LATEST = f"checkpoint{SUFFIX}"
_BEHAVIOR_FILES = (f"*{SUFFIX}", "*.onnx", "*.pt", "events.out.*")
_LONGEST_NAME_BYTES = 200  # File systems allow 255, and a checkpoint adds its step.
_UNSAFE_IN_NAMES = re.compile(
    r"""
    [\x00-\x1f<>:"/\\|?*%] | ^\. | [.\ ]$
    | ^(?=(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[0-9¹²³])\ *(\.|$)).  # Windows' devices
    | ^(?=(run_logs|configuration\.yaml)$). | \.(?=(onnx|partial)$)  # the run's own files
    """,
    re.IGNORECASE | re.VERBOSE,
)


def read_status(run: Path) -> dict[str, Any]:
    """Return a run's training_status.json, or nothing if it is missing or damaged."""
    with suppress(FileNotFoundError, ValueError):
        status = json.loads(retrying((run / LOGS / STATUS).read_bytes))
        return status if isinstance(status, dict) else {}
    return {}


def free_place_aside(folder: Path) -> Path:
    """Return the first of replaced-1, replaced-2 and so on that is not yet in the folder."""
    places = (folder / f"replaced-{number}" for number in itertools.count(1))
    return next(place for place in places if not place.exists())


def check_use(path: Path, what: str, is_used: bool, options: CheckpointSettings) -> None:
    """Refuse to resume a run or a sweep that is not there, or to replace one without --force."""
    if options.resume and not is_used:
        raise UserError(
            f"There is no {what} to resume in {path}. Check --run-id and --results-dir, "
            "or start it without --resume."
        )
    if is_used and not (options.resume or options.force):
        raise UserError(
            f"{path} already holds a {what}. Continue it with --resume, replace it with "
            "--force, or pick another --run-id."
        )


def claim_folder(path: Path, logs: Path, user: str, locks: bool = True) -> AbstractContextManager:
    """Make the folder `logs` within `path`, and lock it until the returned context ends."""
    try:
        logs.mkdir(parents=True, exist_ok=True)
        return FileLock(logs / "lock").acquire(blocking=False) if locks else nullcontext()
    except Timeout:
        raise UserError(
            f"Another {user} is using {path}. Stop it, or pick another --run-id."
        ) from None
    except OSError as error:
        raise UserError(
            f"Cannot write to {path}: {error.strerror}. Choose another --results-dir."
        ) from error


def is_model_path(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


class RunFolder:
    """Names the folders of a run, and refuses one that does not suit the flags."""

    def __init__(self, options: CheckpointSettings) -> None:
        self._options = options
        self.path = options.folder
        self.logs = self.path / LOGS
        self.is_used = is_used = any(item != self.logs for item in self.path.glob("*"))
        self._earlier_logs = [file for file in self.logs.rglob("*") if file.name != "lock"]
        if options.resume or not options.inference:
            check_use(self.path, "run", is_used, options)
        elif is_used and not (options.force or options.initialize_from):
            raise UserError(
                f"--inference alone does not load the run in {self.path}. Add --resume."
            )

    def behavior(self, name: str) -> "BehaviorFolder":
        return BehaviorFolder(self.path, name)

    def behaviors(self) -> list["BehaviorFolder"]:
        """Return the behaviours' folders that exist, without those of runs inside this one."""
        paths = (path for path in self.path.iterdir() if path.is_dir() and path != self.logs)
        return [self.behavior(unquote(path.name)) for path in paths if not (path / LOGS).exists()]

    def earlier_files(self) -> list[Path]:
        """Return what an earlier run wrote here. The user's own files are left out."""
        files = [self.path / CONFIGURATION, *self.path.glob("*.onnx"), *self._earlier_logs]
        for behavior in self.behaviors():
            files += [file for kind in _BEHAVIOR_FILES for file in behavior.path.glob(kind)]
        return [file for file in files if file.is_file()]

    def claim(self) -> AbstractContextManager:
        """Make the folder, and lock it. Inference only reads, so it may watch a run in training."""
        return claim_folder(self.path, self.logs, "trainer", locks=not self._options.inference)


def _file_name(behavior: str) -> str:
    """Escape a behaviour's name, which comes from the game and must not point elsewhere."""
    name = _UNSAFE_IN_NAMES.sub(lambda found: f"%{ord(found[0]):02X}", behavior or "\0")
    if len(name.encode(errors="replace")) > _LONGEST_NAME_BYTES:
        return _file_name(f"{behavior[:40]}-{zlib.crc32(name.encode(errors='replace')):08x}")
    return name


class BehaviorFolder:
    def __init__(self, run: Path, behavior: str) -> None:
        self.behavior = behavior
        self._name = _file_name(behavior)
        self.path = run / self._name
        self.latest = self.path / LATEST
        self.best = self.path / f"{self._name}-best{SUFFIX}"
        self.best_model = self.best.with_suffix(".onnx")
        self.replay = self.path / f"last_replay_buffer{SUFFIX}"
        self.model = run / f"{self._name}.onnx"

    def numbered(self, step: int, suffix: str = SUFFIX) -> Path:
        return self.path / f"{self._name}-{step}{suffix}"

    def saved_steps(self) -> list[int]:
        """Return the steps of the numbered checkpoints, in rising order."""
        pattern = re.compile(f"{re.escape(self._name)}-([0-9]+){re.escape(SUFFIX)}")
        names = [path.name for path in self.path.glob(f"*{SUFFIX}")]
        return sorted(int(found[1]) for name in names if (found := pattern.fullmatch(name)))

    @property
    def is_official(self) -> bool:
        """Whether `mlagents-learn` wrote the folder."""
        return any(self.path.glob("*.pt")) and not any(self.path.glob(f"*{SUFFIX}"))

    def models(self) -> list[Path]:
        """Return the models in the behaviour's own folder, the newest numbered one last."""

        def step(file: Path) -> int:
            number = file.stem.removeprefix(f"{self._name}-")
            return int(number) if number.isdecimal() else -1

        return sorted(sorted(self.path.glob("*.onnx")), key=step)

    def load_newest(self) -> tuple[Checkpoint, Path] | None:
        """Load the newest undamaged checkpoint, or return None if there never was one."""
        numbered = map(self.numbered, reversed(self.saved_steps()))
        candidates = [waiting_for(self.latest), self.latest, *numbered]
        candidates = [path for path in candidates if path.exists()]
        for path in candidates:
            try:
                return Checkpoint.load(path), path
            except DamagedCheckpoint as error:
                logger.warning("%s is damaged (%s), and is passed over.", path, error.__cause__)
        if candidates:
            raise UserError(f"Every checkpoint in {self.path} is damaged. Start a new run.")
        if self.is_official:
            raise UserError(
                f"{self.path} holds checkpoints of mlagents-learn. They are pickles, which "
                "brainforge never opens. To train on from its model, give another --run-id and "
                f"--initialize-from {self.path.parent.name}."
            )
        return None

    def prune(self, keep: int, newest: int) -> None:
        """Delete all but the last `keep` checkpoints. Any after `newest` are damaged, and stay."""
        steps = [step for step in self.saved_steps() if step <= newest]
        for step in steps[:-keep] if keep > 0 else []:
            if remove(self.numbered(step, ".onnx")):  # If it is in use, a later call tries again.
                remove(self.numbered(step))
