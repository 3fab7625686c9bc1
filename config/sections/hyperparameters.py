"""The `hyperparameters` of each `trainer_type`, and the registry of the algorithms."""

from collections.abc import Set
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from brainforge.config.plugins import settings_class
from brainforge.config.section import Count, Fraction, Integer, Section, SettingError

Schedule = Literal["linear", "constant", "exponential"]


class Hyperparameters(Section):
    """An algorithm's settings, and the facts about it that are needed before it is built."""

    place = "under hyperparameters"

    implementation: ClassVar[str]
    """The class of a built-in algorithm, as `module:Class` within trainers/algorithms/."""
    actor_head: ClassVar[Literal["clipped", "squashed", "deterministic"]] = "clipped"
    """Algorithms with the same head for continuous actions can start from each other's runs."""
    shaping_keys: ClassVar[tuple[str, ...]] = ()
    """The keys that decide which weights there are or what they mean, so --resume checks them.
    Those of its base classes count too."""
    rows_per_step: ClassVar[int] = 1
    """About how many rows its networks compute for each step of a minibatch."""

    batch_size: Count = Field(default=1024, description="Steps in one gradient update.")
    buffer_size: Count = Field(default=10240, description="Steps gathered before each update.")
    learning_rate: float = Field(default=3e-4, ge=0, description="Adam's step size at the start.")
    learning_rate_schedule: Schedule = Field(
        default="linear", description="Linear falls to 1e-10 at max_steps."
    )
    exponential_decay: float = Field(
        default=0.01, gt=0, le=1, description="Share of an exponential schedule left at the end."
    )
    max_grad_norm: float | None = Field(
        default=None, gt=0, description="Scale down a gradient whose global norm is larger."
    )

    @property
    def head_options(self) -> dict[str, Any]:
        return {}

    @property
    def independent_losses(self) -> int:
        """Return how many of its losses can be minimised without knowing of each other."""
        return 1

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
    shaping_keys: ClassVar[tuple[str, ...]] = ("normalize_rewards",)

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
    normalize_rewards: bool = Field(
        default=False, description="Divide rewards by the deviation of their discounted sums."
    )
    age_baseline: bool = Field(
        default=False, description="Correct the values by how long their episodes have run."
    )
    advantage_floor: float = Field(
        default=0.0, ge=0, description="Divide advantages by this if their deviation is lower."
    )


class ActorLossSettings(OnPolicySettings):
    """The options of the actor and its loss, which PPO and POCA share."""

    shaping_keys: ClassVar[tuple[str, ...]] = ("deviation",)

    clip_ratio: bool = Field(default=True, description="Clip the probability ratio by epsilon.")
    joint_ratio: bool = Field(default=False, description="One ratio for all parts of an action.")
    kl_coefficient: float = Field(default=0.0, ge=0, description="Weight of the KL penalty.")
    adaptive_kl_target: float | None = Field(
        default=None, gt=0, description="Adapt kl_coefficient to keep each update's KL near this."
    )
    target_kl: float | None = Field(
        default=None, gt=0, description="Stop an update once its approximate KL is above this."
    )
    deviation: Literal["learned", "fixed", "state"] = Field(
        default="learned", description="Of continuous actions; 'state' makes it an output."
    )
    initial_deviation: float = Field(default=1.0, gt=0, description="Before the division by 3.")

    @property
    def head_options(self) -> dict[str, Any]:
        return {"deviation": self.deviation, "initial_deviation": self.initial_deviation}

    @model_validator(mode="after")
    def _check_kl_can_adapt(self) -> Self:
        if self.adaptive_kl_target and not self.kl_coefficient:
            raise SettingError(
                "kl_coefficient is 0, so there is nothing to adapt. Give it a start, such as 1.",
                "adaptive_kl_target",
            )
        return self


