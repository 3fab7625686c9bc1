"""Gives an actor the weights of an ONNX file of `mlagents-learn`."""

import json
import math
from pathlib import Path
from typing import Any

import keras
import numpy as np
from mlagents_envs.base_env import BehaviorSpec

from brainforge.config.errors import UserError
from brainforge.config.sections.network import NetworkSettings
from brainforge.models.inputs import Normalizer, is_goal
from brainforge.models.layers.attention import SENSOR_UNITS, EntityEncoder
from brainforge.models.layers.encoders import VISUAL_ENCODERS
from brainforge.models.layers.factory import flatten_chains
from brainforge.models.layers.heads import ClippedHead, SquashedHead
from brainforge.models.learning_model import LearningModel
from brainforge.models.networks import Actor
from brainforge.models.onnx.exporter import difference
from brainforge.models.onnx.file import read_onnx, remove_sampling
from brainforge.models.onnx.official import Affine, OfficialPolicy
from brainforge.models.onnx.policy import OnnxPolicy

_SAMPLES_SEEN = 1e7
"""The file omits the normaliser's count. With too low a guess, the first update would move the
scale that the weights were made for."""


def import_onnx(path: Path, model: LearningModel, actor: Actor) -> None:
    """Load the file's weights into `actor`, or refuse if it would not act just as the file does."""
    file = read_onnx(path)
    policy, playable = OfficialPolicy(file, path), OnnxPolicy(path, seed=0)
    if misfit := playable.misfit(model.spec):
        raise UserError(
            f"{path} was trained for other agents: {misfit}. Change the game back, or take "
            "init_path out."
        )
    _check_head(policy, actor)
    remove_sampling(file)
    try:
        _check_settings(policy, model.spec, model.settings)
        _fill(actor, model, policy)
    except (IndexError, ValueError) as error:
        raise _unknown_network(path, "its layers") from error
    # Compare the sampled outputs, because SAC's deterministic one lacks its tanh.
    if found := difference(file.SerializeToString(), model, actor, playable.version, prefix=""):
        raise _unknown_network(path, found)


def _unknown_network(path: Path, difference: str) -> UserError:
    return UserError(
        f"{path} differs from the networks of mlagents-learn in {difference}, so training cannot "
        "go on from it. Take init_path out, or clone the policy from a recording."
    )


def _check_head(policy: OfficialPolicy, actor: Actor) -> None:
    if not actor.head:
        return
    if policy.is_squashed and type(actor.head) is not SquashedHead:
        raise UserError(f"{policy.path} was trained with SAC. Set trainer_type: sac.")
    if not policy.is_squashed and (type(actor.head) is not ClippedHead or actor.head.spread):
        raise UserError(
            f"{policy.path} was trained with PPO or POCA. Set trainer_type to one of those, and "
            "leave out 'deviation'."
        )


def _check_settings(policy: OfficialPolicy, spec: BehaviorSpec, settings: NetworkSettings) -> None:
    needed, given = _settings_of(policy, spec), settings.model_dump(mode="json")
    length = settings.memory.sequence_length if settings.memory else 64
    needed["memory"] = needed["memory"] and {"sequence_length": length, **needed["memory"]}
    if settings.layer_sizes == (needed["hidden_units"],) * needed["num_layers"]:
        del needed["hidden_units"], needed["num_layers"]
    if wrong := [key for key, value in needed.items() if given[key] != value]:
        lines = "".join(f"\n  {key}: {json.dumps(needed[key])}".replace('"', "") for key in wrong)
        raise UserError(
            f"{policy.path} is another network than the configuration's. To go on from it, set "
            f"these under network_settings:{lines}"
        )


