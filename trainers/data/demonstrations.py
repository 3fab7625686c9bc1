"""Loads recordings as columns, pairing each observation with the action taken on it."""

import logging
from collections.abc import Callable, Sequence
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
    """Recorded play. As in `Experience`, a row with no link holds only an observation."""

    inputs: Inputs  # with no memories
    choices: Choices  # continuous actions as the game received them
    rewards: np.ndarray  # what the choice earned, group reward included
    next_row: np.ndarray
    terminal: np.ndarray  # nothing can follow this observation; a time limit is not terminal

    @property
    def steps(self) -> np.ndarray:
        return np.flatnonzero(self.next_row != NO_ROW)


DemoLoader = Callable[[str], Demonstrations]


def load_demonstrations(
    path: str, spec: BehaviorSpec, package_version: str = "", image_order: str = "auto"
) -> Demonstrations:
    """Load a .demo file, or a folder of them.

    The game's `package_version` and `image_order` decide how uncompressed images are read.
    """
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
    # Arranging empty columns first refuses a wrong file before the work of reading it.
    _arrange([np.empty((0, *s.shape)) for s in reader.brain.spec.observation_specs], reader, spec)
    if not reader.has_actions_of(spec.action_spec):
        raise _mismatch(reader, spec)
    steps, done, actions = recording = reader.read()
    branches = spec.action_spec.discrete_branches
    if ((actions.discrete < 0) | (actions.discrete >= np.array(branches))).any():
        raise _mismatch(reader, spec, " It holds a choice outside its branch.")
    if reader.file.is_cut_short(len(done)):
        logger.warning("%s was cut short. Its %d whole records are used.", path, len(done))

    is_finite = _finite_rows(recording)
    is_step = ~done & is_finite & np.append(is_finite[1:], False)
    if not is_finite.all():
        logger.warning("%s: %d records with NaN or infinity are left out.", path, sum(~is_finite))

    def from_next_record(column: np.ndarray) -> np.ndarray:
        return _zeroed(np.roll(column, -1, axis=0), ~is_step)

    observations = _arrange([_zeroed(c, ~is_finite) for c in steps.observations], reader, spec)
    allowed = steps.allowed
    if allowed.shape[1] != sum(branches):
        allowed = np.ones((len(done), sum(branches)), bool)
    return Demonstrations(
        inputs=Inputs(observations, allowed, memories={}),
        choices=Choices(from_next_record(actions.continuous), from_next_record(actions.discrete)),
        rewards=from_next_record(steps.rewards + steps.group_rewards),
        next_row=np.where(is_step, first_row + 1 + np.arange(len(done)), NO_ROW),
        terminal=done & ~steps.interrupted,
    )


def _arrange(
    recorded: Sequence[np.ndarray], reader: RecordingReader, spec: BehaviorSpec
) -> tuple[np.ndarray, ...]:
    """Match the recorded columns to the behaviour's sensors, ignoring those of size 0."""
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
        raise _mismatch(reader, spec)
    return tuple(columns)


def _mismatch(reader: RecordingReader, spec: BehaviorSpec, detail: str = "") -> UserError:
    return UserError(
        f"The recording {reader.file.path} does not fit the behaviour.{detail}\n"
        f"  recorded:  {describe_spec(reader.brain.spec)}\n"
        f"  behaviour: {describe_spec(spec)}\n"
        "Record it again with the agent as it is now, or leave it out of demo_path."
    )


def _finite_rows(recording: Recording) -> np.ndarray:
    steps = recording.steps
    columns = [*steps.observations, steps.rewards, steps.group_rewards]
    floats = [c for c in (*columns, recording.previous_actions.continuous) if c.dtype != np.uint8]
    return np.all([np.isfinite(c).all(axis=tuple(range(1, c.ndim))) for c in floats], axis=0)


def _zeroed(column: np.ndarray, rows: np.ndarray) -> np.ndarray:
    if rows.any():
        column = column.copy()
        column[rows] = 0
    return column
