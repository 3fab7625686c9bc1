"""The flat trainer_config.yaml, and the curriculum and sampler files that went with it."""

import logging

import pytest
import yaml

from brainforge.config.errors import UserError
from brainforge.config.loading import EVERY_BEHAVIOR, load_settings

RELEASE_04 = """
    default:
        trainer: ppo
        batch_size: 64
        gamma: 0.9
        max_steps: 5.0e4
        memory_size: 256
        sequence_length: 16
        use_recurrent: false
        use_curiosity: false
        curiosity_strength: 0.02
        curiosity_enc_size: 32
    Hallway:
        use_recurrent: true
        hidden_units: 20
        gamma: 0.8
    Twin: Hallway
    Pyramid:
        use_curiosity: true
    Student:
        trainer: imitation
        brain_to_imitate: Teacher
        batch_size: 2
        use_recurrent: true
"""


def test_flat_keys_move_to_their_places(load):
    settings = load(RELEASE_04)
    hallway = settings.for_behavior("Hallway")
    assert (hallway.max_steps, hallway.hyperparameters.batch_size) == (50000, 64)
    assert hallway.network_settings.hidden_units == 20
    memory = hallway.network_settings.memory
    assert (memory.memory_size, memory.sequence_length) == (256, 16)
    assert {name: signal.gamma for name, signal in hallway.reward_signals.items()} == {
        "extrinsic": 0.8
    }
    assert settings.for_behavior("Twin") == hallway

    curiosity = settings.for_behavior("Pyramid").reward_signals["curiosity"]
    assert (curiosity.gamma, curiosity.strength) == (0.9, 0.02)
    assert curiosity.network_settings.hidden_units == 32

    unlisted = settings.for_behavior("Banana")
    assert unlisted.reward_signals["extrinsic"].gamma == 0.9
    assert unlisted.network_settings.memory is None


def test_one_line_says_how_the_file_was_read(load, caplog):
    caplog.set_level(logging.INFO)
    load(RELEASE_04)
    [line] = caplog.messages
    assert "flat trainer_config.yaml" in line
    assert "multiply them by the number of agents" in line
    assert line.endswith("no longer exist: Student.")


def test_flags_reach_every_brain(load):
    settings = load(RELEASE_04, {EVERY_BEHAVIOR: {"max_steps": 7}})
    assert [settings.for_behavior(name).max_steps for name in ("Twin", "Banana")] == [7, 7]


def test_a_retired_trainer_matters_only_to_its_brains(load, refusal):
    with pytest.raises(UserError, match=r"line 20, Student\.trainer: the trainer 'imitation' no"):
        load(RELEASE_04).model_copy(deep=True).for_behavior("Student")

    settings = load("default: {trainer: offline_bc, demo_path: a}\nBall: {trainer: ppo}")
    assert settings.for_behavior("Ball").trainer_type == "ppo"
    with pytest.raises(UserError, match="behavioral_cloning"):
        settings.for_behavior("Banana")
    assert "'online_bc' no longer exists" in refusal("default: {trainer: online_bc}")


def test_a_brains_signals_replace_the_defaults_in_the_printed_form_too(load):
    settings = load("""
        default:
            use_recurrent: true
            reward_signals: {extrinsic: {gamma: 0.9}}
        Crawler:
            use_recurrent: false
            reward_signals: {gail: {demo_path: a.demo, encoding_size: 16}}
    """)
    for loaded in (settings, load(yaml.safe_dump(settings.resolved()))):
        crawler = loaded.for_behavior("Crawler")
        assert list(crawler.reward_signals) == ["gail"]
        assert crawler.reward_signals["gail"].network_settings.hidden_units == 16
        assert crawler.network_settings.memory is None


