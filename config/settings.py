"""The whole configuration of a run. Its sections are declared in sections/."""

import random
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, PrivateAttr, ValidationInfo, field_validator, model_validator

from brainforge.config.errors import UserError
from brainforge.config.fitted import Written
from brainforge.config.section import Section, SettingError
from brainforge.config.sections import run
from brainforge.config.sections.behavior import BehaviorInFile, BehaviorSettings
from brainforge.config.sections.parameters import EnvironmentParameters
from brainforge.config.sections.sweep import SweepSettings

DEFAULT_BRAIN = "default"
"""The section of a flat trainer_config.yaml that unlisted brains get."""


class RunSettings(Section):
    """All settings of a run, in the shape of the YAML file."""

    place = "at the top level, without indentation"
    retired_keys: ClassVar[Mapping[str, str]] = {
        "curriculum": "Give each name under environment_parameters its own curriculum.",
        "parameter_randomization": "Its name is now environment_parameters.",
    }

    default_settings: BehaviorInFile | None = Field(
        default=None, description="What listed behaviours inherit, and what the others get."
    )
    behaviors: dict[str, BehaviorInFile] = Field(
        default={}, description="Settings by the Behavior Name given in Unity."
    )
    environment_parameters: EnvironmentParameters = Field(
        default={}, description="Numbers that the game reads: constant, sampled or by lesson."
    )
    env_settings: run.EnvSettings = Field(default_factory=run.EnvSettings)
    engine_settings: run.EngineSettings = Field(default_factory=run.EngineSettings)
    checkpoint_settings: run.CheckpointSettings = Field(default_factory=run.CheckpointSettings)
    torch_settings: run.TorchSettings = Field(default_factory=run.TorchSettings)
    sweep: SweepSettings = Field(default_factory=SweepSettings, exclude=True)
    debug: bool = Field(default=False, description="Log in detail, and show tracebacks.")
    preset: Literal["tuned"] | None = Field(
        default=None,
        exclude=True,  # configuration.yaml holds what it fitted.
        description="Fit the settings to the game, under the file's. The default with no file.",
    )

    _retired: dict[str, str] = PrivateAttr(default={})
    _written: Written | None = PrivateAttr(default=None)

    @property
    def written(self) -> Written:
        """Return only what the user gave, to override settings that are fitted later."""
        return self._written or Written(self.model_dump(mode="json", exclude_unset=True))

    def remember(self, written: Written, retired: Mapping[str, str]) -> None:
        """Keep what the user wrote, and the error for each brain whose trainer no longer exists."""
        self._written, self._retired = written, dict(retired)

    def with_env_settings(self, **changes: Any) -> Self:
        """Return a copy in which these keys of `env_settings` are changed, without validation."""
        env_settings = self.env_settings.model_copy(update=changes)
        return self.model_copy(update={"env_settings": env_settings}, deep=True)

    def with_seed(self) -> Self:
        """Return a copy in which a seed of -1 is drawn, for configuration.yaml to record."""
        seed = self.env_settings.seed
        return self.with_env_settings(seed=random.randrange(10_000) if seed == -1 else seed)

    def for_behavior(self, name: str) -> BehaviorSettings:
        """Return the settings of the behaviour that the game calls `name` (without `?team=`)."""
        if name in self._retired:
            raise UserError(self._retired[name])
        if name in self.behaviors:
            return self.behaviors[name]
        if DEFAULT_BRAIN in self._retired:
            raise UserError(self._retired[DEFAULT_BRAIN])
        if self.behaviors and not (self.default_settings or self.preset):
            raise UserError(
                f"The game has the behaviour {name!r}, but the configuration lists only "
                f"{', '.join(map(repr, self.behaviors))}. Make the name under 'behaviors' match "
                "the Behavior Name in Unity, or add 'default_settings'."
            )
        return self.default_settings or BehaviorSettings()

    def resolved(self) -> dict[str, Any]:
        """Return every setting as plain data, in the shape of ML-Agents' configuration.yaml."""
        data = self.model_dump(mode="json")
        return data | {"environment_parameters": data["environment_parameters"] or None}

    @model_validator(mode="after")
    def _check_lessons_can_end(self) -> Self:
        for name, parameter in self.environment_parameters.items():
            for index, lesson in enumerate(parameter.curriculum[:-1]):
                criteria = lesson.completion_criteria
                assert criteria
                path = ("environment_parameters", name, "curriculum", index, "completion_criteria")
                try:
                    behavior = self.for_behavior(criteria.behavior)
                except UserError:
                    raise SettingError(
                        f"{criteria.behavior!r} is not under 'behaviors', so the lesson would "
                        f"never end. Use one of {', '.join(map(repr, self.behaviors))}.",
                        *path,
                        "behavior",
                    ) from None
                if criteria.measure == "elo" and not behavior.self_play:
                    raise SettingError(
                        f"{criteria.behavior!r} has no self_play, and so no rating. "
                        "Add that, or use another measure.",
                        *path,
                        "measure",
                    )
        return self

    @field_validator("behaviors", mode="before")
    @classmethod
    def _inherit_defaults(cls, behaviors: Any, info: ValidationInfo) -> Any:
        if "default_settings" not in info.data:  # they were wrong, and are reported
            return {}
        defaults = info.data["default_settings"]
        if defaults is None or not isinstance(behaviors, Mapping):
            return behaviors
        return {name: defaults.inherited_by(behavior) for name, behavior in behaviors.items()}
