"""The actor of each algorithm, which can so be built without its critics and buffers."""

from brainforge.config.sections.hyperparameters import (
    ExploringSettings,
    Hyperparameters,
    PPOSettings,
    SACSettings,
)
from brainforge.models.layers.heads import DeterministicHead, SquashedHead
from brainforge.models.learning_model import LearningModel
from brainforge.models.networks import Actor


def actor_for(model: LearningModel, settings: Hyperparameters) -> Actor:
    match settings:
        case PPOSettings(deviation=deviation, initial_deviation=start):
            return model.actor(deviation=deviation, initial_deviation=start)
        case SACSettings():
            return model.actor(SquashedHead)
        case ExploringSettings():
            return model.actor(DeterministicHead)
    return model.actor()
