"""Random JSON policies, as brainforge reads them and as the example reader does."""

import runpy

import numpy as np
import pytest

from brainforge.config.errors import UserError
from support.policies import EXAMPLES, as_file, make_policy

outputs = runpy.run_path(EXAMPLES / "read_policy.py")["outputs"]


@pytest.mark.parametrize("seed", range(25))
def test_any_layers_compute_the_same_and_any_missing_number_is_noticed(seed):
    random = np.random.default_rng(seed)
    document = make_policy(*random.integers(1, 9, random.integers(2, 6)).tolist())
    policy, seen = as_file(document).policy, random.normal(size=document["inputDim"])
    values = (seen - policy.input_mean) / policy.input_std
    for depth, layer in enumerate(policy.layers):
        values = layer.matrix @ (np.tanh(values) if depth else values) + layer.bias
    np.testing.assert_allclose(values, outputs(document, seen.tolist()), atol=1e-12)

    layers = [numbers for layer in document["layers"] for numbers in layer.values()]
    for numbers in (document["inputMean"], document["inputStd"], *layers):
        last = numbers.pop()
        with pytest.raises(UserError, match="not a dense JSON policy"):
            as_file(document)
        numbers.append(last)
