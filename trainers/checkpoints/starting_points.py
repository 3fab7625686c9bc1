"""Finds what each behaviour starts from: its own checkpoint, another run's, or a model."""

from pathlib import Path

from brainforge.config.errors import UserError
from brainforge.config.json_policy.policy_file import PolicyFile, is_policy_path
from brainforge.config.settings import RunSettings
from brainforge.trainers.checkpoints.checkpoint import SUFFIX, Checkpoint
from brainforge.trainers.checkpoints.run_folder import BehaviorFolder, RunFolder, is_model_path


class StartingPoints:
    """Reads and checks what it can at once, before any player starts."""

    def __init__(self, settings: RunSettings, folder: RunFolder) -> None:
        options = settings.checkpoint_settings
        results, origin = Path(options.results_dir).expanduser(), options.initialize_from
        self._origin = results / origin if origin else None
        if self._origin and not self._origin.is_dir():
            raise UserError(
                f"There is no run to initialize from in {self._origin}. "
                "Check --initialize-from and --results-dir."
            )
        self.is_resuming = options.resume
        self._moved: dict[Path, Path] = {}
        self.resumed: dict[str, tuple[Checkpoint, Path]] = {}
        """The checkpoint and file of each behaviour that has yet to resume, oldest first."""
        self.gone_back: dict[str, int] = {}
        """The step of each behaviour that resumes from an earlier checkpoint than its newest."""
        if options.resume:
            newest = filter(None, (behavior.load_newest() for behavior in folder.behaviors()))
            for checkpoint, source in sorted(newest, key=lambda found: found[1].stat().st_mtime):
                name = checkpoint.brain.name
                self.resumed[name] = checkpoint, source
                if earlier := _asked_to_go_back(settings, checkpoint, folder.behavior(name)):
                    self.resumed[name] = Checkpoint.load(earlier), earlier
                    self.gone_back[name] = self.resumed[name][0].step
        else:
            _check_json_policies(settings)

    def follow_move(self, old: Path, new: Path) -> None:
        """Look for a file in its new place, since --force may move it before it is read."""
        self._moved[old.resolve()] = new

    def file_for(self, name: str, init_path: str | None) -> Path | None:
        """Return the file that `init_path` or --initialize-from gives a behaviour to start from."""
        origin = BehaviorFolder(self._origin, name) if self._origin else None
        if init_path:
            path = Path(init_path).expanduser()
            if path.suffix == ".pt":  # A pickle is never opened, but its model holds the actor.
                path = path.with_suffix(".onnx")
            if origin and Path(init_path).name == init_path:
                path = origin.path / path
            if path.name == "checkpoint.onnx":
                path = path.parent.parent / f"{path.parent.name}.onnx"
            # A model of ours stands for the checkpoint beside it, which holds more.
            files = [path.with_suffix(SUFFIX), path] if is_model_path(path) else [path]
            files = [self._moved.get(file.resolve(), file) for file in files]
            return next(filter(Path.exists, files), files[-1])
        if not origin:
            return None
        # With --force, a run may start from itself, and a late behaviour's file has moved by now.
        if moved := self._moved.get(origin.latest.resolve()):
            return moved
        if origin.is_official or not origin.path.exists():
            models = [*origin.models(), self._moved.get(origin.model.resolve(), origin.model)]
            if model := next(filter(Path.exists, reversed(models)), None):
                return model
        elif found := origin.load_newest():
            return found[1]
        raise UserError(
            f"There is no checkpoint or model of {name!r} in {origin.path}. Check "
            "--initialize-from, or give init_path to only the behaviours that have one."
        )

    def json_policy_for(self, name: str, init_path: str | None) -> PolicyFile | None:
        """Return the JSON policy that a behaviour's actor is built from, if there is one."""
        if name in self.resumed:
            return self.resumed[name][0].policy
        if not (path := self.file_for(name, init_path)) or is_model_path(path):
            return None
        return PolicyFile.read(path) if is_policy_path(path) else Checkpoint.load(path).policy


def _asked_to_go_back(run: RunSettings, newest: Checkpoint, own: BehaviorFolder) -> Path | None:
    """Return the run's own checkpoint that `init_path` names, unless the run has followed it."""
    section = run.behaviors.get(own.behavior, run.default_settings)
    if not (section and section.init_path) or section.init_path == newest.settings["init_path"]:
        return None
    path = Path(section.init_path).expanduser().with_suffix(SUFFIX)
    path = own.path / path if path.name == str(path) else path
    return path if path.parent.resolve() == own.path.resolve() else None


def _check_json_policies(settings: RunSettings) -> None:
    """Refuse a malformed JSON policy. A missing one may be meant for another game."""
    for section in (settings.default_settings, *settings.behaviors.values()):
        path = Path((section and section.init_path) or "").expanduser()
        if is_policy_path(path) and path.is_file():
            PolicyFile.read(path)
