"""`brainforge clone`: a run that learns from recordings alone, with no game."""

import logging
from dataclasses import replace
from pathlib import Path

from brainforge.config.errors import UserError
from brainforge.config.settings import BehaviorSettings, RunSettings
from brainforge.config.versions import check_package_flag
from brainforge.trainers.checkpoints.run_folder import RunFolder
from brainforge.trainers.runtime.interrupts import stop_on_signals
from brainforge.trainers.runtime.loading import load_tensorflow
from brainforge.unity_envs.demos.demo_file import DemoFile, demo_paths
from brainforge.unity_envs.demos.recording import RecordingReader, no_steps_in
from brainforge.unity_envs.steps import Brain

logger = logging.getLogger(__name__)


def clone(settings: RunSettings, package: str = "") -> None:
    """Clones each behaviour that has a `behavioral_cloning` section, for the game's `package`."""
    options = settings.checkpoint_settings
    if options.resume or options.inference:
        raise UserError(
            "clone can neither resume nor infer. Take those out of checkpoint_settings. To clone "
            "on from a run's weights, give --initialize-from."
        )
    check_package_flag(package)
    settings = settings.with_seed()
    brains = _recorded_brains(settings, package)
    with stop_on_signals() as stop, RunFolder(settings) as folder:
        load_tensorflow(settings)
        from brainforge.trainers.imitation.pretraining import fit_all

        fit_all(brains, settings, folder, stop)


def _recorded_brains(settings: RunSettings, package: str) -> list[Brain]:
    sections: dict[str, BehaviorSettings | None] = dict(settings.behaviors)
    brains = []
    for name, section in (sections or {"": settings.default_settings}).items():
        if not (section and (cloning := section.behavioral_cloning)):
            continue
        if not cloning.strength * section.hyperparameters.learning_rate:
            raise UserError(
                f"{name or 'default_settings'} cannot be cloned, because its learning_rate or "
                "the strength of its behavioral_cloning is 0. Raise that."
            )
        brain = _recorded_brain(cloning.demo_path, package, settings.env_settings.raw_image_order)
        brains.append(replace(brain, name=name or brain.name))
    if not brains:
        raise UserError(
            "No behaviour has anything to clone. Add `behavioral_cloning: {demo_path: FILE.demo}` "
            "under its name."
        )
    return brains


def _recorded_brain(path: str, package: str, image_order: str) -> Brain:
    """The behaviour as its first recording shows it."""
    files = (file for file in map(DemoFile, demo_paths(Path(path))) if any(file.records()))
    if not (file := next(files, None)):
        raise no_steps_in(path)
    reader = RecordingReader(file, package, image_order)
    spec = reader.brain.spec
    if reader.has_unsure_order and not package and image_order == "auto":
        logger.warning(
            "%s has uncompressed images, which are read as packages 3.0 to 4.0.0 write them. If a "
            "later one recorded it, give its version with --package.",
            file.path,
        )
    if reader.has_guessed_branches:
        logger.warning(
            "%s does not give the branches of actuator components, so all are taken to be %s. If "
            "the game's differ, use `brainforge train`, which clones too.",
            *(file.path, list(spec.action_spec.discrete_branches)),
        )
    # Early releases recorded a vector sensor even if it was empty.
    sensors = [sensor for sensor in spec.observation_specs if 0 not in sensor.shape]
    return Brain(reader.brain.name, 0, spec._replace(observation_specs=sensors), package)
