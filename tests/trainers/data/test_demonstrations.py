import json
import tracemalloc

import numpy as np
import pytest
from mlagents_envs.base_env import ActionSpec, BehaviorSpec

from brainforge.config.errors import UserError
from brainforge.trainers.data.demonstrations import load_demonstrations
from brainforge.trainers.data.experience import NO_ROW
from brainforge.unity_envs.demos.demo_file import DemoFile
from brainforge.unity_envs.demos.recording import RecordingReader
from brainforge.unity_envs.steps import as_floats
from support.recordings import GENERATIONS, Entry, demo_bytes, varint, write_demo
from support.specs import sensor

ONE = ActionSpec(1, ())
SPEC = BehaviorSpec([sensor(1)], ONE)


def counting(count):
    """Record t sees t, and holds the action and the reward of decision t - 1."""
    return [Entry([[t]], [t / 100], reward=t) for t in range(count)]


def test_every_sample_agrees_with_the_official_reading(shared):
    paths = sorted((shared / "samples/demos").glob("*.demo"))
    assert len(paths) >= 11
    for path in paths:
        expected = json.loads(path.with_suffix(".expected.json").read_text())
        reader = RecordingReader(DemoFile(path))
        steps, done, actions = reader.read()
        assert len(done) == expected["header"]["number_steps"]
        assert reader.brain.name == expected["behavior_name"].partition("?")[0]
        assert not reader.file.is_cut_short(len(done))
        loaded = load_demonstrations(str(path), reader.brain.spec)
        assert len(loaded.steps) == len(done) - 1 - done[:-1].sum()
        if records := expected.get("records"):
            assert done.sum() == records["num_done"]
            assert steps.interrupted.sum() == records["num_max_step_reached"]
            assert steps.rewards.sum(dtype="f8") == pytest.approx(records["reward_sum"])
            continuous, branches = expected["action_spec"].values()
            assert reader.brain.spec.action_spec == ActionSpec(continuous, tuple(branches))
        else:  # The official reader refuses these. Each has one episode.
            assert steps.rewards.sum() == pytest.approx(expected["header"]["mean_reward"], 1e-4)
        if buffer := expected.get("buffer"):
            sums = [as_floats(seen[:-1]).sum(dtype="f8") for seen in loaded.inputs.observations]
            assert sums == pytest.approx(buffer["observation_sums"], 1e-5)
            assert [column[:-1].sum() for column in actions] == pytest.approx(
                [buffer[f"{kind}_action_sum"] or 0 for kind in ("continuous", "discrete")], 1e-4
            )


def random_entry(random, sensors, actions):
    done = random.random() < 0.2
    return Entry(
        [
            random.integers(0, 256, shape, np.uint8) if is_png else random.random(shape, "f4")
            for shape, is_png in sensors
        ],
        random.uniform(-1, 1, actions.continuous_size).astype("f4").tolist(),
        [random.integers(size) for size in actions.discrete_branches],
        float(random.integers(-8, 8)) / 4,
        done,
        done and random.random() < 0.5,
        random.integers(0, 2, sum(actions.discrete_branches) * random.integers(2)).tolist(),
    )


