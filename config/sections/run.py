"""The sections that hold for a whole run. Each of their keys is also a flag."""

import logging
import math
import re
from collections.abc import Callable
from ipaddress import ip_address
from pathlib import Path, PureWindowsPath
from typing import Any, Literal, Self

from pydantic import (
    Field,
    TypeAdapter,
    ValidationError,
    field_serializer,
    field_validator,
    model_validator,
)

from brainforge.config.section import (
    Count,
    Float32,
    Int32,
    Integer,
    Section,
    Seed,
    SettingError,
    describe,
)

logger = logging.getLogger(__name__)

LAST_PORT = 65535


class EnvSettings(Section):
    place = "under env_settings"

    env_path: str | None = Field(
        default=None, description="The Unity build. Without one, wait for the Editor or players."
    )
    gym: str | Callable[[], Any] | None = Field(
        default=None, description="The id of a Gymnasium environment, in place of a Unity game."
    )
    env_args: list[str] | None = Field(
        default=None, description="Arguments for the build. The flag takes all that follow it."
    )
    base_port: Integer = Field(
        default=5005, ge=0, description="Player i uses this port + i. The Editor uses 5004."
    )
    num_envs: int | Literal["auto"] = Field(
        default=1, description="Players at once; auto measures how many are worth running."
    )
    listen: str | None = Field(
        default=None, description="Listen on this IP address, for players that others start."
    )
    ray_address: str | None = Field(
        default=None, description="Spread the players over this Ray cluster; local starts one."
    )
    num_areas: Int32 = Field(default=1, ge=1, description="Training areas in each player.")
    timeout_wait: Int32 = Field(
        default=60,
        ge=-1,
        description="Seconds for a player to connect, and for a build to step; -1 is no limit.",
    )
    seed: Seed = Field(default=-1, description="The seed of the run; -1 draws one.")
    max_lifetime_restarts: Integer = Field(
        default=10, ge=-1, description="Restarts allowed for each player; -1 is no limit."
    )
    restarts_rate_limit_n: Integer = Field(
        default=1, ge=-1, description="Restarts allowed within the period; -1 is no limit."
    )
    restarts_rate_limit_period_s: Integer = Field(
        default=60, ge=0, description="That period, in seconds."
    )
    raw_image_order: Literal["auto", "hwc", "chw"] = Field(
        default="auto",
        description="Order of the floats in uncompressed images; auto goes by the package version.",
    )

    @property
    def players_at_start(self) -> int:
        return 1 if self.num_envs == "auto" else self.num_envs

    @property
    def timeout(self) -> float:
        """Return `timeout_wait` in seconds, which is infinite where there is no limit."""
        return float(self.timeout_wait) if self.timeout_wait > 0 else math.inf

    @property
    def late_behavior_wait(self) -> float:
        """The seconds to wait for a behaviour. There is always a limit, since it may never come."""
        return float(self.timeout_wait) if self.timeout_wait > 0 else 60.0

    @field_validator("num_envs", mode="before")
    @classmethod
    def _read_num_envs(cls, value: Any) -> Any:
        if isinstance(value, str) and value.lower() == "auto":
            return "auto"
        try:
            return TypeAdapter(Count).validate_python(value)
        except ValidationError as error:
            raise ValueError(
                f"should be a whole number from 1 up, or auto, but is {describe(value)}."
            ) from error

    @field_validator("listen")
    @classmethod
    def _read_address(cls, address: str | None) -> str | None:
        try:
            return None if address is None else str(ip_address(address))
        except ValueError as error:
            raise ValueError(
                f"{address!r} is not an IP address. Give one of this machine's, with no port: "
                "those come from --base-port."
            ) from error

    @field_validator("gym", mode="before")
    @classmethod
    def _check_gym(cls, gym: Any) -> Any:
        if not (gym is None or isinstance(gym, str) or callable(gym)):
            raise ValueError("give an id or, from Python, a function that makes the environment.")
        return gym

    @field_serializer("gym", when_used="json")
    def _name_gym(self, gym: Any) -> str | None:
        return f"<{getattr(gym, '__name__', 'function')}>" if callable(gym) else gym

    @model_validator(mode="after")
    def _check_ports(self) -> Self:
        if (last := self.base_port + self.players_at_start - 1) > LAST_PORT:
            raise SettingError(
                f"the last player would use port {last}, but ports end at {LAST_PORT}. "
                "Lower base_port or num_envs.",
                "base_port",
            )
        return self

    @model_validator(mode="after")
    def _check_cluster(self) -> Self:
        if self.ray_address and self.num_envs == "auto":
            raise SettingError(
                "auto measures one machine, and --ray-address names a cluster. Give a number.",
                "num_envs",
            )
        if self.ray_address and self.listen:
            raise SettingError(
                "on a cluster, each player dials its own node. Leave out --listen or "
                "--ray-address.",
                "listen",
            )
        return self


