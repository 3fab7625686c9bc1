import pytest

from brainforge.config.sections.parameters import (
    ConstantSampler,
    GaussianSampler,
    MultiRangeSampler,
    UniformSampler,
)


def mass(value):
    return f"environment_parameters:\n  mass: {value}"


def sampler(kind, parameters):
    return f"{{sampler_type: {kind}, sampler_parameters: {{{parameters}}}}}"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("3e-4", ConstantSampler(value=0.0003)),
        ("Yes", ConstantSampler(value=1)),
        (sampler("Uniform", "max_value: 5"), UniformSampler(min_value=0, max_value=5)),
        (sampler("gaussian", "st_dev: 2, seed: 3"), GaussianSampler(mean=1, st_dev=2, seed=3)),
        (
            sampler("multirangeuniform", "intervals: [[1, 2], [4, 5e1]]"),
            MultiRangeSampler(intervals=[(1, 2), (4, 50)]),
        ),
    ],
)
def test_a_number_or_sampler_is_a_curriculum_of_one_lesson(value, expected, load):
    [lesson] = load(mass(value)).environment_parameters["mass"].curriculum
    assert (lesson.name, lesson.value) == ("mass", expected)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("heavy", "line 2, environment_parameters.mass: should be a number"),
        ("1e39", "too large for Unity's 32-bit floats"),
        (sampler("unifrom", ""), "Did you mean 'uniform'?"),
        (sampler("uniform", "min_value: 2"), "mass.sampler_parameters.min_value: the minimum (2)"),
        (sampler("uniform", "min: 2"), "Choose from: seed, min_value, max_value"),
        (sampler("multirangeuniform", "intervals: [[0, 1], [3, 2]]"), "intervals[1]: the minimum"),
        (sampler("multirangeuniform", "intervals: [[0]]"), "Write a pair"),
        ("{sampler_type: uniform}", "the key 'sampler_parameters' is missing"),
        ("{min_value: 1}", "It belongs under sampler_parameters."),
        ("{curiculum: []}", "Did you mean 'curriculum'?"),
        ("{curriculum: []}", "at least 1 item"),
        ("{curriculum: [{name: a, value: 1}, {name: b, value: 2}]}", "'a' would never end"),
        (
            "{curriculum: [{name: a, value: 1, completion_criteria: "
            "{behavior: B, measure: progress, threshold: 50}}]}",
            "curriculum[0].completion_criteria.threshold: progress runs from 0 to 1",
        ),
    ],
)
def test_a_wrong_parameter_is_explained(value, expected, refusal):
    assert expected in refusal(mass(value))


def test_criteria_on_the_last_lesson_warn(load, caplog):
    load(mass("{curriculum: [{name: only, value: 1, completion_criteria: {behavior: B}}]}"))
    assert "'only', never ends" in caplog.text


def test_names_must_be_ascii(refusal):
    assert "größe: Unity takes only ASCII" in refusal("environment_parameters: {größe: 1}")
