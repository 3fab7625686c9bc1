"""A fast TensorFlow trainer for Unity ML-Agents.

The names below load when they are first used, so that `import brainforge` costs nothing.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from brainforge.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        # Python also asks for submodules here, and those must not load the API, which needs them.
        if name == "__all__" or not (name.startswith("_") or find_spec(f"{__name__}.{name}")):
            return getattr(import_module("brainforge.api"), name)
        raise AttributeError(f"module 'brainforge' has no attribute {name!r}")
