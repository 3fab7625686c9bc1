"""Describes a recording, a model, a checkpoint or a run as plain data, without TensorFlow."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from mlagents_envs.base_env import BehaviorSpec

from brainforge.config.errors import UserError
from brainforge.config.text import json_number
from brainforge.trainers.checkpoints.checkpoint import SUFFIX, Checkpoint
from brainforge.trainers.checkpoints.run_folder import CONFIGURATION, LATEST, BehaviorFolder
from brainforge.trainers.checkpoints.saved_runs import locate
from brainforge.unity_envs.demos.demo_file import DemoFile, demo_paths
from brainforge.unity_envs.demos.recording import RecordingReader
from brainforge.unity_envs.wire.codec import announced_actions

Description = dict[str, Any]

_COPIES = re.compile("target|snapshot_[0-9]+")


def describe(path: Path) -> Description:
    path = locate(path)
    if not path.exists():
        raise UserError(f"There is nothing at {path}. Check the path.")
    if not path.is_dir():
        kinds = {".demo": _recording, ".onnx": _model, SUFFIX: _checkpoint, ".pt": _checkpoint}
        if kind := kinds.get(path.suffix.lower()):
            return kind(path)
    elif (path / LATEST).exists():
        return _checkpoint(path / LATEST)
    elif (path / CONFIGURATION).exists():
        return _run(path)
    elif any(path.glob("*.demo")):
        return _recordings(path)
    raise UserError(
        f"brainforge cannot describe {path}. Give a .demo, .onnx or {SUFFIX} file, a folder of "
        ".demo files, or a run's folder, such as results/ppo."
    )


def _recording(path: Path) -> Description:
    file = DemoFile(path)
    records = steps = episodes = interrupted = 0
    reward_sum, follows_decision = 0.0, False
    for agent, _ in file.records():
        records += 1
        steps += follows_decision
        episodes += agent.done
        interrupted += agent.interrupted
        reward_sum += agent.reward
        follows_decision = not agent.done
    spec = BehaviorSpec([], announced_actions(file.behavior))
    return {
        "kind": "recording",
        "name": file.metadata.name,
        "behavior": file.behavior.name.partition("?")[0],
        **_spec(RecordingReader(file).brain.spec if records else spec),
        "records": records,
        "steps": steps,
        "finished_episodes": episodes,
        "interrupted_episodes": interrupted,
        "reward_sum": json_number(reward_sum),
        "cut_short": file.is_cut_short(records),
    }


def _recordings(folder: Path) -> Description:
    files = {path.name: _recording(path) for path in demo_paths(folder)}
    rewards = [file["reward_sum"] for file in files.values()]
    return {
        "kind": "recordings",
        "records": sum(file["records"] for file in files.values()),
        "reward_sum": None if None in rewards else sum(rewards),
        "files": files,
    }


def _model(path: Path) -> Description:
    from brainforge.models.onnx.file import describe_model

    return describe_model(path)


def _checkpoint(path: Path) -> Description:
    checkpoint = Checkpoint.load(path)
    return {"kind": "checkpoint", **_progress(checkpoint), "settings": checkpoint.settings}


def _run(path: Path) -> Description:
    behaviors = {}
    for latest in sorted(path.glob(f"*/{LATEST}")):
        folder = BehaviorFolder(path, unquote(latest.parent.name))
        if newest := folder.load_newest():
            behaviors[folder.behavior] = _progress(newest[0]) | {
                "checkpoints": folder.saved_steps(),
                "model": str(folder.model) if folder.model.exists() else None,
            }
    if not behaviors:
        raise UserError(
            f"The run in {path} has no checkpoint of brainforge. If mlagents-learn made it, "
            "inspect one of its .onnx files."
        )
    return {"kind": "run", "behaviors": behaviors}


def _progress(checkpoint: Checkpoint) -> Description:
    return {
        "behavior": checkpoint.brain.name,
        "trainer_type": checkpoint.settings["trainer_type"],
        "step": checkpoint.step,
        "max_steps": checkpoint.settings["max_steps"],
        "package_version": checkpoint.brain.package_version,
        **_spec(checkpoint.brain.spec),
        "networks": _networks(checkpoint),
    }


def _networks(checkpoint: Checkpoint) -> Description:
    """Describe each layer's weights, leaving out optimisers, target networks and snapshots."""
    optimizers = {path.split("/")[0] for path in checkpoint.arrays if path.endswith("/iteration")}
    networks: Description = {}
    for path, array in checkpoint.arrays.items():
        layer, _, weight = path.rpartition("/")
        name, *part = re.split("[./]", layer, maxsplit=1)
        if layer and name not in optimizers and not _COPIES.fullmatch(name):
            network = networks.setdefault(name, {"weights": 0, "layers": {}})
            network["weights"] += array.size
            network["layers"].setdefault("".join(part) or name, {})[weight] = list(array.shape)
    return networks


def _spec(spec: BehaviorSpec) -> Description:
    continuous, branches = spec.action_spec
    return {
        "sensors": [{"name": s.name, "shape": list(s.shape)} for s in spec.observation_specs],
        "continuous_actions": continuous,
        "discrete_branches": list(branches),
    }
