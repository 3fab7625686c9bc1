"""A behaviour's reward signals, as columns. Each has its own value head and gamma."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from brainforge.config.settings import (
    CuriositySettings,
    GAILSettings,
    LearnedSignalSettings,
    RewardSignalSettings,
    SignalSettings,
)
from brainforge.models.columns import Choices, Inputs
from brainforge.models.learning_model import LearningModel
from brainforge.models.networks import Actor
from brainforge.models.target import trainable_weights
from brainforge.trainers.data.demonstrations import Demonstrations
from brainforge.trainers.data.experience import NO_ROW, Experience, take
from brainforge.trainers.optimization.losses import Figures
from brainforge.trainers.optimization.optimizer import Optimizer, variables_of
from brainforge.trainers.rewards.curiosity import Curiosity
from brainforge.trainers.rewards.custom import build_signal
from brainforge.trainers.rewards.gail import GAIL
from brainforge.trainers.rewards.pairs import LearnedSignal, Pairs
from brainforge.trainers.rewards.rnd import RND
from brainforge.trainers.runtime.gradient_steps import GradientSteps
from brainforge.trainers.runtime.row_function import RowFunction

_MINIBATCHES_TOGETHER = 32


class Outcomes(NamedTuple):
    """Steps as an algorithm holds them."""

    before: Inputs
    choices: Choices
    after: Inputs
    rewards: Any  # the game's
    terminal: Any
    is_step: Any

    @staticmethod
    def of(block: Experience, rows: np.ndarray) -> "Outcomes":
        inputs, onward = block.inputs._replace(memories={}), block.next_row[rows]
        return Outcomes(
            *take((inputs, block.choices), rows),
            take(inputs, onward),
            block.rewards[rows],
            block.terminal[onward],
            (rows != NO_ROW).astype(np.float32),
        )


class _Learner(NamedTuple):
    signal: LearnedSignal
    model: LearningModel
    optimizer: Optimizer
    learning_rate: float


class Signals:
    """Serves any algorithm: it calls `take_in` for each block and `learn` when that is due."""

    def __init__(
        self,
        model: LearningModel,
        actor: Actor,
        signals: Mapping[str, RewardSignalSettings],
        seed: int,
        load_demos: Callable[[str], Demonstrations],
    ) -> None:
        self._actor, self._random = actor, np.random.default_rng([seed, 1])
        self._learners = {
            name: _learner(name, settings, model, load_demos)
            for name, settings in signals.items()
            if isinstance(settings, LearnedSignalSettings)
        }
        self._trained = [
            learner
            for learner in self._learners.values()
            if trainable_weights(*learner.signal.networks)
        ]
        self.names = list(signals)
        self.gammas = np.array([signal.gamma for signal in signals.values()], np.float32)
        self.strengths = np.array([signal.strength for signal in signals.values()], np.float32)
        self.endless = np.array(
            [name in self._learners and self._learners[name].signal.is_endless for name in signals]
        )
        self.variables = [
            variable
            for learner in self._learners.values()
            for variable in variables_of(*learner.signal.networks, learner.optimizer)
        ]
        self._block_rewards = RowFunction(self.rewards, longest=256)
        self._steps = GradientSteps(self._step, _MINIBATCHES_TOGETHER)

    @property
    def has_networks(self) -> bool:
        return bool(self._trained)

    def tags(self, what: str) -> list[str]:
        return [f"Policy/{name.capitalize()} {what}" for name in self.names]

    def rewards(self, outcomes: Outcomes) -> tf.Tensor:
        """[B, signals], before `strengths`."""
        columns = dict.fromkeys(self.names, outcomes.rewards)
        for name, learner in self._learners.items():
            columns[name] = learner.signal.reward(self._pairs(outcomes))
            if name == "curiosity":  # Until it has learned, its surprise is only noise.
                columns[name] *= tf.cast(learner.optimizer.steps > 0, tf.float32)
        return tf.stop_gradient(tf.stack(list(columns.values()), axis=1))

    def take_in(self, block: Experience) -> tuple[np.ndarray, Figures]:
        """Updates the normalisers. Returns the rewards [rows, signals], before `strengths`."""
        if not self._learners:
            return block.rewards[:, np.newaxis], {}
        steps = block.steps
        for learner in self._learners.values():
            learner.model.senses.update(block.inputs.observations, steps)
        rewards = np.zeros((len(block.rewards), len(self.names)), np.float32)
        rewards[steps] = self._block_rewards(Outcomes.of(block, steps))
        if not (episodes := np.count_nonzero(block.done)):
            return rewards, {}
        per_episode = zip(
            self.tags("Reward"), rewards.sum(axis=0) * self.strengths / episodes, strict=True
        )
        return rewards, {tag: total for tag, total in per_episode if "Extrinsic" not in tag}

    def learn(self, gather: Callable[[np.ndarray], Outcomes], rows: np.ndarray) -> Figures:
        """One gradient step of each signal for each minibatch of `rows`."""
        if not self._trained:
            return {}

        def gather_and_draw(rows: np.ndarray) -> tuple[Outcomes, list]:
            outcomes = gather(rows)
            signals = (learner.signal for learner in self._trained)
            return outcomes, [s.draw(outcomes.rewards.shape, self._random) for s in signals]

        return self._steps(gather_and_draw, rows, ())

    def _step(self, minibatch: tuple[Outcomes, list], _: tuple) -> Figures:
        outcomes, draws = minibatch
        figures: Figures = {}
        for learner, drawn in zip(self._trained, draws, strict=True):
            with tf.GradientTape() as tape:
                loss, own = learner.signal.loss(self._pairs(outcomes), outcomes.is_step, drawn)
            learner.optimizer.minimize(loss, tape, learner.learning_rate)
            figures |= own
        return figures

    def _pairs(self, outcomes: Outcomes) -> Pairs:
        action = self._actor.describe(outcomes.choices)
        return Pairs(outcomes.before, action, outcomes.after, outcomes.terminal)


def _learner(
    name: str,
    settings: LearnedSignalSettings,
    policy_model: LearningModel,
    load_demos: Callable[[str], Demonstrations],
) -> _Learner:
    model = policy_model.beside(name, settings.network_settings)
    signal: LearnedSignal
    match settings:
        case CuriositySettings():
            signal = Curiosity(model, settings)
        case GAILSettings():
            signal = GAIL(model, settings, load_demos(settings.demo_path))
        case SignalSettings():
            signal = build_signal(name, model, settings)
        case _:
            signal = RND(model)
    return _Learner(
        signal, model, Optimizer(f"{name}_adam", signal.networks), settings.learning_rate
    )
