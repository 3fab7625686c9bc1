"""Self-play: one team learns at a time, against earlier versions of the others."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from brainforge.config.sections.behavior import SelfPlaySettings
from brainforge.trainers.acting.collector import PolicySlot
from brainforge.trainers.acting.network_policy import NetworkPolicy
from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from brainforge.trainers.data.rollout_buffer import RolloutBuffer

LATEST = -1
"""In place of a snapshot's number, this means the policy as it was at the last swap."""
_OPPONENT_BLOCK = 1024


def rating_change(own: float, opponent: float, result: float) -> float:
    """Return the change of an Elo rating, with K = 1.

    `result` is 1 for a win, 0.5 for a draw and 0 for a loss.
    """
    return result - 1 / (1 + 10 ** ((opponent - own) / 400))


@dataclass
class SelfPlayState:
    """The ratings and counters that a checkpoint keeps, besides the snapshots."""

    elo: float
    ratings: list[float] = field(default_factory=list)  # of the snapshots, oldest first
    saved_at: int = 0
    team_changed_at: int = 0


class Opponent:
    """Plays one team while it is not learning. Its steps are counted, and then dropped."""

    def __init__(self, learner: NetworkPolicy, seed: int) -> None:
        self.snapshot = LATEST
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
        self._state = SelfPlayState(settings.initial_elo)
        self.opponents: dict[int, Opponent] = {}
        self._snapshots: list[list[np.ndarray]] = []
        self._opponent_steps = 0

    @property
    def elo(self) -> float:
        return self._state.elo

    def join(self, team: int) -> None:
        if not self._snapshots:
            self._take_snapshot()
        self.opponents[team] = Opponent(self._learner, int(self._random.integers(2**31)))
        self._choose(self.opponents[team])

    def advance(self, step: int) -> None:
        """Take a snapshot, and swap the opponents, if either is due."""
        if step - self._state.saved_at > self._settings.save_steps:
            self._state.saved_at = step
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
        return step - self._state.team_changed_at > self._settings.team_change

    def restart_team_count(self, step: int) -> None:
        self._state.team_changed_at = step

    def rating(self, snapshot: int) -> float:
        return self._state.elo if snapshot == LATEST else self._state.ratings[snapshot]

    def change_rating(self, snapshot: int, change: float) -> None:
        if snapshot == LATEST:
            self._state.elo += change
        else:
            self._state.ratings[snapshot] += change

    def state(self) -> dict[str, Any]:
        return {"self_play": asdict(self._state)} | {
            f"snapshot_{number}/{variable.path}": array
            for number, snapshot in enumerate(self._snapshots)
            for variable, array in zip(self._actor.variables, snapshot, strict=True)
        }

    def restore(self, checkpoint: Checkpoint) -> None:
        if not (saved := checkpoint.state.get("self_play")):  # It may have been added since.
            return
        self._state, arrays = SelfPlayState(**saved), checkpoint.arrays
        numbers = range(len(self._state.ratings))[-self._settings.window :]
        self._state.ratings = [self._state.ratings[number] for number in numbers]
        paths = [variable.path for variable in self._actor.variables]
        self._snapshots = [[arrays[f"snapshot_{n}/{path}"] for path in paths] for n in numbers]

    def _take_snapshot(self) -> None:
        self._snapshots.append(self._current_weights())
        self._state.ratings.append(self._state.elo)
        if len(self._snapshots) > self._settings.window:
            del self._snapshots[0], self._state.ratings[0]
            for opponent in self.opponents.values():
                if opponent.snapshot == 0:
                    self._choose(opponent)
                elif opponent.snapshot != LATEST:
                    opponent.snapshot -= 1

    def _choose(self, opponent: Opponent) -> None:
        if self._random.random() < self._settings.play_against_latest_model_ratio:
            opponent.snapshot, weights = LATEST, self._current_weights()
        else:
            opponent.snapshot = int(self._random.integers(len(self._snapshots)))
            weights = self._snapshots[opponent.snapshot]
        opponent.policy.set_weights(weights)

    def _current_weights(self) -> list[np.ndarray]:
        """Return the policy's weights, since the actor's own may be in the middle of an update."""
        return self._learner.weights()[: len(self._actor.variables)]
