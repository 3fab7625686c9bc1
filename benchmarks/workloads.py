"""The rows of the speed table: shapes for the player, and official settings for the trainers."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from brainforge.unity_envs.scenes.scene import Behavior, Sensor


class BorrowedKeys(NamedTuple):
    """Keys to copy from another official config, with dots between their levels."""

    config: str
    keys: tuple[str, ...]


@dataclass(frozen=True)
class Workload:
    """One row of the speed table."""

    config: str  # A file among the official configs.
    behavior: Behavior  # Named as in that file.
    agents: int
    steps: int  # About how long a run is. Chosen to take the official trainer half a minute.
    overrides: dict[str, Any] = field(default_factory=dict)  # By dotted key. None removes it.
    borrowed: BorrowedKeys | None = None
    official_row: str | None = None  # What to compare with, if the official trainer lacks this.

    @property
    def learning_agents(self) -> int:
        return self.agents // len(self.behavior.teams)


def vectors(*sizes: int) -> tuple[Sensor, ...]:
    return tuple(Sensor(f"Vector{index}", (size,)) for index, size in enumerate(sizes))


def buffer_of(steps: int) -> dict[str, Any]:
    """Shorten the buffer, which fits more updates into a run at the same work per step."""
    return {"hyperparameters.buffer_size": steps}


def like_sac(trainer_type: str) -> Workload:
    overrides = {"trainer_type": trainer_type, "hyperparameters.init_entcoef": None}
    return replace(SAC, overrides=overrides, official_row="sac")


def ball_with(steps: int, **shapes: Any) -> Workload:
    return replace(BALL, steps=steps, behavior=replace(BALL.behavior, **shapes))


BALL = Workload(
    "ppo/3DBall.yaml", Behavior("3DBall", vectors(8), continuous_size=2), agents=12, steps=144_000
)
SAC = replace(BALL, config="sac/3DBall.yaml", steps=72_000)
SELF_PLAY = BorrowedKeys("poca/SoccerTwos.yaml", ("self_play",))
IMITATION = BorrowedKeys("imitation/PushBlock.yaml", ("reward_signals.gail", "behavioral_cloning"))
CURIOSITY = BorrowedKeys("ppo/Pyramids.yaml", ("reward_signals.curiosity",))
FEW_ENTITIES = Sensor("Buffer", (6, 3))  # as in the reference player
TILES = Sensor("Buffer", (20, 23))  # as in Sorter

HEADLINE = ("ball", "crowd", "rays", "walker", "hallway", "pixels", "sac")
"""The rows whose ratios make the geometric mean."""

WORKLOADS = {
    "ball": BALL,
    "crowd": replace(
        BALL,
        agents=256,
        steps=327_680,
        overrides={"hyperparameters.batch_size": 1024} | buffer_of(20480),
    ),
    "rays": Workload(
        "ppo/PushBlock.yaml",
        Behavior("PushBlock", vectors(105, 105), branch_sizes=(7,)),
        agents=32,
        steps=49_152,
    ),
    "walker": Workload(
        "ppo/Walker.yaml",
        Behavior("Walker", vectors(243), continuous_size=39),
        agents=10,
        steps=40_960,
    ),
    "hallway": Workload(
        "ppo/Hallway.yaml",
        Behavior("Hallway", vectors(105, 3), branch_sizes=(5,)),
        agents=16,
        steps=24_576,
    ),
    "pixels": Workload(
        "ppo/GridWorld.yaml",
        Behavior("GridWorld", (Sensor("Camera", (64, 84, 3), png=True),), branch_sizes=(5,)),
        agents=9,
        steps=7_168,
    ),
    "sac": SAC,
    "ddpg": like_sac("ddpg"),
    "td3": like_sac("td3"),
    "naf": like_sac("naf"),
    "poca": replace(
        ball_with(32_768, group_size=3), overrides={"trainer_type": "poca"} | buffer_of(2048)
    ),
    "poca-large": Workload(
        "poca/DungeonEscape.yaml",
        Behavior("DungeonEscape", vectors(120, 1), branch_sizes=(7,), group_size=3),
        agents=36,
        steps=20_480,
        overrides=buffer_of(2048),
    ),
    "self-play": replace(ball_with(48_000, rivals=("3DBall",)), agents=24, borrowed=SELF_PLAY),
    "self-play-large": Workload(
        BALL.config,
        Behavior("3DBall", vectors(264, 72), branch_sizes=(3, 3, 3), rivals=("3DBall",)),
        agents=32,
        steps=24_000,
        borrowed=SELF_PLAY,
    ),
    "gail": replace(BALL, steps=48_000, borrowed=IMITATION),
    "gail-large": Workload(
        IMITATION.config,
        Behavior("PushBlock", vectors(105, 105), branch_sizes=(7,)),
        agents=32,
        steps=40_960,
    ),
    "curiosity": replace(BALL, steps=32_768, overrides=buffer_of(2048), borrowed=CURIOSITY),
    "curiosity-large": Workload(
        CURIOSITY.config,
        Behavior("Pyramids", vectors(56, 56, 56, 4), branch_sizes=(5,)),
        agents=16,
        steps=16_384,
    ),
    "attention": replace(
        ball_with(24_576, sensors=(FEW_ENTITIES, *vectors(8))), overrides=buffer_of(2048)
    ),
    "attention-large": Workload(
        "ppo/Sorter_curriculum.yaml",
        Behavior("Sorter", (TILES, *vectors(10, 8)), branch_sizes=(3, 3, 3)),
        agents=16,
        steps=12_288,
        overrides=buffer_of(2048),
    ),
}
