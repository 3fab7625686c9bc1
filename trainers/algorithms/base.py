"""What the trainer asks of an algorithm."""

from typing import Protocol

import keras

from brainforge.models.networks import Actor
from brainforge.trainers.experience import Experience


class Algorithm(Protocol):
    actor: Actor
    block_steps: int
    """`update` is due when more steps than this have been gathered."""
    variables: list[keras.Variable]
    """All that a checkpoint must hold."""

    def update(self, experience: Experience, step: int) -> dict[str, float]:
        """Learns from a block that ends at `step`, and returns figures by TensorBoard tag."""
        ...
