"""Prints this machine's float32 operations a second: one core's best product, times the cores."""

import timeit

import psutil
import tensorflow as tf

SIDE = 1536

if __name__ == "__main__":
    tf.config.set_visible_devices([], "GPU")
    tf.config.threading.set_intra_op_parallelism_threads(1)
    matrix = tf.ones([SIDE, SIDE])
    seconds = min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=20))
    print(2 * SIDE**3 / seconds * (psutil.cpu_count(logical=False) or 1))
