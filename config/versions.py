"""Version numbers of Unity's ML-Agents package."""

import re

from brainforge.config.errors import UserError


def release(version: str) -> tuple[int, ...]:
    """Return a version's leading numbers: "3.0.0-exp.1" gives (3, 0, 0), and "API-4" gives ()."""
    numbers = re.match(r"\d{1,9}(\.\d{1,9})*", version)
    return tuple(map(int, numbers[0].split("."))) if numbers else ()


def check_package_flag(version: str | None) -> None:
    if version and not release(version):
        raise UserError(
            f"--package {version!r} is not a version. Give that of com.unity.ml-agents in your "
            "project, such as 2.0.1."
        )
