"""Puts what comes from the game into words that are safe to print."""

import re

from mlagents_envs.base_env import BehaviorSpec

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Escapes the characters that could steer a terminal."""
    return _CONTROL_CHARACTERS.sub(lambda found: repr(found[0])[1:-1], text)


def describe_spec(spec: BehaviorSpec) -> str:
    sensors = ", ".join(f"{sensor.name} {list(sensor.shape)}" for sensor in spec.observation_specs)
    continuous, branches = spec.action_spec
    return (
        f"sensors {sensors or 'none'}, {continuous} continuous actions "
        f"and discrete branches {list(branches)}"
    )
