"""Plays a dense JSON policy (docs/export.md) with nothing but Python.

python read_policy.py policy.json "[0.1, -0.4, 2]"
"""

import json
import math
import sys
from pathlib import Path


def outputs(policy: dict, observation: list[float]) -> list[float]:
    """The last layer's outputs, for an agent's vector observations joined in order."""
    if len(observation) != policy["inputDim"]:
        raise ValueError(f"Expected {policy['inputDim']} inputs, but got {len(observation)}.")
    values = [
        clip((x - mean) / std, policy.get("inputClip"))
        for x, mean, std in zip(observation, policy["inputMean"], policy["inputStd"], strict=True)
    ]
    for depth, layer in enumerate(policy["layers"]):
        inputs = [math.tanh(value) for value in values] if depth else values
        values = [
            bias + sum(layer["weight"][row * len(inputs) + i] * x for i, x in enumerate(inputs))
            for row, bias in enumerate(layer["bias"])
        ]
    return values


def act(policy: dict, observation: list[float]) -> dict[str, list]:
    """The most likely actions, and each branch's logits for a game that masks or samples.

    Without `heads` in the policy, every output is taken as a continuous action.
    """
    values = outputs(policy, observation)
    limit = policy["rl"].get("actionClip") if isinstance(policy.get("rl"), dict) else None
    means, logits = {}, {}
    action = branch = 0
    for head in policy.get("heads") or [{"type": "continuous", "size": len(values)}]:
        size = int(head.get("size", 1))
        own, values = values[:size], values[size:]
        if head["type"] == "continuous":
            action = int(head.get("index", action))
            means.update(enumerate(own, action))
            action += size
        else:
            branch = int(head.get("index", branch))
            logits[branch] = [0.0, *own] if head["type"] == "bernoulli" else own
            branch += 1
    branches = [logits[index] for index in sorted(logits)]
    return {
        "continuous": [clip(means[index], limit) for index in sorted(means)],
        "discrete": [own.index(max(own)) for own in branches],
        "logits": branches,
    }


def clip(value: float, limit: float | None) -> float:
    return max(-limit, min(limit, value)) if limit else value


if __name__ == "__main__":
    path, *observations = sys.argv[1:]
    loaded = json.loads(Path(path).read_bytes())
    for text in observations:
        print(json.dumps(act(loaded, json.loads(text))))
