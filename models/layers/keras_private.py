"""The only use of Keras' private state, for which setup.py pins Keras' minor version.

The one public way to restart the numbering of layers is `clear_session`, which also drops
TensorFlow's cached kernels and the Keras scopes of every other thread, and cannot be undone.
"""

import random
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import keras
from keras.src.backend.common import global_state

_NAME_COUNTS = "object_name_uids"


@contextmanager
def repeatable(seed: int, scope: str = "") -> Iterator[None]:
    """Give the layers made inside the same names and weights, whatever was made before.

    Keras numbers unnamed layers in the order they are made, and seeds initialisers from `random`.
    The names are the checkpoint keys of a plug-in's weights.
    """
    counts, state = global_state.get_global_attribute(_NAME_COUNTS), random.getstate()
    global_state.set_global_attribute(_NAME_COUNTS, defaultdict(int))
    random.seed(seed)
    try:
        with keras.name_scope(scope) if scope else nullcontext():
            yield
    finally:
        global_state.set_global_attribute(_NAME_COUNTS, counts)
        random.setstate(state)
