"""Combines a behaviour's reward signals into columns, each with its own value head and gamma."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import optree
import tensorflow as tf

from brainforge.config.sections import reward_signals
from brainforge.models.columns import Inputs
from brainforge.models.learning_model import LearningModel
from brainforge.models.networks import Actor
from brainforge.models.target import trainable_weights
from brainforge.trainers.data.demonstrations import DemoLoader
from brainforge.trainers.data.experience import EpisodeSums, Experience, Transitions
from brainforge.trainers.optimization.losses import Figures
from brainforge.trainers.optimization.optimizer import Optimizer, variables_of
from brainforge.trainers.rewards.base import LearnedSignal, Pairs, build_signal
from brainforge.trainers.rewards.curiosity import Curiosity
from brainforge.trainers.rewards.gail import GAIL
from brainforge.trainers.rewards.rnd import RND
from brainforge.trainers.runtime.gradient_steps import GradientSteps
from brainforge.trainers.runtime.row_function import RowFunction

_MINIBATCHES_TOGETHER = 32


class _Learned(NamedTuple):
    signal: LearnedSignal
    model: LearningModel
    optimizer: Optimizer
    learning_rate: float


class Signals:
    """Holds a behaviour's signals. An algorithm calls `take_in` for each block, then `learn`."""

    def __init__(
        self,
        model: LearningModel,
        actor: Actor,
        signals: Mapping[str, reward_signals.RewardSignalSettings],
        seed: int,
        load_demos: DemoLoader,
    ) -> None:
        self._actor, self._random = actor, np.random.default_rng([seed, 1])
        self._learned = {
            name: _build(name, settings, model.beside(name, settings.network_settings), load_demos)
            for name, settings in signals.items()
            if isinstance(settings, reward_signals.LearnedSignalSettings)
        }
        self.names = list(signals)
        self.gammas = np.array([signal.gamma for signal in signals.values()], np.float32)
        self.strengths = np.array([signal.strength for signal in signals.values()], np.float32)
        endless = [name for name, learned in self._learned.items() if learned.signal.is_endless]
        self.endless = np.isin(self.names, endless)
        self.variables, self._trained = [], []
        for learned in self._learned.values():
            self.variables += variables_of(*learned.signal.networks, learned.optimizer)
            if trainable_weights(*learned.signal.networks):
                self._trained.append(learned)
        self.has_networks = bool(self._trained)
        self._block_rewards = RowFunction(self._rewards_by_row, longest=256)
        self._episode_sums = EpisodeSums(decay=1.0)
        self._steps = GradientSteps(self._step, _MINIBATCHES_TOGETHER)

    def tags(self, what: str) -> list[str]:
        return [f"Policy/{name.capitalize()} {what}" for name in self.names]

    def rewards(self, transitions: Transitions) -> tf.Tensor:
        """Return the rewards [B, signals], before they are multiplied by `strengths`."""
        columns = dict.fromkeys(self.names, transitions.rewards)
        for name, learned in self._learned.items():
            columns[name] = learned.signal.reward(self._pairs(transitions))
            if name == "curiosity":  # Until it has learned, its surprise is only noise.
                columns[name] *= tf.cast(learned.optimizer.steps > 0, tf.float32)
        return tf.stop_gradient(tf.stack(list(columns.values()), axis=1))

    def take_in(self, block: Experience) -> tuple[np.ndarray, Figures]:
        """Update the normalisers, and return the rewards [rows, signals] before `strengths`."""
        if not self._learned:
            return block.rewards[:, np.newaxis], {}
        steps = block.steps
        for learned in self._learned.values():
            learned.model.senses.update(block.inputs.observations, steps)
        rewards = np.zeros((len(block.rewards), len(self.names)), np.float32)
        both = Transitions.of(block, steps)
        rewards[steps] = self._block_rewards(both._replace(inputs=both.before), both.after)
        returns = self._episode_sums(block, rewards)[block.done & (block.ages > 0)] * self.strengths
        by_signal = zip(self.tags("Reward"), returns.T, strict=True)
        return rewards, {tag: each for tag, each in by_signal if "Extrinsic" not in tag}

    def learn(self, gather: Callable[[np.ndarray], Transitions], rows: np.ndarray) -> Figures:
        """Take one gradient step of each signal for each minibatch of `rows`."""
        if not self._trained:
            return {}

        def gather_and_draw(rows: np.ndarray) -> tuple[Transitions, list]:
            transitions = gather(rows)
            signals = (learned.signal for learned in self._trained)
            return transitions, [s.draw(transitions.rewards.shape, self._random) for s in signals]

        return self._steps(gather_and_draw, rows, ())

    def _step(self, minibatch: tuple[Transitions, list], _: tuple) -> Figures:
        steps, draws = minibatch
        figures: Figures = {}
        for learned, drawn in zip(self._trained, draws, strict=True):
            with tf.GradientTape() as tape:
                loss, own = learned.signal.loss(self._pairs(steps), steps.is_step, drawn)
            learned.optimizer.minimize(loss, tape, learned.learning_rate)
            figures |= own
        return figures

    def _rewards_by_row(self, steps: Transitions, after: Inputs) -> tf.Tensor:
        """Rejoin the inputs, which were split because a `RowFunction` needs equal lengths."""
        inputs = optree.tree_map(lambda *halves: tf.concat(halves, axis=0), steps.inputs, after)
        return self.rewards(steps._replace(inputs=inputs))

    def _pairs(self, steps: Transitions) -> Pairs:
        action = self._actor.describe(steps.choices)
        return Pairs(before=steps.before, action=action, after=steps.after, terminal=steps.terminal)


def _build(
    name: str,
    settings: reward_signals.LearnedSignalSettings,
    model: LearningModel,
    load_demos: DemoLoader,
) -> _Learned:
    signal: LearnedSignal
    match settings:
        case reward_signals.CuriositySettings():
            signal = Curiosity(model, settings)
        case reward_signals.GAILSettings():
            signal = GAIL(model, settings, load_demos(settings.demo_path))
        case reward_signals.SignalSettings():
            signal = build_signal(name, model, settings)
        case _:
            signal = RND(model)
    optimizer = Optimizer(f"{name}_adam", signal.networks)
    return _Learned(signal, model, optimizer, settings.learning_rate)