class PPOSettings(ActorLossSettings):
    place = "under the hyperparameters of trainer_type ppo"
    implementation = "ppo:PPO"
    shaping_keys = ("shared_critic", "use_critic")

    shared_critic: bool = Field(default=False, description="The critic shares the actor's body.")
    clip_value_loss: bool = Field(default=False, description="Clip value changes by epsilon.")
    value_loss_weight: float = Field(default=0.5, ge=0, description="Weight of the value loss.")
    use_critic: bool = Field(default=True, description="False learns from plain returns.")
    target_critic_tau: float | None = Field(
        default=None, gt=0, le=1, description="Take advantages from a critic that follows by this."
    )

    @property
    def independent_losses(self) -> int:
        is_tied = self.shared_critic or self.max_grad_norm or self.target_kl
        return 2 if self.use_critic and not is_tied else 1

    @model_validator(mode="after")
    def _check_options_have_critic(self) -> Self:
        for key in ("shared_critic", "clip_value_loss", "target_critic_tau"):
            if getattr(self, key) and not self.use_critic:
                raise SettingError("this needs a critic, but use_critic is false. Drop one.", key)
        return self


class POCASettings(ActorLossSettings):
    implementation = "poca:POCA"
    rows_per_step = 8  # The critic passes over every member of the group twice.


class OffPolicySettings(Hyperparameters):
    place = "under the hyperparameters of trainer_type sac, ddpg, td3 or naf"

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
    save_replay_buffer: bool = Field(default=False, description="Keep the buffer for --resume.")


class SACSettings(OffPolicySettings):
    place = "under the hyperparameters of trainer_type sac"
    implementation = "sac:SAC"
    actor_head = "squashed"

    init_entcoef: float = Field(default=1.0, gt=0, description="First entropy coefficient.")


class ExploringSettings(OffPolicySettings):
    """The settings of deterministic actors, which explore by noise added while they train."""

    place = "under the hyperparameters of trainer_type ddpg, td3 or naf"
    actor_head = "deterministic"

    # They unlearn a task once the buffer has lost its early failures, or at a constant rate.
    buffer_size: Count = 500000
    learning_rate_schedule: Schedule = "linear"
    exploration: Literal["gaussian", "ornstein_uhlenbeck"] = Field(
        default="gaussian", description="Independent noise, or noise that drifts."
    )
    noise: float = Field(default=0.3, ge=0, description="Its deviation; actions span -1 to 1.")
    final_noise: float = Field(
        default_factory=lambda earlier: min(0.05, earlier["noise"]),
        ge=0,
        description="Where its schedule ends.",
    )
    noise_schedule: Schedule = Field(default="linear", description="From noise to final_noise.")
    noise_theta: float = Field(
        default=0.15, gt=0, le=1, description="How fast drifting noise returns to 0."
    )


class NAFSettings(ExploringSettings):
    place = "under the hyperparameters of trainer_type naf"
    implementation = "naf:NAF"

    # The curvature of Q can be learned only from actions that lie far apart.
    noise: float = Field(default=1.0, ge=0)
    final_noise: float = Field(default_factory=lambda earlier: earlier["noise"] / 2, ge=0)


class DDPGSettings(ExploringSettings):
    place = "under the hyperparameters of trainer_type ddpg or td3"
    implementation = "ddpg:DDPG"
    shaping_keys = ("twin_critics",)

    twin_critics: bool = Field(default=False, description="Learn from the lower of two critics.")
    target_noise: float = Field(default=0.0, ge=0, description="Smooths the target's action.")
    target_noise_clip: float = Field(default=0.5, ge=0, description="The limit of that noise.")
    policy_delay: Count = Field(default=1, description="Critic updates for each of the actor.")


class TD3Settings(DDPGSettings):
    twin_critics: bool = True
    target_noise: float = Field(default=0.2, ge=0)
    policy_delay: Count = 2


TRAINER_TYPES: dict[str, type[Hyperparameters]] = {
    "ppo": PPOSettings,
    "sac": SACSettings,
    "poca": POCASettings,
    "ddpg": DDPGSettings,
    "td3": TD3Settings,
    "naf": NAFSettings,
}


def hyperparameters_of(trainer_type: Any) -> type[Hyperparameters]:
    built_in = TRAINER_TYPES.get(str(trainer_type).lower())
    return built_in or settings_class("algorithms", trainer_type, Hyperparameters, TRAINER_TYPES)


def keys_of(trainer_type: Any) -> Set[str]:
    """Return the hyperparameters that a `trainer_type`, as it was written, accepts."""
    try:
        return hyperparameters_of(trainer_type).model_fields.keys()
    except ValueError:  # The unknown type is reported where it was written.
        return Hyperparameters.model_fields.keys()
