"""Recordings as columns that fit a behaviour, each observation with the action taken on it."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import optree
from mlagents_envs.base_env import BehaviorSpec

from brainforge.config.errors import UserError
from brainforge.config.text import describe_spec
from brainforge.models.columns import Choices, Inputs
from brainforge.trainers.data.experience import NO_ROW
from brainforge.unity_envs.demos.demo_file import DemoFile, demo_paths
from brainforge.unity_envs.demos.recording import Recording, RecordingReader, no_steps_in
from brainforge.unity_envs.steps import join_observations

logger = logging.getLogger(__name__)


class Demonstrations(NamedTuple):
    """One row for each record. As in `Experience`, a row with no link holds only an observation."""

    inputs: Inputs  # with no memories
    choices: Choices  # continuous actions as the game received them
    rewards: np.ndarray  # what the choice earned, group reward included
    next_row: np.ndarray
    terminal: np.ndarray  # nothing can follow this observation; a time limit is not terminal

    @property
    def steps(self) -> np.ndarray:
        return np.flatnonzero(self.next_row != NO_ROW)


def load_demonstrations(
    path: str, spec: BehaviorSpec, package_version: str = "", image_order: str = "auto"
) -> Demonstrations:
    """A .demo file, or a folder of them. The last two, the game's, order raw images' floats."""
    parts, rows = [], 0
    for file in map(DemoFile, demo_paths(Path(path))):
        if not any(file.records()):
            logger.warning("%s has no records, and is skipped.", file.path)
            continue
        parts.append(_load_file(RecordingReader(file, package_version, image_order), spec, rows))
        rows += len(parts[-1].next_row)
    if not any(len(part.steps) for part in parts):
        raise no_steps_in(path)
    if len(parts) == 1:
        return parts[0]
    return optree.tree_map(lambda *columns: join_observations(columns), *parts)


def _load_file(reader: RecordingReader, spec: BehaviorSpec, first_row: int) -> Demonstrations:
    path = reader.file.path
    # On no rows at first, to refuse a file before the work of reading it.
    _arrange([np.empty((0, *s.shape)) for s in reader.brain.spec.observation_specs], reader, spec)
    if not reader.has_actions_of(spec.action_spec):
        raise _misfit(reader, spec)
    steps, done, actions = recording = reader.read()
    branches = spec.action_spec.discrete_branches
    if ((actions.discrete < 0) | (actions.discrete >= np.array(branches))).any():
        raise _misfit(reader, spec, " It holds a choice outside its branch.")
    if reader.file.is_cut_short(len(done)):
        logger.warning("%s was cut short. Its %d whole records are used.", path, len(done))

    is_sound = _is_finite(recording)
    is_step = ~done & is_sound & np.append(is_sound[1:], False)
    if not is_sound.all():
        logger.warning("%s: %d records with NaN or infinity are left out.", path, sum(~is_sound))

    def from_next_record(column: np.ndarray) -> np.ndarray:
        return _zeroed(np.roll(column, -1, axis=0), ~is_step)

    observations = _arrange([_zeroed(seen, ~is_sound) for seen in steps.observations], reader, spec)
    allowed = steps.allowed
    if allowed.shape[1] != sum(branches):
        allowed = np.ones((len(done), sum(branches)), bool)
    return Demonstrations(
        Inputs(observations, allowed, {}),
        Choices(*map(from_next_record, actions)),
        from_next_record(steps.rewards + steps.group_rewards),
        np.where(is_step, first_row + 1 + np.arange(len(done)), NO_ROW),
        done & ~steps.interrupted,
    )


def _arrange(
    recorded: Sequence[np.ndarray], reader: RecordingReader, spec: BehaviorSpec
) -> tuple[np.ndarray, ...]:
    """The recorded columns as the behaviour's sensors. Sensors of size 0 come and go freely."""
    shapes = [sensor.shape for sensor in spec.observation_specs]
    rows = len(recorded[0]) if recorded else 0
    left = [column for column in recorded if 0 not in column.shape[1:]]
    joined = left.pop() if reader.file.is_bare and left and left[-1].ndim == 2 else None
    columns = []
    for shape in shapes:
        if 0 in shape:
            columns.append(np.zeros((rows, *shape), np.float32))
        elif joined is not None and len(shape) == 1:
            column, joined = np.hsplit(joined, [shape[0]])
            columns.append(np.ascontiguousarray(column))
        elif left:
            columns.append(np.ascontiguousarray(left.pop(0)))
    is_left_over = left or (joined is not None and joined.shape[1])
    if is_left_over or [column.shape[1:] for column in columns] != shapes:
        raise _misfit(reader, spec)
    return tuple(columns)


def _misfit(reader: RecordingReader, spec: BehaviorSpec, detail: str = "") -> UserError:
    return UserError(
        f"The recording {reader.file.path} does not fit the behaviour.{detail}\n"
        f"  recorded:  {describe_spec(reader.brain.spec)}\n"
        f"  behaviour: {describe_spec(spec)}\n"
        "Record it again with the agent as it is now, or leave it out of demo_path."
    )


def _is_finite(recording: Recording) -> np.ndarray:
    steps = recording.steps
    columns = [*steps.observations, steps.rewards, steps.group_rewards]
    floats = [c for c in (*columns, recording.previous_actions.continuous) if c.dtype != np.uint8]
    return np.all([np.isfinite(c).all(axis=tuple(range(1, c.ndim))) for c in floats], axis=0)


def _zeroed(column: np.ndarray, rows: np.ndarray) -> np.ndarray:
    if rows.any():
        column = column.copy()
        column[rows] = 0
    return column
