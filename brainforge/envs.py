"""Offers a Unity game as an environment for other libraries, without loading TensorFlow."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from brainforge.config.errors import require
from brainforge.unity_envs.wrappers.unity_env import UnityEnv

__all__ = ["UnityEnv", "UnityGymEnv", "UnityParallelEnv", "UnityVectorEnv"]

_OPTIONAL = {
    "UnityGymEnv": ("gymnasium", "unity_gym"),
    "UnityVectorEnv": ("gymnasium", "unity_gym"),
    "UnityParallelEnv": ("pettingzoo", "unity_parallel"),
}

if TYPE_CHECKING:
    from brainforge.unity_envs.wrappers.unity_gym import UnityGymEnv, UnityVectorEnv
    from brainforge.unity_envs.wrappers.unity_parallel import UnityParallelEnv
else:

    def __getattr__(name: str) -> Any:
        if name not in _OPTIONAL:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        library, module = _OPTIONAL[name]
        require(library, "gym")
        return getattr(import_module(f"brainforge.unity_envs.wrappers.{module}"), name)
