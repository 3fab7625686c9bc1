"""Dense JSON policies as another program would write them, and the examples that read them."""

import json
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from brainforge.config.json_policy.policy_file import PolicyFile

EXAMPLES = Path(__file__).parents[2] / "examples"
_PLAY_IN_NODE = f"""
import {{ readFileSync }} from "node:fs";
import {{ act }} from "{(EXAMPLES / "read_policy.mjs").as_uri()}";
const [path, ...observations] = process.argv.slice(1);
const policy = JSON.parse(readFileSync(path, "utf8"));
for (const text of observations) console.log(JSON.stringify(act(policy, JSON.parse(text))));
"""
READERS = {
    "python": [sys.executable, "-I", "-S", EXAMPLES / "read_policy.py"],  # no packages
    "node": ["node", "--input-type=module", "--eval", _PLAY_IN_NODE],
}


def make_policy(*widths, **more):
    """`widths` go from the input to the output. The numbers have all the digits of a double."""
    random = np.random.default_rng(0)
    layers = [
        {
            "bias": random.normal(0, 0.3, outputs).tolist(),
            "weight": random.normal(0, 1.5 / inputs**0.5, outputs * inputs).tolist(),
        }
        for inputs, outputs in pairwise(widths)
    ]
    return {
        "inputDim": widths[0],
        "inputMean": random.normal(0, 0.5, widths[0]).tolist(),
        "inputStd": random.uniform(0.2, 2, widths[0]).tolist(),
        "layers": layers,
        **more,
    }


def as_file(document):
    return PolicyFile.parse(json.dumps(document).encode(), Path("policy.json"))


def read_with(reader, path, observations):
    """What an example reader makes of each observation."""
    if not shutil.which(READERS[reader][0]):
        pytest.skip(f"{reader} is not installed")
    command = [*READERS[reader], path, *map(json.dumps, observations.tolist())]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]