@pytest.mark.parametrize("seed", range(36))
def test_random_folders_load_as_they_were_played(tmp_path, seed):
    random, generation = np.random.default_rng(seed), GENERATIONS[seed % 6]
    kinds = [((3,), False), ((40,), False), ((4, 5, 3), True), ((3, 4, 2), False)]
    sensors = [
        kinds[i] for i in random.integers(3 + (generation > "1"), size=random.integers(1, 4))
    ]
    actions = ActionSpec(*[(2, ()), (0, (3, 200)), (1, (4,))][random.integers(2 + (seed % 6 > 2))])
    files = []
    for index in range(random.integers(1, 4)):
        entries = [random_entry(random, sensors, actions) for _ in range(random.integers(6, 20))]
        crashed = random.random() < 0.4
        data = demo_bytes(entries, actions, generation, closed=not crashed)
        if crashed:
            data, entries = data[: -random.integers(1, 12)], entries[:-1]
        (tmp_path / f"{index}.demo").write_bytes(data)
        files.append(entries)

    spec = BehaviorSpec([sensor(*shape) for shape, _ in sensors], actions)
    loaded = load_demonstrations(str(tmp_path), spec, "4.0.1" if seed % 6 != 4 else "4.0.0")

    pairs = [pair for entries in files for pair in zip(entries, [*entries[1:], None], strict=True)]
    assert len(loaded.next_row) == len(pairs)
    for row, (entry, after) in enumerate(pairs):
        for column, seen in zip(loaded.inputs.observations, entry.observations, strict=True):
            np.testing.assert_array_equal(column[row], seen, strict=True)
        forbidden = entry.forbidden or [0] * sum(actions.discrete_branches)
        assert (~loaded.inputs.allowed[row]).tolist() == forbidden
        assert loaded.terminal[row] == (entry.done and not entry.interrupted)
        if entry.done or after is None:
            assert loaded.next_row[row] == NO_ROW
        else:
            assert (loaded.next_row[row], loaded.rewards[row]) == (row + 1, after.reward)
            assert loaded.choices.continuous[row].tolist() == after.continuous
            assert loaded.choices.discrete[row].tolist() == after.discrete


def test_a_crash_at_any_byte_leaves_the_whole_records(tmp_path):
    whole, path = demo_bytes(counting(4), ONE, closed=False), tmp_path / "cut.demo"
    ends = [len(demo_bytes(counting(count), ONE, closed=False)) for count in range(1, 5)]
    for size in (0, *range(9, len(whole) + 1)):
        path.write_bytes(whole[:size])
        assert len(list(DemoFile(path).records())) == sum(end <= size for end in ends)
    path.write_bytes(whole + bytes(4096))  # Some file systems leave zeros.
    assert load_demonstrations(str(path), SPEC).rewards.tolist() == [1, 2, 3, 0]


def test_empty_and_cut_recordings_in_a_folder_are_noted(tmp_path, caplog):
    write_demo(tmp_path / "a.demo", [], ONE)
    with pytest.raises(UserError, match="No step is recorded"):
        load_demonstrations(str(tmp_path), SPEC)
    write_demo(tmp_path / "b.demo", counting(600), ONE, closed=False)
    (tmp_path / "b.demo.meta").write_text("guid: 1")
    assert len(load_demonstrations(str(tmp_path), SPEC).steps) == 599
    assert "a.demo has no records, and is skipped" in caplog.text
    assert "b.demo was cut short. Its 600 whole records" in caplog.text


HEAD = demo_bytes([], ONE, closed=False)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "does not begin like one"),
        (b"\x02\x08\x07" + HEAD[3:], "version 7"),
        (HEAD[:33] + varint(1 << 40), "absurd length"),
        (HEAD + varint(1 << 31) + b"x", "absurd length"),
        (HEAD + b"\x02\x0a\x7f", "record 0 cannot be parsed"),
        (demo_bytes(counting(3), ONE).replace(b"\x18\x03", b"\x18\x04"), "after 3 of 4 records"),
        (demo_bytes([*counting(2), Entry([[0]], [1, 2])], ONE), "actions of several sizes"),
        (demo_bytes([*counting(2), Entry([[0, 1]], [1])], ONE), "sent 2 numbers"),
    ],
    ids=range(8),
)
def test_damage_is_refused_by_name_without_a_large_allocation(tmp_path, data, reason):
    (tmp_path / "bad.demo").write_bytes(data)
    tracemalloc.start()
    with pytest.raises(UserError, match=rf"bad\.demo.*{reason}"):
        load_demonstrations(str(tmp_path), SPEC)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 << 20


