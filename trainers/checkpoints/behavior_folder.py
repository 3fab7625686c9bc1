"""One behaviour's checkpoints and models in a run's folder."""

import logging
import re
import zlib
from pathlib import Path

from brainforge.config.errors import UserError
from brainforge.trainers.checkpoints.checkpoint import SUFFIX, Checkpoint, DamagedCheckpoint

logger = logging.getLogger(__name__)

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


def _file_name(behavior: str) -> str:
    """Escape a behaviour's name, which comes from the game and must not point elsewhere."""
    name = _UNSAFE_IN_NAMES.sub(lambda found: f"%{ord(found[0]):02X}", behavior or "\0")
    if len(name.encode(errors="replace")) > _LONGEST_NAME_BYTES:
        return _file_name(f"{behavior[:40]}-{zlib.crc32(name.encode(errors='replace')):08x}")
    return name


class BehaviorFolder:
    """The paths of one behaviour's files."""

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
