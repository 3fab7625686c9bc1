"""Builds an actor with exactly the layers and weights of a dense JSON policy.

model = ImportedModel(spec, settings, seed=1, file=PolicyFile.read(path))
actor = model.actor()
"""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from mlagents_envs.base_env import BehaviorSpec

from brainforge.config.errors import UserError
from brainforge.config.json_policy.policy_file import DenseLayer, DensePolicy, PolicyFile
from brainforge.config.sections.network import NetworkSettings
from brainforge.models.columns import Inputs
from brainforge.models.inputs import Normalizer, ObservationPreprocessor, clipped
from brainforge.models.layers.factory import Chain, Layers, Network
from brainforge.models.layers.heads import SAMPLE_RANGE, ClippedHead
from brainforge.models.learning_model import LearningModel
from brainforge.models.networks import Actor, Body, Encoder


class ImportedModel(LearningModel):
    """Builds the actor from a JSON policy, and every other network from `settings`."""

    file: PolicyFile

    def __init__(
        self, spec: BehaviorSpec, settings: NetworkSettings, seed: int, file: PolicyFile
    ) -> None:
        super().__init__(spec, settings, seed)
        self.file, self.rows = file, file.rows_for(spec, settings.heads)
        self._actor_senses = _fixed_senses(spec, file.policy)

    def actor(self, head: Callable[..., Network] = ClippedHead, **head_options: Any) -> Actor:
        if head is not ClippedHead:
            raise UserError(
                f"The actor in {self.file.source} is a JSON policy, whose actions do not go "
                "through the tanh that this algorithm needs. Set trainer_type: ppo."
            )
        policy, rows, layers = self.file.policy, self.rows, self._layers("actor")
        continuous, sizes = self.spec.action_spec
        *hidden, last = policy.layers

        body_layers = layers.within("body")
        stack = body_layers.stack([len(layer.bias) for layer in hidden], "tanh")
        for dense, layer in zip(stack.links, hidden, strict=True):
            _fill(dense, layer, range(len(layer.bias)))
        encoders = {index: Chain([]) for index in range(len(self.spec.observation_specs))}

        means = None
        if continuous:
            means = GameScaleHead(layers, continuous, policy.rl.action_clip, **head_options)
            _fill(means.mean, last, rows.continuous)
        branches = []
        for index, (size, own_rows) in enumerate(zip(sizes, rows.branches, strict=True)):
            logits = layers.dense(f"branch_{index}", len(own_rows))
            _fill(logits, last, own_rows)
            branches.append(logits if len(own_rows) == size else BernoulliLogits(logits))

        body = Body(body_layers, Encoder(self._actor_senses, encoders), stack)
        actor = Actor(body, means, branches, sizes)
        actor.forward(self._example_tensors())
        return actor

    def example_inputs(self, count: int, seed: int = 0) -> Inputs:
        observations = self._actor_senses.examples(count, np.random.default_rng(seed))
        return super().example_inputs(count, seed)._replace(observations=observations)


class FixedNormalizer(Normalizer):
    """A normaliser whose mean and deviation are given, and never updated."""

    def __init__(
        self, mean: np.ndarray, deviation: np.ndarray, clip: float | None, name: str
    ) -> None:
        super().__init__(len(mean), name, clip)
        self.mean.assign(mean)
        self.deviation.assign(deviation)

    def update(self, samples: np.ndarray) -> None:
        """Do nothing, since the policy's weights were trained for this scale."""


class GameScaleHead(ClippedHead):
    """A head that samples in the game's scale, and starts to explore as a `ClippedHead` does."""

    scale = 1.0

    def __init__(self, layers: Layers, size: int, clip: float | None, **options: Any) -> None:
        options["initial_deviation"] = options.get("initial_deviation", 1.0) / SAMPLE_RANGE
        super().__init__(layers, size, use_bias=True, **options)
        self.clip = clip

    def for_game(self, sample: tf.Tensor) -> tf.Tensor:
        return clipped(sample, self.clip)


class BernoulliLogits(Network):
    """Turns one logit z into the logits [0, z], so that choice 1 has probability sigmoid(z)."""

    def __init__(self, logit: keras.Layer) -> None:
        super().__init__()
        self.logit = logit

    def __call__(self, features: tf.Tensor) -> tf.Tensor:
        # Multiply, because Barracuda would fix the batch size of a tensor of zeros.
        return tf.matmul(self.logit(features), [[0.0, 1.0]])


def _fixed_senses(spec: BehaviorSpec, policy: DensePolicy) -> ObservationPreprocessor:
    senses = ObservationPreprocessor(spec, NetworkSettings(), "actor.senses")
    starts = np.cumsum([sensor.shape[0] for sensor in senses.sensors])[:-1]
    scales = np.split(np.array([policy.input_mean, policy.input_std], np.float32), starts, axis=1)
    senses.scalers = [
        FixedNormalizer(mean, deviation, policy.input_clip, f"{senses.name}.obs_{index}")
        for index, (mean, deviation) in enumerate(scales)
    ]
    return senses


def _fill(dense: keras.Layer, layer: DenseLayer, rows: Sequence[int]) -> None:
    matrix = layer.matrix[rows]
    dense.build((None, matrix.shape[1]))
    dense.set_weights([matrix.T.astype(np.float32), np.array(layer.bias, np.float32)[rows]])


def make_model(
    spec: BehaviorSpec, settings: NetworkSettings, seed: int, policy: PolicyFile | None
) -> LearningModel:
    """Return the builder of a behaviour's networks, whose actor may be a JSON `policy`."""
    if policy:
        return ImportedModel(spec, settings, seed, policy)
    return LearningModel(spec, settings, seed)
