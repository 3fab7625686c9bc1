import numpy as np
import pytest

from support.specs import make_model, sensor, shake, tensors


def features_of(model):
    actor = model.actor()
    shake(actor)

    def features(*seen):
        inputs = model.example_inputs(len(seen[0]))._replace(
            observations=tuple(map(np.float32, seen))
        )
        return actor.body.features(tensors(inputs)).numpy()

    return features


def test_entities_count_in_any_order_and_empty_rows_not_at_all():
    features, (a, b, none) = features_of(make_model([sensor(3, 2)])), ([1, 2], [-3, 1], [0, 0])
    partly, shuffled, faint, other, full, empty = features(
        [[a, b, none], [none, b, a], [a, b, [0.05, 0]], [a, none, none], [a, b, b], [none] * 3]
    )
    np.testing.assert_allclose([shuffled, faint], [partly, partly], atol=1e-5)
    assert not any(np.allclose(partly, different, atol=1e-4) for different in (other, full, empty))
    assert np.isfinite(empty).all()


def test_entities_are_conditioned_on_the_other_sensors():
    encoder = make_model([sensor(1), sensor(2, 2), sensor(1, 3)]).actor().body.encoder
    seen = ([[0], [5]], [[[1, 2], [0, 0]]] * 2, [[[1, 1, 1]]] * 2)
    first, second = encoder(tensors(tuple(map(np.float32, seen))))[0].numpy()
    assert len(first) == 1 + 128
    assert not np.allclose(first[1:], second[1:], atol=1e-3)


@pytest.mark.parametrize(("kind", "generated"), [("hyper", True), ("none", False)])
def test_a_goal_generates_the_last_layer(kind, generated):
    body = make_model([sensor(2, goal=True), sensor(3)], goal_conditioning_type=kind).actor().body
    shapes = {w.path.removeprefix("actor.body."): tuple(w.shape) for w in body.weights}
    assert shapes["dense_0/kernel"] == (5, 8)
    assert ("dense_1/kernel" not in shapes) == generated
    if generated:
        assert (shapes["hyper.dense_0/kernel"], shapes["hyper.weights/kernel"]) == ((2, 8), (8, 64))
        first, second = body.conditioned(np.ones((2, 8), "f4"), np.eye(2, dtype="f4"))
        assert not np.allclose(first, second)
