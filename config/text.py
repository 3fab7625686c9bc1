"""Formats text and numbers from the game so that they are safe to print."""

import math
import re
from collections.abc import Sequence

from mlagents_envs.base_env import BehaviorSpec

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Escape the control characters, which a terminal would interpret."""
    return _CONTROL_CHARACTERS.sub(lambda found: repr(found[0])[1:-1], text)


def describe_spec(spec: BehaviorSpec) -> str:
    sensors = ", ".join(f"{sensor.name} {list(sensor.shape)}" for sensor in spec.observation_specs)
    continuous, branches = spec.action_spec
    actions = f"{continuous} continuous actions and discrete branches {list(branches)}"
    return f"sensors {sensors or 'none'}, {actions}"


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return the lines of a table whose columns are right-aligned."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.rjust, row, widths)) for row in rows]


def json_number(value: float) -> float | None:
    """Return None in place of NaN or infinity, which JSON lacks."""
    return value if math.isfinite(value) else None
