"""Reads a .demo recording into columns, with one row for each record."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from mlagents_envs.base_env import ActionSpec

from brainforge.config.errors import UserError
from brainforge.unity_envs.demos.demo_file import DemoFile, DemoRecord
from brainforge.unity_envs.steps import Actions, Steps, join_actions, join_steps
from brainforge.unity_envs.wire.codec import AgentReader, announced_actions
from brainforge.unity_envs.wire.proto import demo_pb2 as demo
from brainforge.unity_envs.wire.proto import exchange_pb2 as wire
from brainforge.unity_envs.wire.sensors import CHANNELS_FIRST

_RECORDS_AT_ONCE = 512


class Recording(NamedTuple):
    steps: Steps  # each reward is for the previous action
    done: np.ndarray
    previous_actions: Actions  # zeros at the start of an episode


class RecordingReader:
    """Decodes a file that has at least one record. `brain` is the behaviour that it shows.

    A file does not name its package version. The game's `package_version` is assumed if both lay
    images out channels first.
    """

    def __init__(
        self, file: DemoFile, package_version: str = "", image_order: str = "auto"
    ) -> None:
        self.file = file
        first = next(file.records())
        self.counted = announced_actions(file.behavior)
        """The actions that the header counts, which leave out those of actuator components."""
        self._is_continuous = bool(self.counted.continuous_size or file.behavior.old_is_continuous)
        # Some recorders store no action in the first record, since none came before it.
        stored = (self._split(record.previous_action) for record in file.records())
        widths = ((len(floats) // 4, len(ints)) for floats, ints in stored if floats or ints)
        self._widths = next(widths, (self.counted.continuous_size, self.counted.discrete_size))
        self.has_guessed_branches = self._widths[1] != self.counted.discrete_size
        branches = self.counted.discrete_branches
        if self.has_guessed_branches:
            branches = self._guess_branches()

        images = [sensor for sensor in first.agent.observations if len(sensor.shape) == 3]
        planar = [image for image in images if image.dimension_properties == CHANNELS_FIRST]
        self.has_unsure_order = any(not image.compressed and image.shape[0] > 1 for image in planar)
        """Whether the order of a raw image's floats depends on the package version."""
        actions = wire.ActionSpec(
            continuous_size=self._widths[0], branch_count=len(branches), branch_sizes=branches
        )
        announced = wire.Behavior(name=file.behavior.name, action_spec=actions)
        with self._naming_the_file():
            version = package_version if planar else ""
            self._agents = AgentReader(announced, first.agent, version, image_order)
        self.brain = self._agents.brain

    def read(self) -> Recording:
        steps, done, actions = [], [], []
        for records in self._batches():
            agents = [record.agent for record in records]
            with self._naming_the_file():
                steps.append(self._agents.read(agents, False, 0))
            done.append(np.array([agent.done for agent in agents]))
            actions.append(self._actions(records))
        return Recording(join_steps(steps), np.concatenate(done), join_actions(actions))

    def has_actions_of(self, spec: ActionSpec) -> bool:
        """Return whether the actions fit `spec`, which may add actuators around the header's."""
        counted, branches = self.counted.discrete_branches, spec.discrete_branches
        runs = (branches[at : at + len(counted)] for at in range(len(branches) + 1))
        return self._widths == (spec.continuous_size, len(branches)) and counted in runs

    def _batches(self) -> Iterator[list[DemoRecord]]:
        records = self.file.records()
        return iter(lambda: list(islice(records, _RECORDS_AT_ONCE)), [])

    def _split(self, action: demo.Action) -> tuple[bytes, Sequence[int]]:
        """Return an action's packed continuous values and its discrete indices."""
        continuous, discrete = action.continuous, action.discrete
        if continuous or discrete:
            return continuous, discrete
        if self._is_continuous:
            return action.combined, ()
        floats = np.frombuffer(action.combined, "<f4", len(action.combined) // 4)
        return b"", np.nan_to_num(floats, nan=-1).clip(-1, 1 << 30).astype(int).tolist()

    def _actions(self, records: Sequence[DemoRecord]) -> Actions:
        count, (continuous, branches) = len(records), self._widths
        blank = bytes(4 * continuous), [0] * branches
        stored = (self._split(record.previous_action) for record in records)
        floats, indices = zip(*(pair if any(pair) else blank for pair in stored), strict=True)
        if set(map(len, floats)) != {4 * continuous} or set(map(len, indices)) != {branches}:
            raise self.file.damaged("its records have actions of several sizes")
        return Actions(
            np.frombuffer(bytearray().join(floats), "<f4").reshape(count, continuous),
            np.fromiter(chain.from_iterable(indices), np.int32).reshape(count, branches),
        )

    def _guess_branches(self) -> tuple[int, ...]:
        """Return the smallest branch sizes that hold the indices and add up to the masks' width."""
        sizes, choices = np.ones(self._widths[1], int), 0
        for records in self._batches():
            sizes = np.maximum(sizes, self._actions(records).discrete.max(axis=0).astype(int) + 1)
            choices = max(choices, *(len(record.agent.forbidden) for record in records))
        counted = self.counted.discrete_branches
        if (uncounted := len(sizes) - len(counted)) > 0:
            # Actuators are sorted by name, and that of Behavior Parameters is VectorActuator.
            sizes[uncounted:] = np.maximum(sizes[uncounted:], counted)
            if choices:
                sizes[uncounted - 1] += max(0, choices - sizes.sum())
        return tuple(sizes.tolist())

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            raise UserError(f"In the recording {self.file.path}: {error}") from error


def no_steps_in(path: str) -> UserError:
    return UserError(
        f"No step is recorded in {path}, so there is nothing to imitate. Tick Record on the "
        "agent's Demonstration Recorder, and play for a while."
    )
