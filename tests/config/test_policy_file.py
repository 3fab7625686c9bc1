"""Reading a dense JSON policy, and fitting it to a behaviour."""

import json
import math
import re

import pytest
from mlagents_envs.base_env import ActionSpec, BehaviorSpec

from brainforge.config.errors import UserError
from brainforge.config.json_policy.output_heads import Head
from brainforge.config.json_policy.policy_file import LARGEST_FILE, PolicyFile
from support.policies import as_file, make_policy
from support.specs import HYBRID, sensor

SPEC = BehaviorSpec([sensor(3)], HYBRID)  # 2 continuous actions, and branches of 3 and 2
MEANS, THREE = {"type": "continuous", "size": 2}, {"type": "categorical", "size": 3}
COIN = {"type": "bernoulli"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_however_it_was_saved(encoding, tmp_path):
    document = make_policy(3, 7, name="Bälle 球")
    path = tmp_path / "policy.json"
    path.write_text(json.dumps(document, ensure_ascii=False, indent=2), encoding, newline="\r\n")
    assert PolicyFile.read(path).policy.layers[0].weight == document["layers"][0]["weight"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"inputDim": 10**15}, "inputMean: has 3 numbers, but inputDim is 1000000000000000."),
        ({"inputDim": "3"}, "inputDim should be a whole number, but is '3'."),
        ({"inputStd": [1, 1]}, "inputStd: has 2 numbers"),
        ({"inputStd": [1, 0, 1]}, "inputStd[1] should be 1.2e-38 or more, but is 0."),
        ({"inputStd": [1, 1e-60, 1]}, "inputStd[1] should be 1.2e-38 or more"),
        ({"inputMean": [0, math.nan, 0]}, "inputMean[1] should be a finite number, but is nan."),
        ({"inputMean": [0, None, 0]}, "inputMean[1] should be a number, but is None."),
        ({"inputMean": [0, True, 0]}, "inputMean[1] should be a number"),
        ({"inputMean": [0, 1e39, 0]}, "inputMean[1] should be 3.4e+38 or less"),
        ({"inputClip": 0}, "inputClip should be 1.2e-38 or more"),
        ({"rl": {"actionClip": -1}}, "rl.actionClip should be"),
        ({"layers": []}, "layers should be a list that is not empty"),
        ({"layers": [{"weight": [1], "bias": [0]}] * 101}, "layers should be a list of 100 at"),
        ({"layers": [{"weight": [1, 2, 3]}]}, "layers[0].bias is missing."),
        ({"layers": [{"weight": [[1, 2, 3]], "bias": [0]}]}, "weight[0] should be a number"),
        ({"layers": [{"weight": [1, 2], "bias": [0]}]}, "(the length of bias) by 3 inputs need 3."),
        ({"heads": [{"type": "bernouli"}]}, "heads[0].type: 'bernouli' is not a choice. Did you"),
        ({"heads": [{**COIN, "indx": 1}]}, "heads[0].indx: unknown key. Did you mean 'index'?"),
        ({"heads": [{**COIN, "size": 2}]}, "heads[0].size: a bernoulli head has one output."),
        ({"heads": [{"type": "Bernoulli"}]}, 'heads[0]: should be written {"type": "bernoulli"}'),
    ],
)
def test_a_malformed_policy_is_refused_at_its_fault(change, message):
    with pytest.raises(UserError, match=re.escape(message)):
        as_file(make_policy(3, 7) | change)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not valid JSON"),
        (b'{"inputDim": 3,\n}', "line 2"),
        (b'{"name": "caf\xe9"}', "save it as UTF-8"),
        (b"[" * 100_000, "not valid JSON"),
        (b"[]", "the file should be an object"),
    ],
    ids=["empty", "comma", "latin-1", "nested", "list"],
)
def test_other_files_are_refused(content, message, tmp_path):
    (tmp_path / "policy.json").write_bytes(content)
    with pytest.raises(UserError, match=message):
        PolicyFile.read(tmp_path / "policy.json")


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "policy.json").open("wb") as file:
        file.truncate(2 * LARGEST_FILE)
    with pytest.raises(UserError, match="has 256 MiB"):
        PolicyFile.read(tmp_path / "policy.json")


def test_outputs_are_the_means_and_then_each_branch():
    assert as_file(make_policy(3, 7)).rows_for(SPEC, None) == ([0, 1], [[2, 3, 4], [5, 6]])


def test_heads_give_another_order_from_the_file_or_the_yaml():
    heads = [
        {**COIN, "index": 1},
        {"type": "continuous", "index": 1},
        {**THREE, "index": 0},
        {"type": "continuous", "index": 0, "name": "steer"},
    ]
    configured, rows = [Head(**head) for head in heads], ([5, 1], [[2, 3, 4], [0]])
    assert as_file(make_policy(3, 6, heads=heads)).rows_for(SPEC, None) == rows
    assert as_file(make_policy(3, 6)).rows_for(SPEC, configured) == rows
    assert as_file(make_policy(3, 6, heads=heads)).rows_for(SPEC, configured) == rows
    with pytest.raises(UserError, match="has heads of its own"):
        as_file(make_policy(3, 6, heads=[MEANS, THREE, COIN])).rows_for(SPEC, configured)


@pytest.mark.parametrize(
    ("heads", "message"),
    [
        (None, "has 6 outputs, but 2 continuous actions and branches of [3, 2] logits need 7."),
        ([MEANS, THREE], "give only 2 continuous actions and 1 branches"),
        ([THREE, COIN], "give only 0 continuous actions"),
        ([MEANS, COIN, THREE], "give branch 0 a size of 2"),
        ([MEANS, THREE, COIN, COIN], "give branch 2 a size of 2"),
        ([MEANS, THREE, {**THREE, "index": 0}], "give branch 0 twice"),
        ([MEANS, {"type": "continuous", "index": 1}], "give continuous action 1 twice"),
        ([{**MEANS, "size": 10**15}], "give continuous action 999999999999999,"),
    ],
)
def test_outputs_must_give_each_action_once(heads, message):
    with pytest.raises(UserError, match=re.escape(message)):
        as_file(make_policy(3, 6, heads=heads)).rows_for(SPEC, None)


@pytest.mark.parametrize("sensors", [[sensor(4)], [sensor(3), sensor(1)], [sensor(1, 1, 1)]])
def test_the_input_must_be_the_behaviours_vectors(sensors):
    with pytest.raises(UserError, match=r"takes a vector of 3 .* but the behaviour has sensors"):
        as_file(make_policy(3, 1)).rows_for(BehaviorSpec(sensors, ActionSpec(1, ())), None)
