import numpy as np
import tensorflow as tf

from brainforge.trainers.runtime.row_function import RowFunction


def test_any_batch_size_gives_its_own_rows_from_a_few_programs():
    traced = []

    def double(column):
        traced.append(column.shape[0])
        return {"twice": 2 * column, "whole": tf.cast(column, tf.int32)}

    function = RowFunction(double, longest=32)
    for count in [*range(1, 40), 100]:
        column = np.arange(count, dtype=np.float32)[:, np.newaxis]
        result = function(column)
        assert np.array_equal(result["twice"], 2 * column)
        assert result["whole"].dtype == np.int32
    assert traced == [16, 32]


def test_a_function_that_fits_its_first_batch_pads_only_the_others():
    traced = []

    def double(column):
        traced.append(column.shape[0])
        return 2 * column

    function = RowFunction(double, fits_first=True)
    for count in (9, 3, 9, 10, 20):
        column = np.arange(count, dtype=np.float32)[:, np.newaxis]
        assert np.array_equal(function(column), 2 * column)
    assert traced == [9, 16, 32]
