"""The paths of a run, laid out as `mlagents-learn` does it, and the run's lock."""

import logging
import re
import zlib
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from urllib.parse import unquote

from filelock import FileLock, Timeout

from brainforge.config.errors import UserError
from brainforge.config.sections.run import CheckpointSettings
from brainforge.trainers.checkpoints.checkpoint import SUFFIX, Checkpoint, DamagedCheckpoint

logger = logging.getLogger(__name__)

CONFIGURATION = "configuration.yaml"
LOGS = "run_logs"
STATUS, TIMERS = "training_status.json", "timers.json"  # in LOGS
LATEST = f"checkpoint{SUFFIX}"
_LONGEST_NAME_BYTES = 200  # File systems allow 255, and a checkpoint adds its step.
_UNSAFE_IN_NAMES = re.compile(
    r"""
    [\x00-\x1f<>:"/\\|?*%] | ^\. | [.\ ]$
    | ^(?=(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[0-9¹²³])\ *(\.|$)).  # Windows' devices
    | ^(?=(run_logs|configuration\.yaml)$). | \.(?=(onnx|partial)$)  # the run's own files
    """,
    re.IGNORECASE | re.VERBOSE,
)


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
        is_used = self.path.is_dir() and any(item != self.logs for item in self.path.iterdir())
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

    def load_newest(self) -> tuple[Checkpoint, Path] | None:
        """Load the newest undamaged checkpoint, or return None if there never was one."""
        candidates = [self.latest, *map(self.numbered, reversed(self.saved_steps()))]
        candidates = [path for path in candidates if path.exists()]
        for path in candidates:
            try:
                return Checkpoint.load(path), path
            except DamagedCheckpoint as error:
                logger.warning("%s is damaged (%s), and is passed over.", path, error.__cause__)
        if candidates:
            raise UserError(f"Every checkpoint in {self.path} is damaged. Start a new run.")
        if any(self.path.glob("*.pt")):
            raise UserError(
                f"{self.path} holds checkpoints of mlagents-learn. They are pickles, which "
                "brainforge never opens. Start a new run, under another --run-id."
            )
        return None

    def prune(self, keep: int, newest: int) -> None:
        """Delete all but the last `keep` checkpoints. Any after `newest` are damaged, and stay."""
        steps = [step for step in self.saved_steps() if step <= newest]
        for step in steps[:-keep] if keep > 0 else []:
            self.numbered(step, ".onnx").unlink(missing_ok=True)
            self.numbered(step).unlink()