def test_each_trainer_takes_its_own_keys_under_todays_names(load):
    settings = load("""
        default:
            beta: 0.1
            tau: 0.2
            learning_rate_schedule: constant
            pretraining: {demo_path: a.demo, steps: 5}
            self_play: {play_against_current_self_ratio: 0.25}
        Old:
            trainer: sac
            train_interval: 12
            num_update: 3
            reward_signals: {extrinsic: {}, reward_signal_num_update: 2}
        Newer:
            trainer: sac
            steps_per_update: 10
            reward_signals: {extrinsic: {}, reward_signal_steps_per_update: 20}
    """)
    default = settings.default_settings
    assert default.behavioral_cloning.steps == 5
    assert default.self_play.play_against_latest_model_ratio == 0.25
    ppo = default.hyperparameters
    assert (ppo.beta, ppo.learning_rate_schedule, ppo.beta_schedule) == (0.1, "constant", "linear")
    for name, intervals in {"Old": (4, 6), "Newer": (10, 20)}.items():
        sac = settings.for_behavior(name).hyperparameters
        assert (sac.tau, sac.steps_per_update, sac.reward_signal_steps_per_update) == (
            0.2,
            *intervals,
        )


def test_keys_without_effect_warn_once(load, caplog):
    settings = load("""
        default:
            graph_scope: a
            gamma: 0.5
            reward_signals: {extrinsic: {gamma: 0.9}, curiosity: {num_epoch: 3}}
        Ball:
        Other:
            beta: 0.1
    """)
    assert [message.split("'")[1] for message in caplog.messages] == [
        "graph_scope",
        "gamma",
        "num_epoch",
    ]
    assert settings.for_behavior("Ball").reward_signals["extrinsic"].gamma == 0.9


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("default:\n  batch_sise: 5", "line 2, default.batch_sise: unknown key. Did you mean"),
        ("default: {}\nA:\n  gamma: 9", "line 3, A.gamma: should be less than or equal to 1"),
        ("default: {}\nA:\n  beta: x", "line 3, behaviors.A.hyperparameters.beta: should be"),
        ("default: {}\nA:\n  trainer: pop", "line 3, behaviors.A.trainer_type: 'pop' is not"),
        ("default: {}\nA: B\nB: A", "line 2, A: should be a brain's"),
        ("default: {}\nbeta: 0.1", "line 2, beta: should be a brain's"),
        ("Ball: {trainer_type: ppo}", "Indent each behaviour under a line 'behaviors:'"),
        ("default_setings: {max_steps: 5}", "Did you mean 'default_settings'?"),
    ],
)
def test_a_fault_is_blamed_on_its_line(text, expected, refusal):
    [message] = refusal(text).splitlines()
    assert expected in message


CURRICULUM = """{
\t"measure": "progress", "thresholds": [0.1, 0.3], "min_lesson_length": 100,
\t"signal_smoothing": false, "parameters": {"height": [1.5, 2, 4]}
}"""


def advice_on(path):
    """The settings that a user gets by following the message."""
    with pytest.raises(UserError, match="file of an old ML-Agents") as error:
        load_settings(path)
    path.write_text("default: {trainer: ppo}\n" + str(error.value).split("\n\n")[1])
    return load_settings(path).environment_parameters


@pytest.mark.parametrize(
    ("name", "text"), [("Wall.json", CURRICULUM), ("a.yaml", f"Wall: {CURRICULUM.expandtabs()}")]
)
def test_a_curriculum_file_is_shown_in_todays_form(name, text, write):
    lessons = advice_on(write(text, name))["height"].curriculum
    assert [lesson.value.value for lesson in lessons] == [1.5, 2, 4]
    assert lessons[1].completion_criteria.model_dump() == {
        "behavior": "Wall",
        "measure": "progress",
        "threshold": 0.3,
        "min_lesson_length": 100,
        "signal_smoothing": False,
        "require_reset": False,
    }
    assert lessons[2].completion_criteria is None


def test_a_sampler_file_is_shown_in_todays_form(write):
    parameters = advice_on(
        write("""
        resampling-interval: 5000
        mass: {sampler-type: uniform, min_value: 0.5, max_value: 10}
        gravity: {sampler-type: multirange_uniform, intervals: [[7, 10], [15, 20]]}
    """)
    )
    assert parameters["mass"].curriculum[0].value.max_value == 10
    assert parameters["gravity"].curriculum[0].value.intervals == [(7, 10), (15, 20)]
