"""`brainforge clone`: a run that learns from recordings alone, with no game."""

import logging
from dataclasses import replace
from pathlib import Path

from brainforge.config.errors import UserError
from brainforge.config.sections.behavior import BehaviorSettings
from brainforge.config.settings import RunSettings
from brainforge.config.versions import check_package_flag
from brainforge.trainers.checkpoints.run_folder import RunFolder
from brainforge.trainers.checkpoints.starting_points import StartingPoints
from brainforge.trainers.checkpoints.writer import RunWriter
from brainforge.trainers.runtime.devices import on_cpu
from brainforge.trainers.runtime.interrupts import stop_on_signals
from brainforge.trainers.runtime.loading import load_tensorflow
from brainforge.unity_envs.demos.demo_file import DemoFile, demo_paths
from brainforge.unity_envs.demos.recording import RecordingReader, no_steps_in
from brainforge.unity_envs.steps import Brain

logger = logging.getLogger(__name__)


def clone(settings: RunSettings, package: str = "") -> None:
    """Clone each behaviour that has a `behavioral_cloning` section, for the game's `package`."""
    options = settings.checkpoint_settings
    if options.resume or options.inference:
        raise UserError(
            "clone has no resume or inference. Take those out of checkpoint_settings. To clone "
            "on from a run's weights, give --initialize-from."
        )
    check_package_flag(package)
    settings = settings.with_seed()
    brains = _recorded_brains(settings, package)
    folder = RunFolder(options)
    starting_points = StartingPoints(settings, folder)
    lessons = dict.fromkeys(settings.environment_parameters, 0)
    with stop_on_signals() as stop, folder.claim(), RunWriter(folder, starting_points) as writer:
        load_tensorflow(settings)
        from brainforge.trainers.algorithms import begin_warmup
        from brainforge.trainers.checkpoints.manager import CheckpointManager
        from brainforge.trainers.imitation.pretraining import pretrain
        from brainforge.trainers.learning.networks import BehaviorNetworks

        with on_cpu():
            ready = []
            for brain in brains:  # All are checked before the first takes its time.
                networks = BehaviorNetworks(brain, settings, starting_points)
                checkpoints = CheckpointManager(writer, networks, [lambda: {"lessons": lessons}])
                checkpoints.check_export()
                ready.append((brain.name, networks, checkpoints))
            for name, networks, checkpoints in ready:
                if stop.is_set():
                    return
                assert networks.cloning
                pretrain(name, networks.model, networks.actor, networks.cloning, stop)
                begin_warmup(networks.algorithm)
                writer.begin(settings, lessons)
                checkpoints.save(step=0, reward=None)
                checkpoints.save_model(step=0, reward=None)
                checkpoints.wait()
                logger.info("%s: the model is %s", name, checkpoints.folder.model)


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
    """Return the behaviour as its first recording shows it."""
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
            f"{file.path} does not give the branches of actuator components, so all are taken to "
            f"be {list(spec.action_spec.discrete_branches)}. If the game's differ, use "
            "`brainforge train`, which clones too."
        )
    # Early releases recorded a vector sensor even if it was empty.
    sensors = [sensor for sensor in spec.observation_specs if 0 not in sensor.shape]
    return Brain(reader.brain.name, 0, spec._replace(observation_specs=sensors), package)
