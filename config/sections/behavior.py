"""The settings of one behaviour, and how it inherits from `default_settings`."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    Field,
    PrivateAttr,
    SerializeAsAny,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    WrapSerializer,
    field_validator,
    model_validator,
)

from brainforge.config.json_policy.policy_file import is_policy_path
from brainforge.config.section import (
    Count,
    Fraction,
    Integer,
    Section,
    SettingError,
    as_written,
    deep_merge,
    section_of,
    warn_about,
)
from brainforge.config.sections.hyperparameters import (
    TRAINER_TYPES,
    Hyperparameters,
    hyperparameters_of,
    keys_of,
)
from brainforge.config.sections.network import NetworkSettings
from brainforge.config.sections.reward_signals import (
    RewardSignals,
    RewardSignalSettings,
    dropped_signals,
)


class CloningSettings(Section):
    place = "under behavioral_cloning"
    tolerates_unknown_keys = True

    demo_path: str = Field(description="A .demo file, or a folder of them.")
    steps: Integer = Field(default=0, ge=0, description="Steps until cloning ends; 0 is never.")
    strength: float = Field(default=1.0, ge=0, description="Factor on the learning rate.")
    samples_per_update: Integer = Field(default=0, ge=0, description="Cap per epoch; 0 is none.")
    num_epoch: Count | None = Field(default=None, description="Passes over the demonstrations.")
    batch_size: Count | None = Field(default=None, description="The trainer's, if absent.")


class SelfPlaySettings(Section):
    place = "under self_play"
    tolerates_unknown_keys = True
    retired_keys: ClassVar[Mapping[str, str]] = {
        "play_against_current_self_ratio": "Its name is now play_against_latest_model_ratio."
    }

    save_steps: Count = Field(default=20000, description="Learner steps between snapshots.")
    team_change: Count = Field(
        default_factory=lambda earlier: 5 * earlier["save_steps"],
        description="Learner steps before the next team learns.",
    )
    swap_steps: Count = Field(default=2000, description="Opponent steps between opponents.")
    window: Count = Field(default=10, description="Snapshots kept.")
    play_against_latest_model_ratio: Fraction = Field(
        default=0.5, description="Chance that the opponent is the current policy."
    )
    initial_elo: float = Field(default=1200.0, description="The rating at the start.")


def inherits(behavior: Any) -> bool:
    """Tell whether a behaviour, as it was written, takes `default_settings`."""
    try:
        return TypeAdapter(bool).validate_python(behavior["inherit_defaults"])
    except (KeyError, TypeError, ValidationError):  # absent, or wrong and reported later
        return True


class BehaviorSettings(Section):
    place = "directly under a behaviour's name"
    retired_keys: ClassVar[Mapping[str, str]] = {
        "trainer": "Its name is now trainer_type.",
        "pretraining": "Its name is now behavioral_cloning.",
        **NetworkSettings.retired_keys,
    }

    trainer_type: str = Field(default="ppo", description="The algorithm.")
    hyperparameters: SerializeAsAny[Hyperparameters] = Field(
        default_factory=lambda earlier: hyperparameters_of(earlier["trainer_type"])(),
        description="The algorithm's own settings.",
    )
    network_settings: NetworkSettings = Field(
        default_factory=NetworkSettings, description="The shape of the actor and the critic."
    )
    reward_signals: RewardSignals = Field(
        default_factory=lambda: {"extrinsic": RewardSignalSettings()},
        description="The rewards to learn from.",
    )
    max_steps: Integer = Field(
        default=500000, ge=0, description="Agent steps to train each behaviour for; 0 only plays."
    )
    max_episodes: Count | None = Field(
        default=None, description="Also stop after this many episodes, if that comes first."
    )
    max_minutes: float | None = Field(
        default=None, gt=0, description="Also stop after this much wall-clock time."
    )
    stop_at_reward: float | None = Field(
        default=None, description="Also stop once the mean reward has reached this."
    )
    stop_on_plateau: Count | None = Field(
        default=None, description="Also stop after this many steps without improvement."
    )
    plateau_gain: float = Field(
        default=0.0, ge=0, description="A gain must be larger to count as an improvement."
    )
    judged_episodes: Count = Field(
        default=100, description="The fewest episodes that decide the best model, or a stop."
    )
    time_horizon: Count = Field(default=64, description="Steps after which a return bootstraps.")
    summary_freq: Count = Field(default=50000, description="Steps between summaries.")
    keep_checkpoints: Integer = Field(default=5, description="How many to keep; 0 or less is all.")
    even_checkpoints: bool = Field(
        default=False, description="Set checkpoint_interval to max_steps / keep_checkpoints."
    )
    checkpoint_interval: Count = Field(  # After the fields that its validator reads.
        default=500000, validate_default=True, description="Steps between checkpoints."
    )
    init_path: str | None = Field(default=None, description="A checkpoint or policy to start from.")
    threaded: bool = Field(default=False, description="Learn while the game plays on.")
    self_play: SelfPlaySettings | None = Field(default=None, description="Play past selves.")
    behavioral_cloning: CloningSettings | None = Field(
        default=None, description="Imitate demonstrations."
    )
    inherit_defaults: bool = Field(
        default=True, exclude_if=bool, description="False ignores default_settings."
    )

    _dropped_signals: list[str] = PrivateAttr(default=[])

    def inherited_by(self, behavior: Any) -> Any:
        """Return the data of `behavior`, with these settings filling in what it leaves out."""
        if not (isinstance(behavior, Mapping) and inherits(behavior)):
            return behavior
        defaults = self.model_dump()
        accepted = keys_of(behavior.get("trainer_type", self.trainer_type))
        if not defaults["hyperparameters"].keys() <= accepted:
            # Another algorithm keeps its own defaults, and takes what was written and fits.
            defaults["hyperparameters"] = self.hyperparameters.model_dump(
                include=set(accepted), exclude_unset=True
            )
        return deep_merge(defaults, behavior)

    def dump_for_file(self, dump: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        """Dump with any `curiosity: false` kept, or a preset or the defaults would restore it."""
        data = dump(self)
        for name in self._dropped_signals:
            data["reward_signals"][name] = False
        return data

    @model_validator(mode="wrap")
    @classmethod
    def _note_dropped_signals(cls, data: Any, read: Callable[[Any], Self]) -> Self:
        settings = read(data)
        settings._dropped_signals += dropped_signals(section_of(data, "reward_signals"))
        return settings

    @model_validator(mode="before")
    @classmethod
    def _drop_framework(cls, data: Any) -> Any:
        if not isinstance(data, Mapping) or "framework" not in data:
            return data
        warn_about(as_written("framework", data), "has no effect. Remove it.")
        return {key: value for key, value in data.items() if key != "framework"}

    @field_validator("trainer_type", mode="before")
    @classmethod
    def _read_trainer_type(cls, value: Any) -> str:
        hyperparameters_of(value)
        return value.lower() if value.lower() in TRAINER_TYPES else value

    @field_validator("hyperparameters", mode="before")
    @classmethod
    def _read_hyperparameters(cls, data: Any, info: ValidationInfo) -> Hyperparameters:
        if "trainer_type" not in info.data:  # it was wrong, and is reported
            return Hyperparameters()
        return hyperparameters_of(info.data["trainer_type"]).model_validate(data)

    @model_validator(mode="after")
    def _check_sequence_fits(self) -> Self:
        memory, batch_size = self.network_settings.memory, self.hyperparameters.batch_size
        if memory and memory.sequence_length > batch_size:
            raise SettingError(
                f"sequence_length ({memory.sequence_length}) is larger than batch_size "
                f"({batch_size}), so no sequence fits in a batch. Lower sequence_length or raise "
                "batch_size.",
                "network_settings",
                "memory",
                "sequence_length",
            )
        return self

    @model_validator(mode="after")
    def _check_start_fits(self) -> Self:
        if is_policy_path(self.init_path) and self.trainer_type != "ppo":
            raise SettingError(
                f"only PPO can start from a JSON policy, and trainer_type is {self.trainer_type}. "
                "Set trainer_type: ppo, or take init_path out.",
                "init_path",
            )
        return self

    @field_validator("even_checkpoints")
    @classmethod
    def _check_checkpoint_count(cls, is_even: bool, info: ValidationInfo) -> bool:
        if is_even and (count := info.data.get("keep_checkpoints", 1)) < 1:
            raise ValueError(
                f"even_checkpoints divides max_steps by keep_checkpoints, which is {count}. Make "
                "that 1 or more, or set checkpoint_interval in place of even_checkpoints."
            )
        return is_even

    @field_validator("checkpoint_interval")
    @classmethod
    def _space_checkpoints_evenly(cls, interval: int, info: ValidationInfo) -> int:
        match info.data:  # A key is absent if its value was wrong, which is reported.
            case {"even_checkpoints": True, "max_steps": steps, "keep_checkpoints": count}:
                return max(1, steps // count)
        return interval


BehaviorInFile = Annotated[BehaviorSettings, WrapSerializer(BehaviorSettings.dump_for_file)]
