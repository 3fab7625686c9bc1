"""Self-play: one team learns at a time, against earlier versions of the others."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from brainforge.config.settings import SelfPlaySettings
from brainforge.models.learning_model import LearningModel
from brainforge.models.networks import Actor
from brainforge.trainers.acting.collector import PolicySlot
from brainforge.trainers.acting.network_policy import Policy
from brainforge.trainers.data.rollout_buffer import RolloutBuffer

LATEST = -1  # in place of a snapshot's number: the policy as it was at the last swap
_OPPONENT_BLOCK = 1024


def rating_change(own: float, opponent: float, result: float) -> float:
    """Elo's, with K = 1. `result` is 1 for a win, 0.5 for a draw and 0 for a loss."""
    return result - 1 / (1 + 10 ** ((opponent - own) / 400))


@dataclass
class Record:
    """What a checkpoint keeps of one behaviour's self-play, besides the snapshots."""

    elo: float
    ratings: list[float] = field(default_factory=list)  # of the snapshots, oldest first
    saved_at: int = 0
    team_changed_at: int = 0


class Opponent:
    """Plays one team while it is not learning. Its steps are counted, and then dropped."""

    def __init__(self, model: LearningModel, actor: Actor, seed: int) -> None:
        self.snapshot = LATEST
        policy = Policy(model, actor, seed, has_own_weights=True, only_plays=True)
        self.seat = PolicySlot(policy, RolloutBuffer(_OPPONENT_BLOCK), None)


class SelfPlay:
    """One behaviour's pool of snapshots, its rating, and its teams' opponents."""

    def __init__(self, settings: SelfPlaySettings, learner: Policy, seed: int) -> None:
        self._settings, self._learner = settings, learner
        self._model, self._actor = learner.model, learner.actor
        self._random = np.random.default_rng(seed)
        self.record = Record(settings.initial_elo)
        self.opponents: dict[int, Opponent] = {}
        self._snapshots: list[list[np.ndarray]] = []
        self._opponent_steps = 0

    def join(self, team: int) -> None:
        if not self._snapshots:
            self._take_snapshot()
        self.opponents[team] = Opponent(self._model, self._actor, int(self._random.integers(2**31)))
        self._choose(self.opponents[team])

    def advance(self, step: int) -> None:
        if step - self.record.saved_at > self._settings.save_steps:
            self.record.saved_at = step
            self._take_snapshot()
        recorders = [opponent.seat.recorder for opponent in self.opponents.values()]
        pending = sum(recorder.pending_steps for recorder in recorders)
        is_due = self._opponent_steps + pending > self._settings.swap_steps
        if is_due or pending > _OPPONENT_BLOCK:
            self._opponent_steps += pending
            for recorder in recorders:
                if recorder.pending_steps:
                    recorder.take_block()
        if is_due:
            self.swap()

    def swap(self) -> None:
        self._opponent_steps = 0
        for opponent in self.opponents.values():
            self._choose(opponent)

    def is_done_learning(self, step: int) -> bool:
        """Whether it is the next team's turn. If so, the count starts again."""
        if is_done := step - self.record.team_changed_at > self._settings.team_change:
            self.record.team_changed_at = step
        return is_done

    def rating(self, opponent: Opponent) -> float:
        return (
            self.record.elo
            if opponent.snapshot == LATEST
            else self.record.ratings[opponent.snapshot]
        )

    def rate(self, opponent: Opponent, change: float) -> None:
        if opponent.snapshot == LATEST:
            self.record.elo += change
        else:
            self.record.ratings[opponent.snapshot] += change

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        paths = [variable.path for variable in self._actor.variables]
        return asdict(self.record), {
            f"snapshot_{number}/{path}": array
            for number, snapshot in enumerate(self._snapshots)
            for path, array in zip(paths, snapshot, strict=True)
        }

    def restore(self, record: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        self.record, variables = Record(**record), self._actor.variables
        numbers = range(len(self.record.ratings))[-self._settings.window :]
        self._snapshots = [[arrays[f"snapshot_{n}/{v.path}"] for v in variables] for n in numbers]
        self.record.ratings = [self.record.ratings[number] for number in numbers]

    def _take_snapshot(self) -> None:
        self._snapshots.append(self._weights_now())
        self.record.ratings.append(self.record.elo)
        if len(self._snapshots) > self._settings.window:
            del self._snapshots[0], self.record.ratings[0]
            for opponent in self.opponents.values():
                if opponent.snapshot == 0:
                    self._choose(opponent)
                elif opponent.snapshot != LATEST:
                    opponent.snapshot -= 1

    def _choose(self, opponent: Opponent) -> None:
        if self._random.random() < self._settings.play_against_latest_model_ratio:
            opponent.snapshot, weights = LATEST, self._weights_now()
        else:
            opponent.snapshot = int(self._random.integers(len(self._snapshots)))
            weights = self._snapshots[opponent.snapshot]
        opponent.seat.policy.adopt(weights)

    def _weights_now(self) -> list[np.ndarray]:
        """The policy's, since the actor's own may be in the middle of an update."""
        return self._learner.weights()[: len(self._actor.variables)]
