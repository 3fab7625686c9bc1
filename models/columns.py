"""The columns that networks read and write. This module loads without TensorFlow."""

from typing import Any, NamedTuple


class Inputs(NamedTuple):
    """One row for each decision, as arrays or as tensors."""

    observations: tuple[Any, ...]  # [B, *shape] for each sensor; uint8 counts as 255ths
    allowed: Any  # [B, sum of branch sizes], true or 1 for a choice that may be made
    memories: dict[str, Any]  # [B, size] for each recurrent body, by its name
    restarts: Any = ()  # bool [B] or nothing: where a sequence takes up the row's own memory


class Choices(NamedTuple):
    """Actions as they were drawn, before they are scaled for the game. Arrays or tensors."""

    continuous: Any  # float32 [B, continuous size]
    discrete: Any  # int32 [B, branches]
