"""The `heads` of a dense JSON policy: which outputs of its last layer belong to which action."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

from mlagents_envs.base_env import ActionSpec
from pydantic import Field, model_validator

from brainforge.config.errors import UserError
from brainforge.config.section import Count, Integer, Section, SettingError


class Head(Section):
    """Assigns the next `size` outputs of the last layer to an action."""

    type: Literal["continuous", "categorical", "bernoulli"] = Field(
        description="Means of continuous actions, a branch's logits, or one logit for two choices."
    )
    size: Count = Field(default=1, description="How many outputs it has.")
    index: Integer | None = Field(
        default=None,
        ge=0,
        description="Its branch or first continuous action; by default, it follows the last one.",
    )
    name: str | None = Field(default=None, description="For people to read.")

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if self.type == "bernoulli" and self.size != 1:
            raise SettingError("a bernoulli head has one output. Leave size out.", "size")
        return self


class OutputRows(NamedTuple):
    """Where each action is among the outputs. A Bernoulli branch has one row for two choices."""

    continuous: list[int]
    branches: list[list[int]]

    @property
    def width(self) -> int:
        return len(self.continuous) + sum(map(len, self.branches))


def plain_heads(actions: ActionSpec) -> list[Head]:
    """Return the default heads: the continuous actions, then each branch in order."""
    continuous, branches = actions
    means = [Head(type="continuous", size=continuous)] if continuous else []
    return means + [Head(type="categorical", size=size) for size in branches]


def output_rows(heads: Sequence[Head], actions: ActionSpec, whose: str) -> OutputRows:
    """Map each action to its outputs. In an error, `whose` completes "The heads ..."."""
    continuous, sizes = actions

    def refuse(cause: str) -> UserError:
        return UserError(
            f"The heads {whose} {cause}, but the behaviour has {continuous} continuous actions "
            f"and discrete branches {list(sizes)}. Give each of them once, counting from 0."
        )

    means: dict[int, int] = {}
    branches: dict[int, list[int]] = {}
    row = next_action = next_branch = 0
    for head in heads:
        rows, row = range(row, row + head.size), row + head.size
        if head.type == "continuous":
            first = next_action if head.index is None else head.index
            next_action = first + head.size
            if next_action > continuous:
                raise refuse(f"give continuous action {next_action - 1}")
            if repeated := means.keys() & range(first, next_action):
                raise refuse(f"give continuous action {min(repeated)} twice")
            means.update(enumerate(rows, first))
        else:
            branch = next_branch if head.index is None else head.index
            next_branch = branch + 1
            choices = 2 if head.type == "bernoulli" else head.size
            if branch in branches:
                raise refuse(f"give branch {branch} twice")
            if branch >= len(sizes) or choices != sizes[branch]:
                raise refuse(f"give branch {branch} a size of {choices}")
            branches[branch] = list(rows)
    if len(means) < continuous or len(branches) < len(sizes):
        raise refuse(f"give only {len(means)} continuous actions and {len(branches)} branches")
    in_order = [branches[branch] for branch in range(len(sizes))]
    return OutputRows([means[action] for action in range(continuous)], in_order)
