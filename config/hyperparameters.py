"""The `hyperparameters` of each `trainer_type`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from brainforge.config.section import Count, Fraction, Integer, Section, SettingError

Schedule = Literal["linear", "constant"]


class Hyperparameters(Section):
    place = "under hyperparameters"

    batch_size: Count = Field(default=1024, description="Steps in one gradient update.")
    buffer_size: Count = Field(default=10240, description="Steps gathered before each update.")
    learning_rate: float = Field(default=3e-4, ge=0, description="Adam's step size at the start.")
    learning_rate_schedule: Schedule = Field(
        default="linear", description="Linear falls to 1e-10 at max_steps."
    )

    @model_validator(mode="after")
    def _check_batch_fits(self) -> Self:
        if self.batch_size > self.buffer_size:
            raise SettingError(
                f"batch_size ({self.batch_size}) is larger than buffer_size ({self.buffer_size}), "
                "so no batch can be filled. Lower batch_size or raise buffer_size.",
                "batch_size",
            )
        return self


class OnPolicySettings(Hyperparameters):
    place = "under the hyperparameters of trainer_type ppo or poca"

    num_epoch: Count = Field(default=3, description="Passes over the buffer in each update.")
    beta: float = Field(default=5e-3, ge=0, description="Weight of the entropy bonus.")
    beta_schedule: Schedule = Field(
        default_factory=lambda earlier: earlier["learning_rate_schedule"],
        description="Linear ends at 1e-5.",
    )
    epsilon: float = Field(default=0.2, ge=0, description="Clip range of the probability ratio.")
    epsilon_schedule: Schedule = Field(
        default_factory=lambda earlier: earlier["learning_rate_schedule"],
        description="Linear ends at 0.1.",
    )
    lambd: Fraction = Field(default=0.95, description="Lambda of the advantage estimate.")


class PPOSettings(OnPolicySettings):
    place = "under the hyperparameters of trainer_type ppo"

    shared_critic: bool = Field(default=False, description="The critic shares the actor's body.")


class POCASettings(OnPolicySettings):
    pass


class SACSettings(Hyperparameters):
    place = "under the hyperparameters of trainer_type sac"

    batch_size: Count = Field(default=128, description="Steps in one gradient update.")
    buffer_size: Count = Field(default=50000, description="Steps that the replay buffer holds.")
    learning_rate_schedule: Schedule = Field(
        default="constant", description="Linear falls to 1e-10 at max_steps."
    )
    buffer_init_steps: Integer = Field(default=0, ge=0, description="Steps before any update.")
    steps_per_update: float = Field(default=1.0, gt=0, description="Steps per gradient update.")
    reward_signal_steps_per_update: float = Field(
        default_factory=lambda earlier: earlier["steps_per_update"],
        gt=0,
        description="Steps per update of curiosity, GAIL and RND.",
    )
    tau: Fraction = Field(default=0.005, description="How far each update moves the target.")
    init_entcoef: float = Field(default=1.0, gt=0, description="First entropy coefficient.")
    save_replay_buffer: bool = Field(default=False, description="Keep the buffer for --resume.")


TRAINER_TYPES: dict[str, type[Hyperparameters]] = {
    "ppo": PPOSettings,
    "sac": SACSettings,
    "poca": POCASettings,
}
