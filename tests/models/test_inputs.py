import numpy as np
import pytest
import tensorflow as tf

from brainforge.config.errors import UserError
from brainforge.models.inputs import Normalizer
from support.specs import make_model, sensor


def test_normalizer_merges_batches_by_their_sample_counts():
    normalizer = Normalizer(1, "n")
    normalizer.update(np.float32([[1], [3], [5]]))
    normalizer.update(np.float32([[7]]))
    # Mean 4; variance (9 + 1 + 1 + 9) / 4 = 5.
    np.testing.assert_allclose(normalizer(np.float32([[4], [9]])), [[0], [5**0.5]], atol=1e-6)


def test_normalizer_clips_to_five_deviations():
    normalizer = Normalizer(1, "n")
    normalizer.update(np.float32([[-1], [1]]))
    np.testing.assert_allclose(normalizer(np.float32([[-80], [4], [80]])), [[-5], [4], [5]])


def test_normalizer_is_stable_for_constant_and_distant_inputs():
    normalizer, random = Normalizer(2, "n"), np.random.default_rng(0)
    samples = np.stack([np.full(20_000, 0.1), random.normal(1e6, 2, 20_000)], 1).astype("f4")
    for batch in np.split(samples, 40):
        normalizer.update(batch)
    constant, distant = normalizer(samples).numpy().T
    assert not constant.any()
    assert (distant.mean(), distant.std()) == pytest.approx((0, 1), abs=0.03)


def test_only_vectors_are_normalized_and_bytes_are_divided_by_255():
    senses = make_model([sensor(1), sensor(20, 20, 1)], normalize=True).senses
    seen = [np.float32([[10], [30]]), np.full((2, 20, 20, 1), 51, np.uint8)]
    senses.update(seen, np.arange(2))
    vector, image = senses.prepare([tf.constant(column) for column in seen])
    np.testing.assert_allclose(vector, [[-1], [1]])
    np.testing.assert_allclose(image, 0.2)


def test_a_stacked_discrete_sensor_becomes_one_hot_and_is_not_normalized():
    senses = make_model(
        [sensor(2, name="cell")], normalize=True, discrete_observations={"cell": 3}
    ).senses
    senses.update([np.float32([[2, 0]])], np.arange(1))
    (encoded,) = senses.prepare([tf.constant([[2.0, 0.0]])])
    assert encoded.numpy().tolist() == [[0, 0, 1, 1, 0, 0]]


@pytest.mark.parametrize("value", [-1, 3, 0.5])
def test_a_discrete_observation_out_of_range_is_named(value):
    senses = make_model([sensor(1, name="cell")], discrete_observations={"cell": 3}).senses
    with pytest.raises(UserError, match=f"'cell' sent {value}.*0 to 2"):
        senses.check([np.float32([[1], [value]])])


def test_an_unknown_discrete_sensor_lists_the_real_ones():
    with pytest.raises(UserError, match=r"'cel'.*'cell'"):
        make_model([sensor(1, name="cell")], discrete_observations={"cel": 3})


def test_normalizer_takes_in_more_samples_than_one_chunk_holds():
    samples = np.arange(300_000, dtype=np.float32).reshape(-1, 3)
    normalizer = Normalizer(3, "many")
    normalizer.update(samples)
    np.testing.assert_allclose(normalizer.mean, [149_998.5, 149_999.5, 150_000.5])
    np.testing.assert_allclose(normalizer.deviation, 300_000 / 12**0.5, rtol=1e-6)
