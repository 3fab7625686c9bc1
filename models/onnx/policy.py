"""Plays any ML-Agents ONNX file as Unity does, without TensorFlow.

policy = OnnxPolicy(path, seed=1)
if not policy.misfit(spec):
    continuous, discrete, memory = policy.act(spec, observations, allowed, memory)
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from mlagents_envs.base_env import BehaviorSpec

from brainforge.config.errors import UserError
from brainforge.models.onnx import file

_KINDS = ("continuous", "discrete")


class OnnxPolicy:
    def __init__(self, path: Path, seed: int, deterministic: bool = False) -> None:
        self.path, self._deterministic = path, deterministic
        self._random = np.random.default_rng(seed)
        found = self._open(file.read_onnx(path))
        try:
            self.version = int(found["version_number"].item())
            self.memory_size = int(found["memory_size"].item())
            if "action" in found and not any(f"{kind}_actions" in found for kind in _KINDS):
                kind = "continuous" if found["is_continuous_control"].item() else "discrete"
                self._outputs, sizes = {kind: "action"}, {kind: found["action_output_shape"]}
            else:
                self._outputs = {k: f"{k}_actions" for k in _KINDS if f"{k}_actions" in found}
                sizes = {kind: found[f"{kind}_action_output_shape"] for kind in self._outputs}
        except (KeyError, ValueError) as error:
            raise self._unplayable("it lacks the outputs that say what it is") from error
        if self.version not in (2, 3):
            raise self._unplayable(f"its version_number is {self.version}, and not 2 or 3")
        self._continuous = int(np.sum(sizes.get("continuous", 0)))
        self._branches = [int(size) for size in np.ravel(sizes.get("discrete", []))]

        for kind in self._outputs:
            is_drawn_here = kind == "discrete" and self.version == 2
            if deterministic and not is_drawn_here and f"deterministic_{kind}_actions" in found:
                self._outputs[kind] = f"deterministic_{kind}_actions"
        if self.memory_size:
            self._outputs["memory"] = "recurrent_out"

    def _open(self, model: onnx.ModelProto) -> dict[str, np.ndarray]:
        """Open the model, and return its outputs for zeros, as Unity does to read the constants."""
        if any(map(onnx.external_data_helper.uses_external_data, model.graph.initializer)):
            raise self._unplayable("its weights are in another file")
        if self._deterministic:  # Old files have no deterministic outputs.
            file.remove_sampling(model)
        file.take_buffers_as_rows(model)
        file.seed_random_operators(model, self._random)
        try:
            self._session = file.open_session(model.SerializeToString())
            self._shapes = {port.name: port.shape[1:] for port in self._session.get_inputs()}
            zeros = {name: np.zeros((1, *shape), "f4") for name, shape in self._shapes.items()}
            names = [port.name for port in self._session.get_outputs()]
            return dict(zip(names, self._session.run(names, zeros), strict=True))
        except Exception as error:  # onnxruntime's errors have no common base class.
            raise self._unplayable(f"it cannot be run ({error})") from error

    def _unplayable(self, reason: str) -> UserError:
        return UserError(
            f"{self.path} is not a model of ML-Agents: {reason}. Give one that Unity can play."
        )

    def misfit(self, spec: BehaviorSpec) -> str | None:
        """Say why the file cannot play agents with this spec, or return None if it can."""
        continuous, branches = spec.action_spec
        sizes = [sum(branches)] if self.version == 2 and branches else list(branches)
        if (self._continuous, self._branches) != (continuous, sizes):
            return (
                f"it gives {self._continuous} continuous actions and the branches "
                f"{self._branches}, and the game takes {continuous} and {list(branches)}"
            )
        seen = [np.zeros((1, *sensor.shape)) for sensor in spec.observation_specs]
        feed = self._feed(seen, np.zeros((1, sum(branches))), np.zeros((1, self.memory_size)))
        sent = {name: list(column.shape[1:]) for name, column in feed.items()}
        if sent != self._shapes:
            return f"it takes {_listed(self._shapes)}, and the game sends {_listed(sent)}"
        return None

    def act(
        self, spec: BehaviorSpec, observations: list, allowed: np.ndarray, memory: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the continuous actions, discrete actions and next memory, each [agents, n]."""
        feed = self._feed(observations, allowed, memory)
        played = self._session.run(list(self._outputs.values()), feed)
        columns = dict.fromkeys((*_KINDS, "memory"), np.zeros((len(allowed), 0), np.float32))
        for kind, column in zip(self._outputs, played, strict=True):
            columns[kind] = column.reshape(len(allowed), -1)
        continuous, discrete, memory = columns.values()
        if self.version == 2 and self._branches:
            discrete = self._draw(discrete, allowed, spec.action_spec.discrete_branches)
        return continuous, discrete.astype(np.int32), memory

    def _feed(
        self, observations: Sequence[np.ndarray], allowed: np.ndarray, memory: np.ndarray
    ) -> dict[str, np.ndarray]:
        feed = file.feed_for(
            self.version, observations, allowed, memory if self.memory_size else None
        )
        if "action_masks" not in self._shapes:
            feed.pop("action_masks", None)
        if "epsilon" in self._shapes:
            noise = self._random.standard_normal((len(allowed), *self._shapes["epsilon"]), "f4")
            feed["epsilon"] = noise * (not self._deterministic)
        return feed

    def _draw(self, log_probs: np.ndarray, allowed: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
        """Sample each branch, which a model of version 2 leaves to the engine."""
        if not self._deterministic:
            log_probs = log_probs + self._random.gumbel(size=log_probs.shape)
        branches = np.split(np.where(allowed, log_probs, -np.inf), np.cumsum(sizes)[:-1], axis=1)
        return np.column_stack([branch.argmax(axis=1) for branch in branches])


def _listed(shapes: dict[str, list[int]]) -> str:
    return ", ".join(f"{name} {shape}" for name, shape in sorted(shapes.items()))
