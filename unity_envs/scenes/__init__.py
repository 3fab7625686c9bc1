"""Learning tasks in NumPy, played over Unity's protocol so that training runs without Unity."""

from brainforge.unity_envs.scenes.ball import Ball
from brainforge.unity_envs.scenes.catch import Catch
from brainforge.unity_envs.scenes.duel import Duel
from brainforge.unity_envs.scenes.escape import Escape
from brainforge.unity_envs.scenes.labyrinth import Labyrinth
from brainforge.unity_envs.scenes.maze import Maze
from brainforge.unity_envs.scenes.recall import Recall
from brainforge.unity_envs.scenes.scene import Scene

SCENES: dict[str, type[Scene]] = {
    "ball": Ball,
    "catch": Catch,
    "duel": Duel,
    "escape": Escape,
    "labyrinth": Labyrinth,
    "maze": Maze,
    "recall": Recall,
}
