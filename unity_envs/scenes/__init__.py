"""Plays learning tasks in NumPy over Unity's protocol, so that training runs without Unity."""

from brainforge.unity_envs.scenes.scene import Scene
from brainforge.unity_envs.scenes.tasks.ball import Ball
from brainforge.unity_envs.scenes.tasks.catch import Catch
from brainforge.unity_envs.scenes.tasks.duel import Duel
from brainforge.unity_envs.scenes.tasks.escape import Escape
from brainforge.unity_envs.scenes.tasks.labyrinth import Labyrinth
from brainforge.unity_envs.scenes.tasks.maze import Maze
from brainforge.unity_envs.scenes.tasks.recall import Recall

SCENES: dict[str, type[Scene]] = {
    "ball": Ball,
    "catch": Catch,
    "duel": Duel,
    "escape": Escape,
    "labyrinth": Labyrinth,
    "maze": Maze,
    "recall": Recall,
}
