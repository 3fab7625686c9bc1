"""Writes a checkpoint's policy as ONNX for Unity, or as a dense JSON policy."""

import logging
import zipfile
from pathlib import Path

from brainforge.config.errors import UserError
from brainforge.config.sections.run import TorchSettings
from brainforge.config.settings import RunSettings
from brainforge.config.versions import check_package_flag, release
from brainforge.trainers.checkpoints.checkpoint import SUFFIX, Checkpoint
from brainforge.trainers.checkpoints.files import write_atomically
from brainforge.trainers.checkpoints.run_folder import BehaviorFolder
from brainforge.trainers.checkpoints.saved_runs import find_checkpoint
from brainforge.trainers.runtime.loading import load_tensorflow

logger = logging.getLogger(__name__)

FORMATS = ("onnx", "json")


def export(
    target: Path,
    output: Path | None = None,
    *,
    behavior: str | None = None,
    step: int | None = None,
    format: str | None = None,
    package: str | None = None,
    deterministic: bool = False,
    trust_code: bool = False,
) -> Path:
    """Do what `brainforge export` does, and return the file that was written."""
    output = (output or Path()).expanduser()
    format = _choose_format(format, output)
    checkpoint, source = find_checkpoint(target, behavior, step)
    output = _choose_file(output, checkpoint, format)
    if format == "onnx":
        _check_package(checkpoint, package, deterministic)
    elif package or deterministic:
        raise UserError(
            "--package and --deterministic are for ONNX. Leave them out: a JSON policy gives "
            "means and logits, to any game."
        )

    load_tensorflow(RunSettings(torch_settings=TorchSettings(device="cpu")), trains=False)
    from brainforge.models.json_policy.exporter import export_json
    from brainforge.models.onnx.exporter import Exporter
    from brainforge.trainers.tools.saved_networks import rebuild_actor

    model, actor = rebuild_actor(checkpoint, source, trust_code)
    brain = checkpoint.brain
    if format == "onnx":
        content = Exporter(model, actor, package or brain.package_version, deterministic).file()
    else:
        training = f"brainforge {checkpoint.settings['trainer_type']}, {checkpoint.step} steps"
        content = export_json(model, actor, brain.name, training)
    write_atomically(output, content)
    logger.info("%s at step %d is exported to %s", brain.name, checkpoint.step, output)
    return output


def _choose_format(asked: str | None, output: Path) -> str:
    if output.is_dir():
        return asked or "onnx"
    if output.suffix.lower() in (SUFFIX, ".pt") or (
        output.is_file() and zipfile.is_zipfile(output)
    ):
        raise UserError(f"{output} may be a checkpoint, so it is not written. Change --output.")
    if output.exists() and not output.is_file():
        raise UserError(f"{output} is not a plain file. Change --output.")
    suffix = output.suffix.lower().removeprefix(".")
    format = asked or suffix
    if format not in FORMATS:
        raise UserError(
            f"Cannot tell the format of {output}. End its name in .onnx or .json, or give --format."
        )
    if suffix in FORMATS and suffix != format:
        raise UserError(f"--format {format} does not go with the name {output}. Change one.")
    return format


def _choose_file(output: Path, checkpoint: Checkpoint, format: str) -> Path:
    """Return the file to write. An existing file is replaced only if the user has named it."""
    if not output.is_dir():
        return output
    named = BehaviorFolder(output, checkpoint.brain.name).numbered(checkpoint.step, f".{format}")
    if (file := output / named.name).exists():
        raise UserError(f"{file} exists already. To replace it, name it with --output.")
    return file


def _check_package(checkpoint: Checkpoint, package: str | None, deterministic: bool) -> None:
    check_package_flag(package)
    version = package or checkpoint.brain.package_version
    if not () < release(version) < (2,):
        return
    if checkpoint.settings["network_settings"]["memory"] and not checkpoint.policy:
        raise UserError(
            f"Package {version} reads only model version 2, in which brainforge cannot write "
            "memory. Upgrade the package and give --package 2.0.1 or later, or train without "
            "memory."
        )
    if deterministic and checkpoint.brain.spec.action_spec.discrete_branches:
        raise UserError(
            f"Package {version} draws discrete actions itself, from the model's probabilities. "
            "Leave out --deterministic, or upgrade the package and give --package 2.0.1 or later."
        )
