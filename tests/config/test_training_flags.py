import argparse
import shlex

import pytest

from brainforge.config.sections.behavior import BehaviorSettings
from brainforge.config.sections.run import CheckpointSettings
from brainforge.flags import add_training_flags, overrides_from


@pytest.fixture
def parser():
    parser = argparse.ArgumentParser()
    add_training_flags(parser)
    return parser


@pytest.fixture
def flags(parser):
    return lambda line: overrides_from(parser.parse_args(shlex.split(line)))


def test_every_official_flag_reaches_its_key(load, flags):
    line = """
        --env game --base-port 6000 --num-envs 2 --num-areas 3 --seed 4 --timeout-wait 5
        --max-lifetime-restarts -1 --restarts-rate-limit-n 6 --restarts-rate-limit-period-s 7
        --width 8 --height 9 --quality-level 1 --time-scale 1.5 --target-frame-rate 30
        --capture-frame-rate 0 --no-graphics --no-graphics-monitor --run=first --results-dir out
        --force --inference --initialize-from old --torch-device CPU --debug
        --env-args --seed 99 -batchmode
    """
    from_file = load("""
        env_settings: {
          env_path: game, base_port: 6000, num_envs: 2, num_areas: 3, seed: 4, timeout_wait: 5,
          max_lifetime_restarts: -1, restarts_rate_limit_n: 6, restarts_rate_limit_period_s: 7,
          env_args: [--seed, 99, -batchmode]}
        engine_settings: {
          width: 8, height: 9, quality_level: 1, time_scale: 1.5, target_frame_rate: 30,
          capture_frame_rate: 0, no_graphics: true, no_graphics_monitor: true}
        checkpoint_settings: {
          run_id: first, results_dir: out, force: true, inference: true, initialize_from: old}
        torch_settings: {device: cpu}
        debug: true
    """)
    assert load("", flags(line)).resolved() == from_file.resolved()


def test_only_given_flags_override_the_file_even_at_their_default(load, flags):
    text = "engine_settings: {width: 640, height: 480, no_graphics: true}"
    engine = load(text, flags("--width 84")).engine_settings
    assert (engine.width, engine.height, engine.no_graphics) == (84, 480, True)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "behaviors: {Ball: {max_steps: 5, network_settings: {deterministic: false}}}",
        "default_settings: {max_steps: 5}",
        "default_settings: {max_steps: 5}\nbehaviors: {Other: {}}",
    ],
)
def test_behaviour_flags_reach_listed_and_unlisted_behaviours(text, load, flags):
    ball = load(text, flags("--max-steps 1e3 --deterministic")).for_behavior("Ball")
    assert (ball.max_steps, ball.network_settings.deterministic) == (1000, True)


def test_behaviour_flags_do_not_admit_unlisted_behaviours(load, flags):
    assert load("behaviors: {Ball: {}}", flags("--max-steps 9")).default_settings is None


def test_even_checkpoints_follow_max_steps(load, flags):
    text = "behaviors: {Ball: {even_checkpoints: true, keep_checkpoints: 4}}"
    assert load(text, flags("--max-steps 1000")).for_behavior("Ball").checkpoint_interval == 250


def test_sections_made_in_python_derive_their_values_too():
    even = BehaviorSettings(max_steps=1000, keep_checkpoints=4, even_checkpoints=True)
    assert even.checkpoint_interval == 250
    old = CheckpointSettings(load_model=True)
    assert (old.resume, old.load_model) == (True, False)


def test_a_drawn_seed_goes_into_a_copy_and_a_given_one_stays(load, flags):
    settings = load("behaviors: {Ball: {max_steps: 5}}")
    seeded = settings.with_seed()
    assert settings.env_settings.seed == -1 < seeded.env_settings.seed
    assert seeded.written == settings.written
    assert load("", flags("--seed 0")).with_seed().env_settings.seed == 0


@pytest.mark.parametrize(
    ("in_file", "line", "expected"),
    [
        ("resume: true", "--initialize-from old", (False, "old")),
        ("initialize_from: old", "--resume", (True, None)),
        ("initialize_from: old", "--load", (True, None)),
        ("load_model: true", "--initialize-from old", (False, "old")),
        ("load_model: true, initialize_from: old", "", (True, None)),
        ("", "--resume --initialize-from old", (True, None)),
        ("resume: true, initialize_from: old", "", (True, None)),
    ],
)
def test_a_flag_beats_the_file_and_resume_wins_a_tie(in_file, line, expected, load, flags, caplog):
    settings = load(f"checkpoint_settings: {{{in_file}}}", flags(line)).checkpoint_settings
    assert (settings.resume, settings.initialize_from) == expected
    assert "is ignored" in caplog.text


@pytest.mark.parametrize("flag", ["--train", "--load", "--torch", "--tensorflow"])
def test_old_flags_are_hidden_and_warn(flag, load, flags, parser, caplog):
    load("{}", flags(flag))
    [warning] = caplog.messages
    assert warning.startswith(flag)
    assert flag not in parser.format_help().split()


def test_a_wrong_flag_is_blamed_once_and_not_on_the_file(refusal, flags):
    message = refusal("behaviors: {A: {max_steps: 5}, B: {}}", flags("--max-steps -1"))
    assert message == "--max-steps: should be greater than or equal to 0, but is -1."


def test_help_shows_the_defaults_of_the_settings(parser):
    assert "Default: 5005." in " ".join(parser.format_help().split())