def _settings_of(policy: OfficialPolicy, spec: BehaviorSpec) -> dict[str, Any]:
    """Infer the file's `network_settings`, but only those that matter with these sensors."""
    continuous, branches = spec.action_spec
    sensors = [sensor for sensor in spec.observation_specs if math.prod(sensor.shape)]
    ranks, is_hyper = [len(sensor.shape) for sensor in sensors], policy.hyper_bias is not None
    heads = len(branches) + bool(continuous) + policy.is_squashed
    encoders = ranks.count(3) + (2 in ranks and set(ranks) != {2})
    # The hypernetwork has three dense layers, and the first is as wide as the one it generates.
    hidden = policy.dense[encoders : -heads - 2 * is_hyper]
    settings: dict[str, Any] = {
        "hidden_units": len(hidden[0].bias),
        "num_layers": len(hidden),
        "memory": policy.lstm
        and {"memory_size": 2 * len(policy.lstm[1]), "previous_action": False},
        "activation": "swish",
        "layer_norm": False,
        "architecture": "standard",
        "discrete_observations": {},
        "encoder": None,
    }
    if 1 in ranks or policy.normalizers:
        settings["normalize"] = bool(policy.normalizers)
    if 3 in ranks:
        first = policy.convolutions[: len(policy.convolutions) // ranks.count(3)]
        shapes = [(len(each.bias), len(each.kernel)) for each in first]  # filters and size
        settings["vis_encode_type"] = "resnet"  # ML-Agents' only encoder with other layers
        for kind, encoder in VISUAL_ENCODERS.items():
            if not encoder.build and shapes == [shape[:2] for shape in encoder.convolutions]:
                settings["vis_encode_type"] = kind
    if any(map(is_goal, spec.observation_specs)):
        settings["goal_conditioning_type"] = "hyper" if is_hyper else "none"
    elif is_hyper:
        raise UserError(
            f"{policy.path} was trained with a goal signal, and the game sends none. Set that "
            "sensor's Observation Type back to Goal Signal, or take init_path out."
        )
    return settings


def _fill(actor: Actor, model: LearningModel, policy: OfficialPolicy) -> None:
    body, head = actor.body, actor.head
    entities, hyper = body.encoder.entities, body.conditioned
    layers = flatten_chains(body.encoder.encoders)
    if entities:
        _fill_attention(entities, policy.attention)
        layers += [entities.own] * _sees_own(entities)
    layers += flatten_chains([body.dense])
    if hyper:
        layers += [*hyper.goal.links, hyper.generator]
        hyper.bias.assign(policy.hyper_bias)
    layers += [head.mean, head.spread, *actor.branches] if head else actor.branches
    kinds = {keras.layers.Conv2D: policy.convolutions, keras.layers.Dense: policy.dense}
    for kind, weights in kinds.items():
        for layer, own in zip([x for x in layers if isinstance(x, kind)], weights, strict=True):
            layer.set_weights(own)
    if body.lstm and policy.lstm:
        from_input, from_hidden = policy.lstm
        body.lstm.set_weights([*from_input, from_hidden])
    if head and not policy.is_squashed and head.log_deviation.trainable:  # A fixed one stays.
        head.log_deviation.assign(np.reshape(np.asarray(policy.log_deviation), (1, -1)))
    normalizers = [scaler for scaler in model.senses.scalers if isinstance(scaler, Normalizer)]
    for normalizer, (mean, deviation) in zip(normalizers, policy.normalizers, strict=True):
        normalizer.assume(mean, deviation, _SAMPLES_SEEN)


def _sees_own(entities: EntityEncoder) -> bool:
    """Tell whether the other sensors hold any number. If not, ML-Agents has no layer for them."""
    return bool(entities.own and entities.own.kernel.shape[0])


def _fill_attention(entities: EntityEncoder, weights: list[Affine]) -> None:
    *embeddings, query, key, value, out = weights
    # The file has one layer over [own, entity], where we have one for each.
    start = SENSOR_UNITS * _sees_own(entities)
    for layer, (kernel, bias) in zip(entities.embeddings, embeddings, strict=True):
        layer.set_weights([kernel[start:], bias])
    for layer, (kernel, _) in zip(entities.contexts, embeddings, strict=False):
        layer.set_weights([kernel[:start] if start else np.zeros(layer.kernel.shape)])
    joined = [np.concatenate(parts, axis=-1) for parts in zip(query, key, value, strict=True)]
    entities.attention.projection.set_weights(joined)
    entities.attention.out.set_weights(out)
