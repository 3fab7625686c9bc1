"""Whatever the package and the compression, an image arrives as [height, width, channels]."""

import numpy as np
import pytest
from mlagents_envs.base_env import ObservationType
from PIL.PngImagePlugin import PngInfo

from brainforge.config.errors import UserError
from brainforge.unity_envs.steps import as_floats
from support.puppet import agent, png, pngs, raw, vector

HEIGHT, WIDTH = 2, 4
PLANES = np.random.default_rng(0).integers(256, size=(HEIGHT, WIDTH, 6), dtype=np.uint8)
RGB = PLANES[..., :3]
HWC, CHW = [HEIGHT, WIDTH, 3], [3, HEIGHT, WIDTH]
LAST, FIRST = [2, 2, 1], [1, 2, 2]


def see(puppet, *observations):
    """The column and the spec of a sensor, given each agent's observation."""
    entries = [agent(id_, observation) for id_, observation in enumerate(observations)]
    (steps,) = puppet.play({"Eye": entries}).steps
    return steps.observations[0], steps.brain.spec.observation_specs[0]


@pytest.mark.parametrize(
    ("package", "shape", "properties", "written", "override"),
    [
        ("1.0.8", HWC, [], "hwc", "auto"),
        ("1.8.1-preview", HWC, [0, 0, 0], "hwc", "auto"),
        ("2.3.0-exp.3", HWC, LAST, "hwc", "auto"),
        ("3.0.0-exp.1", CHW, FIRST, "hwc", "auto"),
        ("3.0.0", CHW, [0, 0, 0], "hwc", "auto"),
        ("4.0.0", CHW, FIRST, "hwc", "auto"),
        ("4.0.1", CHW, FIRST, "chw", "auto"),
        ("4.1.0", CHW, [], "chw", "auto"),
        ("4.1.0", HWC, LAST, "hwc", "auto"),
        ("4.0.0", CHW, FIRST, "chw", "chw"),
        ("4.0.1", CHW, FIRST, "hwc", "hwc"),
    ],
)
def test_raw_and_png_images_agree_in_every_layout(
    stage, package, shape, properties, written, override
):
    floats = RGB.transpose(2, 0, 1) if written == "chw" else RGB
    sensors = raw(floats, shape, properties), pngs(RGB, shape, properties)
    other = raw(255 - floats, shape, properties), pngs(255 - RGB, shape, properties)
    puppet = stage.start(package, raw_image_order=override)

    (steps,) = puppet.play({"Eye": [agent(0, *sensors), agent(1, *other)]}).steps

    assert [column.dtype for column in steps.observations] == [np.float32, np.uint8]
    for column, spec in zip(steps.observations, steps.brain.spec.observation_specs, strict=True):
        np.testing.assert_array_equal(column, [RGB, 255 - RGB])
        assert list(spec.shape) == HWC
        assert list(spec.dimension_property) == (LAST if any(properties) else [0, 0, 0])


