"""Finds the models that a command line means, and the parameters they were trained with."""

import logging
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from pydantic import TypeAdapter, ValidationError

from brainforge.config.errors import UserError
from brainforge.config.sections.parameters import EnvironmentParameters, Sampler
from brainforge.config.settings import RunSettings
from brainforge.config.yaml_file import read_yaml
from brainforge.models.onnx.policy import OnnxPolicy
from brainforge.trainers.checkpoints.files import WAITING, retrying
from brainforge.trainers.checkpoints.run_folder import (
    CONFIGURATION,
    LOGS,
    BehaviorFolder,
    read_status,
)
from brainforge.trainers.checkpoints.saved_runs import locate
from brainforge.trainers.learning.curriculum import Curriculum

logger = logging.getLogger(__name__)

_LAST = sys.maxsize  # It stands for a parameter's last lesson.


@dataclass(frozen=True)
class Candidate:
    """A run or a file. With no `scored` models, it is a file whose behaviour is not known yet."""

    source: Path
    run: Path | None = None
    scored: dict[str, Path] = field(default_factory=dict, compare=False)
    run_models: dict[str, Path] = field(default_factory=dict, compare=False)
    """All models of its run. They play the behaviours that are not scored."""

    @property
    def files(self) -> list[Path]:
        return list((self.run_models | self.scored).values()) if self.scored else [self.source]


def candidates_in(
    target: Path, behavior: str | None = None, checkpoints: bool = False
) -> list[Candidate]:
    target = locate(target)
    if not target.exists():
        raise UserError(f"There is no run and no model at {target}. Check the path or the run id.")
    if not target.is_dir():
        return [_file(target, behavior)]
    models = _models_of(target)
    if not models:
        raise UserError(
            f"{target} holds no model. Give an .onnx file, or the folder of a run such as "
            "results/ppo. A run in training saves its first model within three minutes."
        )
    if behavior not in (None, *models):
        raise UserError(
            f"{target} holds {', '.join(map(repr, models))}. Name one of those with --behavior."
        )
    scored = {name: file for name, file in models.items() if behavior in (None, name)}
    if not checkpoints:
        return [Candidate(target, target, scored, models)]
    return [
        Candidate(file, target, {name: file}, models)
        for name, final in scored.items()
        for file in BehaviorFolder(target, name).models() or [final]
    ]


def _file(file: Path, behavior: str | None) -> Candidate:
    if file.suffix.lower() in (".npz", ".pt"):
        raise UserError(f"{file} is a checkpoint. Give the .onnx file beside it, or its run.")
    run = next((up for up in file.absolute().parents[:2] if (up / CONFIGURATION).is_file()), None)
    models = _models_of(run) if run else {}
    own = unquote(file.stem if file.absolute().parent == run else file.absolute().parent.name)
    name = behavior or (own if own in models else None)
    return Candidate(file, run, {name: file} if name else {}, models)


def _models_of(run: Path) -> dict[str, Path]:
    """Return each behaviour's model. People rename or move it, and a young run may lack it."""
    paths = [path for path in sorted(run.iterdir()) if path.is_dir() and path.name != LOGS]
    folders = [BehaviorFolder(run, unquote(p.name)) for p in paths if not (p / LOGS).exists()]
    loose = [file for file in sorted(run.glob("*.onnx")) if not file.stem.endswith(WAITING)]
    if not folders:
        is_run = (run / CONFIGURATION).exists()
        return {unquote(file.stem): file for file in loose if is_run}
    models = {folder.behavior: folder.model for folder in folders if folder.model.exists()}
    lacking = [folder for folder in folders if folder.behavior not in models]
    loose = [file for file in loose if file not in models.values()]
    for folder in lacking:
        renamed = loose if len(lacking) == len(loose) == 1 else []
        for file in [*folder.models(), *renamed][-1:]:
            models[folder.behavior] = file
    return dict(sorted(models.items()))


class ModelFiles:
    """Plays copies of the models, since a run in training replaces and deletes its own."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._copies: dict[Path, Path] = {}

    def keep(self, candidate: Candidate) -> bool:
        """Copy and check a candidate's files, and return whether they were still there."""
        for file in [file for file in candidate.files if file not in self._copies]:
            copy = self._folder / f"{len(self._copies)}.onnx"
            try:
                retrying(partial(shutil.copyfile, file, copy))
            except FileNotFoundError:
                return False
            self._copies[file] = copy
            self.open(file, seed=0)  # A bad file is refused before the others take their time.
        return True

    def open(self, file: Path, seed: int, deterministic: bool = False) -> OnnxPolicy:
        try:
            policy = OnnxPolicy(self._copies[file], seed, deterministic)
        except UserError as error:
            raise UserError(str(error).replace(str(self._copies[file]), str(file))) from error
        policy.path = file
        return policy


def parameters_for(candidates: Sequence[Candidate], settings: RunSettings) -> dict[str, Sampler]:
    """Return the first run's parameters, so that scores compare. Those in `settings` win."""
    given = Curriculum(settings)
    given.skip_to(dict.fromkeys(given.lessons, _LAST))
    chosen = given.samplers()
    runs = list(dict.fromkeys(one.run for one in candidates if one.run))
    of_runs = [_parameters_of(run, settings) | chosen for run in runs]
    if any(_unseeded(one) != _unseeded(of_runs[0]) for one in of_runs):
        logger.warning(
            "The runs ended with different environment parameters. All play with those of %s; "
            "to choose others, give --config.",
            runs[0],
        )
    return of_runs[0] if of_runs else chosen


def _parameters_of(run: Path, settings: RunSettings) -> dict[str, Sampler]:
    """Read a run's parameters in its final lessons, and nothing else, which could name code."""
    path, status = run / CONFIGURATION, read_status(run)
    written = read_yaml(path).get("environment_parameters") if path.is_file() else None
    try:
        parameters = TypeAdapter(EnvironmentParameters).validate_python(written or {})
    except ValidationError as error:
        raise UserError(
            f"The environment_parameters in {path} cannot be read. Mend them, "
            "or copy the model out of the run's folder."
        ) from error
    curriculum = Curriculum(settings.model_copy(update={"environment_parameters": parameters}))
    curriculum.skip_to({name: status.get(name, {}).get("lesson_num", _LAST) for name in parameters})
    return curriculum.samplers()


def _unseeded(samplers: dict[str, Sampler]) -> dict[str, Sampler]:
    return {name: sampler.model_copy(update={"seed": -1}) for name, sampler in samplers.items()}
