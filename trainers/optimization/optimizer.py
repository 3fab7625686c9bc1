"""The Adam optimiser that trains every network, and the schedules of hyperparameters."""

from collections.abc import Iterable
from copy import copy
from typing import Any, Self

import keras
import tensorflow as tf

from brainforge.models.target import trainable_weights

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-8
SKIPPED = "skipped_steps"
FINAL_VALUES = {"learning_rate": 1e-10, "beta": 1e-5, "epsilon": 0.1}  # as in ML-Agents


class Optimizer:
    """Adam (Kingma and Ba 2015), which skips a step whose gradient is not finite.

    The paths of its variables are keys of checkpoints: `<name>/iteration`, `<name>/learning_rate`,
    `<name>/skipped_steps`, `<name>/<weight>_momentum` and `<name>/<weight>_velocity`.
    """

    def __init__(
        self, name: str, networks: Iterable[keras.Layer | None], max_norm: float | None = None
    ) -> None:
        self._weights = trainable_weights(*filter(None, networks))
        self._name, self._max_norm = name, max_norm
        with keras.name_scope(name):
            self._iteration, self._last_rate = _counters()
            self._skipped = _zeros(SKIPPED, dtype="int64")
            self._moments = {id(weight): _moments(weight) for weight in self._weights}
        self.variables = [self._iteration, self._last_rate, self._skipped]
        self.variables += [moment for pair in self._moments.values() for moment in pair]

    @property
    def steps(self) -> tf.Tensor:
        return tf.convert_to_tensor(self._iteration)

    def split(self, groups: Iterable[Iterable[keras.Layer]]) -> list[Self]:
        """Return a view of this optimiser for each group of networks, which can step on its own.

        Adam treats each weight alone, so only the step count is common to the groups. The first
        view advances it. The others count on a copy, which `continue_from` brings up to date.
        """
        views: list[Self] = []
        for networks in groups:
            view = copy(self)
            view._weights = trainable_weights(*networks)
            if views:
                view._iteration, view._last_rate = _counters()
                with keras.name_scope(self._name):
                    view._skipped = _zeros(f"{SKIPPED}_{len(views)}", dtype="int64")
                self.variables.append(view._skipped)
            views.append(view)
        return views

    def continue_from(self, other: "Optimizer") -> None:
        self._iteration.assign(other.steps)

    def minimize(self, loss: tf.Tensor, tape: tf.GradientTape, learning_rate: Any) -> None:
        self.apply(self.gradients(loss, tape), learning_rate)

    def gradients(self, loss: tf.Tensor, tape: tf.GradientTape) -> list[tf.Tensor]:
        sources = [weight.value for weight in self._weights]
        return tape.gradient(loss, sources, unconnected_gradients="zero")

    def apply(self, gradients: list[tf.Tensor], learning_rate: Any) -> None:
        """Take one step, or change nothing at all if the gradients' norm is not finite."""
        norm = tf.linalg.global_norm(gradients)
        if self._max_norm:
            gradients, _ = tf.clip_by_global_norm(gradients, self._max_norm, norm)
        is_finite = tf.math.is_finite(norm)
        rate, time = tf.cast(learning_rate, tf.float32), tf.cast(self.steps + 1, tf.float32)
        size = rate * tf.sqrt(1 - tf.pow(BETA_2, time)) / (1 - tf.pow(BETA_1, time))
        # A skipped step is one of size 0, in which the moments do not decay.
        size, pace_1, pace_2 = (tf.where(is_finite, x, 0.0) for x in (size, 1 - BETA_1, 1 - BETA_2))
        for weight, gradient in zip(self._weights, gradients, strict=True):
            gradient = tf.where(is_finite, gradient, 0.0)
            momentum, velocity = (moment.value for moment in self._moments[id(weight)])
            momentum.assign_add((gradient - momentum) * pace_1)
            velocity.assign_add((tf.square(gradient) - velocity) * pace_2)
            weight.value.assign_sub(momentum * size / (tf.sqrt(velocity) + EPSILON))
            if weight.constraint:  # A plug-in's layer may have one.
                weight.assign(weight.constraint(weight))
        self._iteration.assign_add(tf.cast(is_finite, tf.int64))
        self._skipped.assign_add(tf.cast(~is_finite, tf.int64))
        self._last_rate.assign(tf.where(is_finite, rate, self._last_rate))


def variables_of(*parts: Any) -> list[keras.Variable]:
    """Return the variables of all these networks and optimisers, skipping any that is None."""
    return [variable for part in parts if part is not None for variable in part.variables]


def _counters() -> tuple[keras.Variable, keras.Variable]:
    return _zeros("iteration", dtype="int64"), _zeros("learning_rate")


def _moments(weight: keras.Variable) -> list[keras.Variable]:
    name = weight.path.replace("/", "_")
    return [_zeros(f"{name}_{kind}", weight.shape) for kind in ("momentum", "velocity")]


def _zeros(name: str, shape: tuple[int, ...] = (), dtype: str = "float32") -> keras.Variable:
    return keras.Variable(tf.zeros(shape, dtype), dtype=dtype, trainable=False, name=name)


def scheduled(settings: Any, key: str, progress: float) -> float:
    """Return the hyperparameter `key` under `<key>_schedule`, at this share of the run."""
    start, progress = getattr(settings, key), min(progress, 1.0)
    end = FINAL_VALUES.get(key) or getattr(settings, f"final_{key}")
    share_left = {
        "constant": 1.0,
        "linear": 1.0 - progress,
        "exponential": settings.exponential_decay**progress,
    }
    return end + (start - end) * share_left[getattr(settings, f"{key}_schedule")]