class EngineSettings(Section):
    place = "under engine_settings"

    width: Int32 = Field(default=84, description="Width of the build's window, in pixels.")
    height: Int32 = Field(default=84, description="Height of the build's window, in pixels.")
    quality_level: Int32 = Field(default=5, description="Unity's quality level.")
    time_scale: Float32 = Field(default=20.0, gt=0, description="Unity's Time.timeScale.")
    target_frame_rate: Int32 = Field(
        default=-1, description="Unity's Application.targetFrameRate; -1 is no limit."
    )
    capture_frame_rate: Int32 = Field(default=60, description="Unity's Time.captureFramerate.")
    no_graphics: bool = Field(default=False, description="Render nothing; cameras go blank.")
    no_graphics_monitor: bool = Field(default=False, description="Render in the first player only.")


class CheckpointSettings(Section):
    place = "under checkpoint_settings"

    run_id: str = Field(default="ppo", description="The run's folder in the results folder.")
    results_dir: str = Field(default="results", description="The results folder.")
    resume: bool = Field(default=False, description="Continue the run from its last checkpoint.")
    force: bool = Field(default=False, description="Start afresh in a run folder that exists.")
    initialize_from: str | None = Field(
        default=None, description="Start at step 0 with the weights of this run id."
    )
    inference: bool = Field(default=False, description="Play without learning.")
    load_model: bool = Field(default=False, description="Deprecated: use resume.")
    train_model: bool = Field(default=False, description="Deprecated: training is the default.")

    @property
    def folder(self) -> Path:
        return Path(self.results_dir).expanduser() / self.run_id

    @field_validator("run_id")
    @classmethod
    def _check_stays_in_results(cls, run_id: str) -> str:
        path = PureWindowsPath(run_id)  # knows both kinds of slash, and drives
        names_a_folder = path.parts and all(part.strip(". ") for part in path.parts)
        if path.anchor or not names_a_folder or "\0" in run_id:
            raise ValueError(
                f"{run_id!r} does not name a folder inside the results folder. "
                "Use a plain name, and --results-dir to put the results elsewhere."
            )
        return run_id

    @model_validator(mode="wrap")
    @classmethod
    def _read_deprecated_keys(cls, data: Any, read: Callable[[Any], Self]) -> Self:
        settings = read(data)
        if settings.load_model:
            logger.warning("--load and load_model are deprecated. Use --resume.")
            settings = read(dict(data, resume=True, load_model=False))
        if settings.train_model:
            logger.warning("--train and train_model are deprecated: training is the default.")
        return settings


class TorchSettings(Section):
    """The choice of device, under the section name that ML-Agents gave it."""

    place = "under torch_settings"
    tolerates_unknown_keys = True

    device: str | None = Field(
        default=None, description="cpu, cuda or cuda:N. Without it, a GPU if there is one."
    )

    @field_validator("device")
    @classmethod
    def _read_device(cls, device: str | None) -> str | None:
        if device is None:
            return None
        if not re.fullmatch(r"(cpu|cuda|gpu|mps|xpu)(:[0-9]+)?", device.lower()):
            raise ValueError(f"{device!r} is not a device. Use cpu, cuda or cuda:N.")
        return device.lower()
