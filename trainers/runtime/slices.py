"""Takes a minibatch's gradient slice by slice, so that what attention computes stays in cache."""

from collections.abc import Callable
from typing import Any

import optree
import tensorflow as tf

from brainforge.config.settings import Hyperparameters
from brainforge.models.learning_model import LearningModel

_ENTITIES_IN_A_SLICE = 512


def useful_slices(model: LearningModel, settings: Hyperparameters) -> int:
    """Return how many slices a minibatch should have, which is 1 but for entities on one core.

    More cores, like a GPU, are best at large products. Sequences and groups are not sliced.
    """
    entities = sum(s.shape[0] for s in model.spec.observation_specs if len(s.shape) == 2)
    has_one_core = tf.config.threading.get_intra_op_parallelism_threads() == 1
    has_plain_rows = model.sequence_length == settings.rows_per_step == 1
    has_gpu = bool(tf.config.list_logical_devices("GPU"))
    if has_gpu or tf.config.functions_run_eagerly() or not (has_plain_rows and has_one_core):
        return 1
    size = settings.batch_size
    most = min(size, size * entities // _ENTITIES_IN_A_SLICE)
    return max((count for count in range(1, most + 1) if size % count == 0), default=1)


def mean_over_slices(function: Callable[[Any], Any], rows: Any, slices: int) -> Any:
    """Average the function over equal slices of `rows`. It maps nests of tensors to nests."""
    if slices == 1:
        return function(rows)
    columns, layout = optree.tree_flatten(rows)
    stacks = [tf.reshape(c, [slices, c.shape[0] // slices, *c.shape[1:]]) for c in columns]
    traced = tf.function(lambda *part: function(layout.unflatten(part)), autograph=False)
    of_slice = traced.get_concrete_function(*(stack[0] for stack in stacks))

    def add(total: Any, part: list[tf.Tensor]) -> Any:
        return tf.nest.map_structure(lambda sum_, one: sum_ + one / slices, total, of_slice(*part))

    zeros = tf.nest.map_structure(lambda one: tf.zeros(one.shape), of_slice.structured_outputs)
    return tf.foldl(add, stacks, zeros)
