"""Writes an actor as a dense JSON policy, or says what would make it fit the format."""

import json
from typing import Any

import keras
import numpy as np

from brainforge.config.errors import UserError
from brainforge.config.json_policy.output_heads import OutputRows, output_rows, plain_heads
from brainforge.models.inputs import CLIP, is_goal
from brainforge.models.json_policy.importer import BernoulliLogits, ImportedModel
from brainforge.models.layers.factory import flatten_chains
from brainforge.models.layers.heads import SAMPLE_RANGE, ClippedHead
from brainforge.models.learning_model import LearningModel
from brainforge.models.networks import Actor


def export_json(model: LearningModel, actor: Actor, name: str, training: str) -> bytes:
    """Return the actor as a JSON file. An imported policy keeps all its keys, even `name`."""
    if isinstance(model, ImportedModel):
        document = _updated_document(model, actor)
    else:
        _check_fits(model, actor)
        document = {"name": name, "training": training, **_new_document(model, actor)}
    # A lone surrogate can only have come from a JSON escape, so it is written as that escape.
    return f"{json.dumps(document, ensure_ascii=False)}\n".encode(errors="backslashreplace")


def _updated_document(model: ImportedModel, actor: Actor) -> dict[str, Any]:
    document = json.loads(model.file.content)
    for written, layer in zip(document["layers"], _layers(actor, model.rows, 1.0), strict=True):
        for key, numbers in layer.items():
            # An unchanged weight keeps the file's digits, which float32 may have rounded.
            is_same = np.array(written[key], np.float32) == numbers
            versions = zip(is_same, written[key], _decimals(numbers), strict=True)
            written[key] = [old if same else new for same, old, new in versions]
    return document


def _new_document(model: LearningModel, actor: Actor) -> dict[str, Any]:
    actions, scalers = model.spec.action_spec, actor.body.encoder.senses.scalers
    heads = model.settings.heads or plain_heads(actions)
    layers = _layers(actor, output_rows(heads, actions, "in the YAML"), SAMPLE_RANGE)
    width = sum(sensor.shape[0] for sensor in model.spec.observation_specs)
    document = {"inputDim": width, "inputMean": [0.0] * width, "inputStd": [1.0] * width}
    if model.settings.normalize:
        document["inputMean"] = _decimals(np.concatenate([s.mean.numpy() for s in scalers]))
        document["inputStd"] = _decimals(np.concatenate([s.deviation.numpy() for s in scalers]))
        document["inputClip"] = CLIP
    if actor.head:
        document["rl"] = {"actionClip": 1}
    return document | {
        "heads": [head.model_dump(exclude_none=True) for head in heads],
        "layers": [{key: _decimals(numbers) for key, numbers in one.items()} for one in layers],
    }


def _layers(actor: Actor, rows: OutputRows, divisor: float) -> list[dict[str, np.ndarray]]:
    """Return the file's layers. Dividing by `divisor` brings the means to the game's scale."""
    parts = [(rows.continuous, _affine(actor.head.mean) / divisor)] if actor.head else []
    for own_rows, branch in zip(rows.branches, actor.branches, strict=True):
        logits = _affine(branch.logit if isinstance(branch, BernoulliLogits) else branch)
        if len(logits) > len(own_rows):  # Of two logits, only the difference matters.
            logits = logits[1:] - logits[:1]
        parts.append((own_rows, logits))
    order = np.argsort([row for own_rows, _ in parts for row in own_rows])
    last = np.concatenate([matrix for _, matrix in parts])[order]
    hidden = map(_affine, flatten_chains([*actor.body.encoder.encoders, actor.body.dense]))
    return [{"weight": m[:, :-1].ravel(), "bias": m[:, -1]} for m in (*hidden, last)]


def _affine(dense: keras.Layer) -> np.ndarray:
    """Return a dense layer's weights as [outputs, inputs + 1], with the bias last."""
    bias = dense.bias.numpy() if dense.use_bias else np.zeros(dense.units, np.float32)
    return np.column_stack([dense.kernel.numpy().T, bias])


def _decimals(numbers: np.ndarray) -> list[float]:
    """Round to nine digits, which identify a float32 even if they are parsed as a double."""
    return [float(f"{number:.9g}") for number in numbers.tolist()]


def _check_fits(model: LearningModel, actor: Actor) -> None:
    settings, sensors = model.settings, model.spec.observation_specs
    is_classic = settings.architecture == "classic"
    others = ", ".join(repr(sensor.name) for sensor in sensors if len(sensor.shape) > 1)
    obstacles = {
        f"its layers are {settings.activation}: set activation: tanh": (
            not is_classic and settings.activation != "tanh"
        ),
        "classic has swish layers for discrete actions, and separate layers for each sensor: set "
        "architecture: standard and activation: tanh": (
            is_classic and (model.has_one_stream or len(sensors) > 1)
        ),
        "it has an encoder of your own: take encoder out": settings.encoder,
        "its layers are normalised: take layer_norm out": settings.layer_norm,
        "it has an LSTM: take memory out": settings.memory,
        "it has one-hot sensors: take discrete_observations out, and let the game send them "
        "one-hot": settings.discrete_observations,
        "a goal generates its weights: set goal_conditioning_type: none": (
            any(map(is_goal, sensors)) and settings.goal_conditioning_type == "hyper"
        ),
        f"it has sensors that are not vectors ({others}): give the agent vectors alone": others,
        "its continuous actions go through a last tanh: set trainer_type: ppo": (
            actor.head and type(actor.head) is not ClippedHead
        ),
    }
    if found := [f"\n  - {obstacle}" for obstacle, applies in obstacles.items() if applies]:
        raise UserError(
            "A JSON policy cannot hold this network exactly. Export it as ONNX, or train again "
            f"with these changes:{''.join(found)}"
        )
