"""Finds the checkpoint that a command line means."""

from pathlib import Path
from urllib.parse import unquote

from brainforge.config.errors import UserError
from brainforge.trainers.checkpoints.checkpoint import SUFFIX, Checkpoint
from brainforge.trainers.checkpoints.run_folder import BehaviorFolder


def locate(target: Path) -> Path:
    """Return a path as it is, and a run id as its folder in ./results."""
    target = target.expanduser()
    return "results" / target if not target.exists() and ("results" / target).is_dir() else target


def find_checkpoint(
    target: Path, behavior: str | None = None, step: int | None = None
) -> tuple[Checkpoint, Path]:
    """Load the checkpoint of a file, a run's or a behaviour's folder, or a run id."""
    target = locate(target)
    if target.is_dir():
        checkpoint, path = _load_from(_behavior_folder(target, behavior), step)
    else:
        checkpoint, path = Checkpoint.load(target), target
    if behavior not in (None, checkpoint.brain.name) or step not in (None, checkpoint.step):
        raise UserError(
            f"{path} holds {checkpoint.brain.name!r} at step {checkpoint.step}. Leave out "
            "--behavior and --step, or give the run's folder."
        )
    return checkpoint, path


def _behavior_folder(target: Path, behavior: str | None) -> BehaviorFolder:
    saved = [*target.glob(f"*/*{SUFFIX}"), *target.glob("*/*.pt")]
    own = [target.resolve()] if any(target.glob(f"*{SUFFIX}")) else []
    paths = {unquote(path.name): path for path in own or (file.parent for file in saved)}
    if not paths:
        raise UserError(
            f"There are no checkpoints in {target}. Give a run's folder, such as results/ppo."
        )
    if behavior is None and len(paths) == 1:
        (behavior,) = paths
    if behavior not in paths:
        raise UserError(
            f"{target} holds {', '.join(map(repr, sorted(paths)))}. Name one with --behavior."
        )
    return BehaviorFolder(paths[behavior].parent, behavior)


def _load_from(folder: BehaviorFolder, step: int | None) -> tuple[Checkpoint, Path]:
    steps = folder.saved_steps()
    if step in steps:
        return Checkpoint.load(folder.numbered(step)), folder.numbered(step)
    newest = folder.load_newest()
    if not newest:
        raise UserError(f"No file in {folder.path} is named as a run names it. Give the file.")
    if step not in (None, newest[0].step):
        raise UserError(
            f"{folder.path} has no checkpoint of step {step}. Choose from: "
            f"{', '.join(map(str, sorted({*steps, newest[0].step})))}."
        )
    return newest
