"""Self-play: one team learns at a time, against earlier versions of the others."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from brainforge.config.sections.behavior import SelfPlaySettings
from brainforge.trainers.acting.collector import PolicySlot
from brainforge.trainers.acting.network_policy import NetworkPolicy
from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from brainforge.trainers.data.rollout_buffer import RolloutBuffer

_OPPONENT_BLOCK = 1024


def rating_change(own: float, opponent: float, result: float) -> float:
    """Return the change of an Elo rating, with K = 1.

    `result` is 1 for a win, 0.5 for a draw and 0 for a loss.
    """
    return result - 1 / (1 + 10 ** ((opponent - own) / 400))


@dataclass(eq=False)
class Rating:
    """An Elo rating. Matches that are under way refer to it, so it may outlive its snapshot."""

    value: float


class Snapshot(NamedTuple):
    weights: list[np.ndarray]
    rating: Rating


class Opponent:
    """Plays one team while it is not learning. Its steps are counted, and then dropped."""

    def __init__(self, learner: NetworkPolicy, seed: int) -> None:
        self.rating = Rating(0.0)  # that of the weights that it plays with
        self.policy = NetworkPolicy(
            learner.model,
            learner.actor,
            seed,
            has_own_weights=True,
            only_plays=True,
            hyperparameters=learner.hyperparameters,
        )
        self.buffer = RolloutBuffer(_OPPONENT_BLOCK)
        self.slot = PolicySlot(self.policy, self.buffer)


class SelfPlay:
    """Holds one behaviour's snapshots and ratings, and an opponent for each of its teams."""

    def __init__(self, settings: SelfPlaySettings, learner: NetworkPolicy, seed: int) -> None:
        self._settings, self._learner, self._actor = settings, learner, learner.actor
        self._random = np.random.default_rng(seed)
        self.rating = Rating(settings.initial_elo)
        self.opponents: dict[int, Opponent] = {}
        self.snapshots: list[Snapshot] = []  # oldest first
        self._saved_at = self._team_changed_at = self._opponent_steps = 0

    def join(self, team: int) -> None:
        if not self.snapshots:
            self._take_snapshot()
        self.opponents[team] = Opponent(self._learner, int(self._random.integers(2**31)))
        self._choose(self.opponents[team])

    def advance(self, step: int) -> None:
        """Take a snapshot, and swap the opponents, if either is due."""
        if step - self._saved_at > self._settings.save_steps:
            self._saved_at = step
            self._take_snapshot()
        buffers = [opponent.buffer for opponent in self.opponents.values()]
        pending = sum(buffer.pending_steps for buffer in buffers)
        is_due = self._opponent_steps + pending > self._settings.swap_steps
        if is_due or pending > _OPPONENT_BLOCK:
            self._opponent_steps += pending
            for buffer in buffers:
                if buffer.pending_steps:
                    buffer.take_block()
        if is_due:
            self.swap()

    def swap(self) -> None:
        self._opponent_steps = 0
        for opponent in self.opponents.values():
            self._choose(opponent)

    def is_team_change_due(self, step: int) -> bool:
        return step - self._team_changed_at > self._settings.team_change

    def restart_team_count(self, step: int) -> None:
        self._team_changed_at = step

    def state(self) -> dict[str, Any]:
        header = {
            "elo": self.rating.value,
            "ratings": [snapshot.rating.value for snapshot in self.snapshots],
            "saved_at": self._saved_at,
            "team_changed_at": self._team_changed_at,
        }
        return {"self_play": header} | {
            f"snapshot_{number}/{variable.path}": array
            for number, snapshot in enumerate(self.snapshots)
            for variable, array in zip(self._actor.variables, snapshot.weights, strict=True)
        }

    def restore(self, checkpoint: Checkpoint) -> None:
        if not (saved := checkpoint.state.get("self_play")):  # It may have been added since.
            return
        self.rating.value = saved["elo"]
        self._saved_at, self._team_changed_at = saved["saved_at"], saved["team_changed_at"]
        paths = [variable.path for variable in self._actor.variables]
        for number, elo in list(enumerate(saved["ratings"]))[-self._settings.window :]:
            weights = [checkpoint.arrays[f"snapshot_{number}/{path}"] for path in paths]
            self.snapshots.append(Snapshot(weights, Rating(elo)))

    def _take_snapshot(self) -> None:
        self.snapshots.append(Snapshot(self._current_weights(), Rating(self.rating.value)))
        if len(self.snapshots) > self._settings.window:
            oldest = self.snapshots.pop(0)
            for opponent in self.opponents.values():
                if opponent.rating is oldest.rating:
                    self._choose(opponent)

    def _choose(self, opponent: Opponent) -> None:
        if self._random.random() < self._settings.play_against_latest_model_ratio:
            weights, opponent.rating = self._current_weights(), self.rating
        else:
            weights, opponent.rating = self.snapshots[self._random.integers(len(self.snapshots))]
        opponent.policy.set_weights(weights)

    def _current_weights(self) -> list[np.ndarray]:
        """Return the policy's weights, since the actor's own may be in the middle of an update."""
        return self._learner.weights()[: len(self._actor.variables)]