@pytest.mark.parametrize(
    ("files", "mapping", "sources"),
    [
        (1, [], [[0, 1, 2]]),
        (1, [], [[0], [1]]),
        (2, [], [[0], [1], [2], [3]]),
        (2, [0, 1, 2, 3, 4, -1], [[0], [1], [2], [3], [4]]),
        (2, [0, 0, 0, 1, 1, 1], [[0, 1, 2], [3, 4, 5]]),
        (2, [0, 1, -1, 2, 3, -1], [[0], [1], [3], [4]]),
        (1, [1, 0, 1], [[1], [0, 2]]),
    ],
    ids=str,
)
def test_each_channel_is_the_mean_of_its_planes(stage, files, mapping, sources):
    sent = pngs(PLANES[..., : 3 * files], [len(sources), HEIGHT, WIDTH], FIRST, mapping)
    column, _ = see(stage.start(), sent)
    expected = np.stack([PLANES[..., planes].mean(axis=2) / 255 for planes in sources], axis=2)
    np.testing.assert_allclose(as_floats(column), [expected], atol=1e-6)


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 6, 7])
@pytest.mark.parametrize("missing", [0, 1, 2])
@pytest.mark.parametrize("one_file_each", [True, False])
def test_frames_of_a_stack_that_have_not_happened_are_zeros(
    stage, channels, missing, one_file_each
):
    """Packages differ in whether such a frame is one black file, or as many as a real one."""
    files = -(-channels // 3)
    own = [0, 0, 0] if channels == 1 else [*range(channels), -1, -1][: 3 * files]
    mapping = [-1 if c < 0 else c + frame * channels for frame in range(3) for c in own]
    frames = np.random.default_rng(0).integers(256, size=(3, HEIGHT, WIDTH, channels), dtype="u1")
    frames[:missing] = 0
    padding = [0 * RGB] * (missing if one_file_each else missing * files)
    planes = np.concatenate([*padding, *(frame[..., own] for frame in frames[missing:])], axis=2)
    column, _ = see(stage.start(), pngs(planes, [3 * channels, HEIGHT, WIDTH], FIRST, mapping))
    np.testing.assert_allclose(as_floats(column)[0], np.dstack(frames) / 255, atol=1e-6)


@pytest.mark.parametrize(
    ("sent", "shape"),
    [
        (vector(), (0,)),
        (raw([], [0, 3], [4, 1]), (0, 3)),
        (raw([], [5, 0], [4, 1]), (5, 0)),
        (raw([], [0, 80, 80], FIRST), (80, 80, 0)),
        (pngs(b"", [0, 80, 80], FIRST), (80, 80, 0)),
    ],
)
def test_an_empty_sensor_gives_an_empty_column(stage, sent, shape):
    column, spec = see(stage.start("4.0.1"), sent, sent)
    assert (column.shape, spec.shape) == ((2, *shape), shape)


def test_large_pictures_keep_their_order_whatever_their_kind_of_png(stage):
    """Noise takes several chunks, and transparency makes a file that Unity would not write."""
    pictures = np.random.default_rng(0).integers(256, size=(5, 160, 170, 4), dtype=np.uint8)
    files = [
        png(picture if index % 2 else picture[..., :3]) for index, picture in enumerate(pictures)
    ]
    assert files[0].count(b"IDAT") > 1
    column, _ = see(stage.start(), *(pngs(file, [3, 160, 170], FIRST) for file in files))
    np.testing.assert_array_equal(column, pictures[..., :3])


@pytest.mark.parametrize("damaged", [0, 1])
def test_a_large_picture_that_breaks_off_is_explained(stage, damaged):
    files = [png(np.random.default_rng(0).integers(256, size=(80, 80, 3), dtype=np.uint8))] * 2
    files[damaged] = files[damaged][:9000]
    with pytest.raises(UserError, match=r"'Camera'.*cannot be read"):
        see(stage.start(), *(pngs(file, [3, 80, 80], FIRST) for file in files))


def test_a_png_may_hold_the_markers_of_another(stage):
    decoy = PngInfo()
    decoy.add(b"tEXt", b"decoy\0" + png(255 - RGB))
    files = png(RGB, pnginfo=decoy) + png(PLANES[..., 3:])
    column, _ = see(stage.start(), pngs(files, [6, HEIGHT, WIDTH], FIRST))
    np.testing.assert_array_equal(column, [PLANES])


def test_agents_may_differ_in_compression(stage):
    column, _ = see(stage.start(), pngs(RGB, CHW, FIRST), raw(1 - RGB / 255, CHW, FIRST))
    np.testing.assert_allclose(column, [RGB / 255, 1 - RGB / 255], atol=1e-6)


def test_sensors_keep_their_order_names_and_kinds(stage):
    buffer = raw(range(6), [3, 2], [4, 1], name="Things")
    sensors = vector(1, name="Zebra"), buffer, raw([7], [1], name="", goal=True)

    (steps,) = stage.start("4.0.1").play({"Eye": [agent(0, *sensors)]}).steps

    assert list(steps.brain.spec.observation_specs) == [
        ((1,), (1,), ObservationType.DEFAULT, "Zebra"),
        ((3, 2), (4, 1), ObservationType.DEFAULT, "Things"),
        ((1,), (0,), ObservationType.GOAL_SIGNAL, "obs_2"),
    ]
    assert steps.observations[1].tolist() == [[[0, 1], [2, 3], [4, 5]]]


@pytest.mark.parametrize(
    ("sent", "message"),
    [
        (pngs(RGB, [3, WIDTH, HEIGHT], FIRST), "sent a picture 2 high, 4 wide"),
        (pngs(RGB, [5, HEIGHT, WIDTH], FIRST), "sent 1 PNG files"),
        (pngs(RGB, [5, HEIGHT, WIDTH], FIRST, range(5)), "sent 1 PNG files"),
        (pngs(0 * RGB, [5, HEIGHT, WIDTH], FIRST), "sent 1 PNG files"),
        (pngs(RGB, CHW, FIRST, [0, 1, 7]), r"mapped to channels \[0, 1, 7\]"),
        (pngs(b"", CHW, FIRST), "sent 0 PNG files"),
        (pngs(b"not a picture", CHW, FIRST), "cannot be read.*compression to None"),
        (pngs(png(RGB)[:50], CHW, FIRST), "cannot be read"),
    ],
)
def test_a_picture_that_does_not_fit_is_explained(stage, sent, message):
    with pytest.raises(UserError, match=f"'Camera'.*{message}"):
        see(stage.start(), sent)
