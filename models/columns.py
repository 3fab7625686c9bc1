"""The columns that networks read and write. This module loads without TensorFlow."""

from typing import Any, NamedTuple


class Inputs(NamedTuple):
    """What a network is given: one row for each decision, as arrays or tensors."""

    observations: tuple[Any, ...]  # [B, *shape] for each sensor; uint8 is divided by 255
    allowed: Any  # [B, sum of branch sizes], true or 1 for a choice that may be made
    memories: dict[str, Any]  # [B, size] for each recurrent body, by its name
    restarts: Any = ()  # bool [B] or (): true where a sequence restarts from the row's memory


class Choices(NamedTuple):
    """Actions as they were sampled, before they are scaled for the game, as arrays or tensors."""

    continuous: Any  # float32 [B, continuous size]
    discrete: Any  # int32 [B, branches]
