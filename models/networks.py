"""The actor, and the encoder and body that every network is made of."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from brainforge.models.columns import Choices, Inputs
from brainforge.models.distributions import ActionDistribution, Categorical
from brainforge.models.inputs import ObservationPreprocessor, one_hot
from brainforge.models.layers.attention import EntityEncoder
from brainforge.models.layers.factory import Layers, Network
from brainforge.models.layers.hypernetwork import HyperDense
from brainforge.models.layers.memory import Memory


class Encoder(Network):
    """Encodes each sensor, and joins the results."""

    def __init__(
        self,
        senses: ObservationPreprocessor,
        encoders: dict[int, keras.Layer],
        entities: EntityEncoder | None = None,
        goals: Sequence[int] = (),
        buffers: Sequence[int] = (),
    ) -> None:
        """Take `encoders`, `goals` and `buffers` by sensor index. Other sensors are not read."""
        super().__init__()
        self.senses, self.entities, self.goals = senses, entities, tuple(goals)
        self.buffers = tuple(buffers)
        self.indices, self.encoders = tuple(encoders), list(encoders.values())

    def __call__(self, observations: Sequence[tf.Tensor]) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """Return all encodings concatenated, and a list of those of the goal sensors."""
        columns = self.senses.prepare(observations)
        encoders = zip(self.indices, self.encoders, strict=True)
        encoded = {index: encode(columns[index]) for index, encode in encoders}
        parts = list(encoded.values())
        if self.entities:
            parts.append(self.entities([columns[index] for index in self.buffers], parts))
        return tf.concat(parts, axis=1), [encoded[index] for index in self.goals]


class Body(Network):
    """An encoder, dense layers of which the last may depend on a goal, and perhaps an LSTM.

    An agent's memory is the LSTM's state and then, if the LSTM sees it, the previous action.
    """

    def __init__(
        self,
        layers: Layers,
        encoder: Encoder,
        dense: keras.Layer,
        conditioned: HyperDense | None = None,
        lstm: Memory | None = None,
        action_width: int = 0,
    ) -> None:
        super().__init__(layers.prefix)
        self.encoder, self.dense, self.conditioned, self.lstm = encoder, dense, conditioned, lstm
        self.action_width = action_width
        self.memory_size = lstm.size + action_width if lstm else 0

    def features(self, inputs: Inputs, length: int = 1) -> tf.Tensor:
        """Return the features of each row. With memory, the rows are sequences of `length`."""
        return self.features_and_state(inputs, length)[0]

    def features_and_state(self, inputs: Inputs, length: int = 1) -> tuple[tf.Tensor, Any]:
        encoded, goals = self.encoder(inputs.observations)
        features = self.dense(encoded)
        if self.conditioned:
            features = self.conditioned(features, tf.concat(goals, axis=1))
        if self.lstm is None:
            return features, None
        state = inputs.memories[self.name]
        if self.action_width:
            state, action = tf.split(state, [self.lstm.size, self.action_width], axis=1)
            features = tf.concat([features, action], axis=1)
        return self.lstm(features, state, length, inputs.restarts)

    def next_memory(self, state: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        return tf.concat([state, action], axis=1) if self.action_width else state


class ActorOutput(NamedTuple):
    distribution: ActionDistribution
    features: tf.Tensor
    state: Any  # the LSTM's state after the last step, or None


class Actor(Network):
    """A body with a head for the continuous actions and one for each branch."""

    def __init__(
        self, body: Body, head: Any, branches: list[keras.Layer], branch_sizes: Sequence[int]
    ) -> None:
        super().__init__()
        self.body, self.head, self.branches = body, head, branches
        self.branch_sizes = tuple(branch_sizes)

    def forward(self, inputs: Inputs, length: int = 1) -> ActorOutput:
        """Run the body and the heads. With memory, the rows are sequences of `length`."""
        features, state = self.body.features_and_state(inputs, length)
        return ActorOutput(self.distribution(features, inputs.allowed), features, state)

    def act(
        self, inputs: Inputs, noise: tf.Tensor, bodies: Sequence[Body]
    ) -> tuple[ActionDistribution, Choices, dict[str, tf.Tensor]]:
        """Draw an action for each row, and advance the memory of each of the recurrent `bodies`."""
        distribution, _, own_state = self.forward(inputs)
        choices, memories = distribution.sample(noise), {}
        for body in bodies:
            state = own_state if body is self.body else body.features_and_state(inputs)[1]
            memories[body.name] = body.next_memory(state, self.describe(choices))
        return distribution, choices, memories

    def distribution(self, features: tf.Tensor, allowed: tf.Tensor) -> ActionDistribution:
        masks = split_branches(tf.cast(allowed, tf.float32), self.branch_sizes)
        gaussian = self.head(features) if self.head else None
        logits = (branch(features) for branch in self.branches)
        return ActionDistribution(gaussian, tuple(map(Categorical.masked, logits, masks)))

    def for_game(self, continuous: tf.Tensor) -> tf.Tensor:
        return self.head.for_game(continuous) if self.head else continuous

    def describe(self, choices: Choices) -> tf.Tensor:
        """Encode an action as a network input: the game's values, then each branch one-hot."""
        parts = [self.for_game(choices.continuous)] if self.head else []
        if sizes := self.branch_sizes:
            indices = split_branches(tf.cast(choices.discrete, tf.float32), [1] * len(sizes))
            parts += map(one_hot, indices, sizes)
        return tf.concat(parts, axis=1)


def split_branches(columns: Any, sizes: Sequence[int]) -> list[tf.Tensor]:
    """Split [B, sum of sizes] into [B, size] for each branch."""
    return tf.split(columns, list(sizes), axis=1) if len(sizes) > 1 else [columns] * len(sizes)
