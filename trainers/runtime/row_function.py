"""Runs functions of arrays as XLA programs that compile a few times, whatever the batch sizes."""

import math
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import optree
import tensorflow as tf

from brainforge.trainers.runtime.xla import XlaProgram, host_tensor

_SMALLEST_BATCH = 16
_MOST_NUMBERS = 1 << 24  # in one call, which only large pictures reach


class RowFunction:
    """Compiles a function whose rows are independent. It maps nests of arrays to nests of [B, n].

    Batches are padded to powers of two, and long ones go in pieces, which bounds their memory.
    """

    def __init__(
        self, function: Callable[..., Any], longest: int = 1024, fits_first: bool = False
    ) -> None:
        """With `fits_first`, batches as long as the first, or a little shorter, get its length."""
        self._function, self._longest = function, longest
        self._usual = None if fits_first else 0
        self._programs: dict[tuple, _PackedProgram] = {}

    def __call__(self, *arguments: Any) -> Any:
        arrays, layout = optree.tree_flatten(arguments)
        if not self._programs:
            fitting = _MOST_NUMBERS // (1 + sum(math.prod(array.shape[1:]) for array in arrays))
            self._longest = min(self._longest, 1 << (fitting | _SMALLEST_BATCH).bit_length() - 1)
        count, longest = len(arrays[0]), self._longest
        if count > longest:
            # The last piece is padded like the others, or each remainder would compile anew.
            pieces = [
                self._run([array[at : at + longest] for array in arrays], layout, longest)
                for at in range(0, count, longest)
            ]
            return optree.tree_map(lambda *parts: np.concatenate(parts), *pieces)
        if self._usual is None:
            self._usual = count
        size = max(_SMALLEST_BATCH, 1 << (count - 1).bit_length())
        return self._run(arrays, layout, self._usual if count <= self._usual < size else size)

    def _run(self, arrays: list[np.ndarray], layout: optree.PyTreeSpec, size: int) -> Any:
        key = (size, *[(array.dtype, array.shape[1:]) for array in arrays])
        if not (program := self._programs.get(key)):
            program = self._programs[key] = _PackedProgram(self._function, arrays, layout, size)
        return program.run(arrays)


class _PackedProgram:
    """Runs a `RowFunction` for one shape. It is called at every step, so each microsecond counts.

    Handing a tensor over costs more than a small layer, so all columns [B, n] go in side by side
    as one table of floats, and all results come back as another.
    """

    def __init__(
        self, function: Callable[..., Any], arrays: list[np.ndarray], layout: Any, size: int
    ) -> None:
        widths = [array.shape[1] if array.ndim == 2 else 0 for array in arrays]
        table = np.zeros((size, sum(widths)), np.float32)
        places = [
            table[:, part] if array.ndim == 2 else np.zeros((size, *array.shape[1:]), array.dtype)
            for array, part in zip(arrays, _slices(widths), strict=True)
        ]
        self._padded = [(index, place) for index, place in enumerate(places) if place.size]
        self._fed = [table, *(place for place in places if place.ndim != 2)]

        def packed(table: tf.Tensor, *others: tf.Tensor) -> tuple[tf.Tensor]:
            apart = iter(others)
            arguments = [
                tf.cast(table[:, part], array.dtype) if array.ndim == 2 else next(apart)
                for array, part in zip(arrays, _slices(widths), strict=True)
            ]
            results, self._layout = optree.tree_flatten(function(*layout.unflatten(arguments)))
            parts = _slices([result.shape[1] for result in results])
            self._results = list(zip(parts, [r.dtype.as_numpy_dtype for r in results], strict=True))
            return (tf.concat([tf.cast(result, tf.float32) for result in results], axis=1),)

        self._program = XlaProgram(packed, *(tf.TensorSpec(a.shape, a.dtype) for a in self._fed))

    def run(self, arrays: list[np.ndarray]) -> Any:
        count = len(arrays[0])
        for index, padded in self._padded:
            padded[:count] = arrays[index]
        table = self._program(*map(host_tensor, self._fed))[0].numpy()
        results = [table[:count, part].astype(kind, copy=False) for part, kind in self._results]
        return self._layout.unflatten(results)


def _slices(widths: list[int]) -> list[slice]:
    return [slice(*bounds) for bounds in pairwise(accumulate(widths, initial=0))]
