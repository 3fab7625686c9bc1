"""Makes the layers of one network, each with a seed of its own and a stable name."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import keras

from brainforge.models.layers.convolution import Convolution


@dataclass(frozen=True)
class Layers:
    """A factory of layers. Their names are checkpoint keys, so renaming changes the format."""

    prefix: str
    seeds: random.Random

    def within(self, part: str) -> Self:
        return replace(self, prefix=self.name(part))

    def name(self, part: str) -> str:
        return f"{self.prefix}.{part}"

    def initializer(self, gain: float = 1.0, fan: str = "fan_in") -> keras.Initializer:
        """Return a seeded initialiser of weights with the variance gain² / fan."""
        seed = self.seeds.randrange(2**31)
        return keras.initializers.VarianceScaling(gain**2, fan, "untruncated_normal", seed)

    def dense(
        self, part: str, units: int, activation: Any = None, gain: float = 1.0, **options: Any
    ) -> keras.Layer:
        options |= {"kernel_initializer": self.initializer(gain), "name": self.name(part)}
        return keras.layers.Dense(units, activation, **options)

    def stack(self, sizes: Sequence[int], activation: Any, **options: Any) -> "Chain":
        dense = [self.dense(f"dense_{i}", n, activation, **options) for i, n in enumerate(sizes)]
        return Chain(dense)

    def convolution(
        self, part: str, filters: int, size: int, stride: int, **options: Any
    ) -> keras.Layer:
        # The gain gives the variance of ML-Agents' own convolutions.
        options |= {"kernel_initializer": self.initializer(gain=3**-0.5), "name": self.name(part)}
        return Convolution(filters, size, stride, **options)


class Network(keras.Layer):
    """A container of layers that tracks their weights but adds nothing to their paths.

    Its layers are built by the first pass, which `LearningModel` makes.
    """

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name=name)
        self.built = True


class Chain(Network):
    """Applies layers one after another. With none, it is the identity."""

    def __init__(self, links: list[keras.Layer]) -> None:
        super().__init__()
        self.links = links

    def __call__(self, features: Any) -> Any:
        for link in self.links:
            features = link(features)
        return features


def flatten_chains(layers: Sequence[keras.Layer]) -> list[keras.Layer]:
    """Return the layers in order, with each chain replaced by the layers in it."""
    parts = (flatten_chains(x.links) if isinstance(x, Chain) else [x] for x in layers)
    return [layer for part in parts for layer in part]