@pytest.mark.parametrize("generation", ["0.10", "1.0", "3.0"])
def test_flipped_bytes_load_or_are_explained(tmp_path, generation):
    random, actions = np.random.default_rng(0), ActionSpec(0, (3,))
    sensors = [((2, 2, 3), True), ((2,), False)]
    sound = demo_bytes([random_entry(random, sensors, actions) for _ in "123"], actions, generation)
    spec, refused = BehaviorSpec([sensor(2, 2, 3), sensor(2)], actions), 0
    for at in range(len(sound)):
        (tmp_path / "a.demo").write_bytes(sound[:at] + random.bytes(1) + sound[at + 1 :])
        try:
            load_demonstrations(str(tmp_path), spec)
        except UserError as error:
            assert str(tmp_path) in str(error)
            refused += 1
    assert 0 < refused < len(sound)


def test_a_missing_path_is_explained(tmp_path):
    for path in (tmp_path, tmp_path / "absent.demo"):
        with pytest.raises(UserError, match="There is no recording at"):
            load_demonstrations(str(path), SPEC)


@pytest.mark.parametrize(
    ("sensors", "actions", "shown"),
    [
        ([sensor(2)], ONE, r"sensors 2 \[2\], 1 cont"),
        ([sensor(1), sensor(1)], ONE, r"sensors 1 \[1\], 1 \[1\], 1 cont"),
        ([sensor(1)], ActionSpec(0, (2,)), r"sensors 1 \[1\], 0 cont.*\[2\]"),
    ],
)
@pytest.mark.parametrize("generation", ["0.10", "3.0"])
def test_a_misfit_shows_both_specs(tmp_path, sensors, actions, shown, generation):
    path = write_demo(tmp_path / "a.demo", counting(3), ONE, generation)
    with pytest.raises(UserError, match=rf"recorded:  sensors obs_0 \[1\], 1 cont.*\n.*{shown}"):
        load_demonstrations(path, BehaviorSpec(sensors, actions))


def test_actions_of_actuators_load_although_the_header_omits_them(tmp_path):
    forbidden = [0, 0, 0, 0, 1, 0, 0]
    entries = [Entry([[t]], [t, -t], [t, 1], forbidden=forbidden) for t in range(3)]
    path = write_demo(tmp_path / "a.demo", entries, ActionSpec(0, (2,)))
    loaded = load_demonstrations(path, BehaviorSpec([sensor(1)], ActionSpec(2, (5, 2))))
    assert loaded.choices.discrete[:2].tolist() == [[1, 1], [2, 1]]
    assert loaded.choices.continuous[:2].tolist() == [[1, -1], [2, -2]]
    assert (~loaded.inputs.allowed).tolist() == [forbidden] * 3
    for branches in [(5, 3), (2, 2), (2,)]:
        with pytest.raises(UserError, match="does not fit"):
            load_demonstrations(path, BehaviorSpec([sensor(1)], ActionSpec(2, branches)))


def test_raw_image_order_overrides_the_package_version(tmp_path):
    image = np.arange(24, dtype="f4").reshape(3, 4, 2)
    path = write_demo(tmp_path / "a.demo", [Entry([image], [0])] * 2, ONE, "4.0.1")
    loaded = load_demonstrations(path, BehaviorSpec([sensor(3, 4, 2)], ONE), "4.0.0", "chw")
    np.testing.assert_array_equal(loaded.inputs.observations[0][0], image)


def test_records_with_nan_are_left_out(tmp_path, caplog):
    entries = counting(7)
    entries[2].observations, entries[6].continuous = [[np.nan]], [np.inf]
    loaded = load_demonstrations(write_demo(tmp_path / "a.demo", entries, ONE), SPEC)
    assert loaded.steps.tolist() == [0, 3, 4]
    assert np.isfinite([loaded.inputs.observations[0], loaded.choices.continuous]).all()
    assert "2 records with NaN or infinity" in caplog.text
