"""Which settings a behaviour ends up with: its own, the defaults', a preset's."""

import pytest

from brainforge.config.errors import UserError
from brainforge.config.loading import PRESETS, load_settings
from brainforge.config.sections.hyperparameters import PPOSettings, SACSettings

PRESET = """
    behaviors:
      Ball:
        max_steps: 100
        time_horizon: 10
        hyperparameters: {batch_size: 32, beta: 0.1}
"""


def test_an_unlisted_behaviour_is_an_error_with_the_names_on_both_sides(load):
    with pytest.raises(UserError, match=r"'My Behavior'.* only 'Striker', 'Goalie'"):
        load("behaviors: {Striker: {}, Goalie: {}}").for_behavior("My Behavior")


def test_an_unlisted_behaviour_gets_the_default_settings(load):
    settings = load("default_settings: {max_steps: 7}\nbehaviors: {Ball: {max_steps: 9}}")
    assert settings.for_behavior("Ball").max_steps == 9
    assert settings.for_behavior("Other").max_steps == 7


def test_without_behaviours_every_name_gets_ppo(load):
    for settings in load_settings(None), load(""), load("debug: true"):
        assert settings.for_behavior("Any").hyperparameters == PPOSettings()


def test_schedules_follow_the_learning_rate_unless_given(load):
    settings = load("""
        default_settings:
          hyperparameters: {learning_rate_schedule: constant, epsilon_schedule: linear}
    """)
    hyperparameters = settings.for_behavior("Ball").hyperparameters
    assert hyperparameters.beta_schedule == "constant"
    assert hyperparameters.epsilon_schedule == "linear"


def test_defaults_are_filled_in_before_they_are_inherited(load):
    ball = load("""
        default_settings:
          network_settings: {hidden_units: 16, memory: {}}
        behaviors:
          Ball:
            hyperparameters: {learning_rate_schedule: constant}
            network_settings: {memory: null}
            reward_signals: {rnd: {}}
    """).for_behavior("Ball")
    assert ball.hyperparameters.beta_schedule == "linear"
    assert (ball.network_settings.hidden_units, ball.network_settings.memory) == (16, None)
    assert list(ball.reward_signals) == ["extrinsic", "rnd"]


def test_another_algorithm_inherits_only_what_was_written_and_fits(load):
    ball = load("""
        default_settings:
          hyperparameters: {learning_rate: 0.5, beta: 0.1}
        behaviors:
          Ball: {trainer_type: SAC}
    """).for_behavior("Ball")
    assert ball.hyperparameters == SACSettings(learning_rate=0.5)


def test_encoding_size_counts_only_without_network_settings(load):
    ball = load("""
        default_settings:
          reward_signals:
            curiosity: {encoding_size: 32}
            rnd: {encoding_size: 32, network_settings: {num_layers: 1}}
    """).for_behavior("Ball")
    units = [signal.network_settings.hidden_units for signal in ball.reward_signals.values()]
    assert units == [32, 128]


def test_the_file_is_laid_over_the_preset(load, write):
    ball = load(
        """
        default_settings: {time_horizon: 20}
        behaviors: {Ball: {hyperparameters: {beta: 0.2}}}
        """,
        preset=write(PRESET, "preset.yaml"),
    ).for_behavior("Ball")
    assert (ball.max_steps, ball.time_horizon) == (100, 20)
    assert (ball.hyperparameters.batch_size, ball.hyperparameters.beta) == (32, 0.2)


@pytest.mark.parametrize(
    "text",
    [
        "default_settings: {reward_signals: {curiosity: false, extrinsic: {}}}",
        "behaviors: {Labyrinth: {reward_signals: {curiosity: false}}}",
        "behaviors: {Labyrinth: {reward_signals: {curiosity: No}}}",
        "default_settings: {reward_signals: {rnd: {}}}\n"
        "behaviors: {Labyrinth: {reward_signals: {curiosity: off, rnd: False}}}",
    ],
)
def test_false_removes_a_signal_from_saved_settings_too(text, load):
    preset = PRESETS["labyrinth"]
    settings = load(text, preset=preset)
    as_saved, as_swept = settings.resolved(), settings.model_dump(mode="json", exclude_unset=True)
    for read in (settings, *(load_settings(d, preset=preset) for d in (as_saved, as_swept))):
        assert list(read.for_behavior("Labyrinth").reward_signals) == ["extrinsic"]


def test_a_fault_over_a_preset_is_blamed_on_the_users_line(refusal, write):
    message = refusal("behaviors: {Ball: {max_steps: x}}", preset=write(PRESET, "preset.yaml"))
    assert "game.yaml, line 1, behaviors.Ball.max_steps" in message


def test_a_scene_needs_no_build_for_several_players(load, write):
    settings = load("env_settings: {num_envs: 2}", preset=write(PRESET, "preset.yaml"))
    assert settings.env_settings.num_envs == 2


@pytest.mark.parametrize(
    "text",
    [
        "behaviors: {Ball: {trainer_type: SAC}}",
        "default_settings: {trainer_type: sac}",
        "default_settings: {hyperparameters: {beta: 1}}\nbehaviors: {Ball: {trainer_type: sac}}",
    ],
)
def test_another_algorithm_keeps_the_preset_but_for_its_hyperparameters(text, load):
    ball = load(text, preset=PRESETS["ball"]).for_behavior("Ball")
    assert ball.hyperparameters == SACSettings()
    assert (ball.network_settings.normalize, ball.max_steps) == (True, 60000)


def test_settings_under_another_name_than_the_scenes_get_a_warning(load, caplog):
    load("behaviors: {3DBall: {max_steps: 5}}", preset=PRESETS["ball"])
    [warning] = caplog.messages
    assert "is 'Ball', so the settings of '3DBall' have no effect" in warning
