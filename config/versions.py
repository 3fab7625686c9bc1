"""Version numbers of Unity's ML-Agents package."""

import re


def release(version: str) -> tuple[int, ...]:
    """The leading numbers, to compare: "3.0.0-exp.1" gives (3, 0, 0), and "API-4" nothing."""
    numbers = re.match(r"\d{1,9}(\.\d{1,9})*", version)
    return tuple(map(int, numbers[0].split("."))) if numbers else ()
