import json
import re
from dataclasses import replace

import pytest
import yaml

from brainforge.config.errors import UserError
from brainforge.config.loading import EVERY_BEHAVIOR, PRESETS, load_settings
from brainforge.config.plugins import trusting
from brainforge.config.sections.behavior import BehaviorSettings
from brainforge.config.settings import RunSettings
from brainforge.models.layers.encoders import VISUAL_ENCODERS
from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from brainforge.trainers.tuning.fitter import BehaviorCounter, BehaviorInfo, fit
from brainforge.unity_envs.pool import Turn
from support.cli import call, scene
from support.specs import make_brain, make_steps, sensor

SEEN = BehaviorInfo(make_brain().spec, agents=12)


def laid_over(data, **flags):
    settings = load_settings(data, {"preset": "tuned", EVERY_BEHAVIOR: flags})
    return settings.written.lay_over("Ball", fit(SEEN))


@pytest.mark.parametrize("side", [1, 4, 5, 19, 20, 63, 64])
def test_the_encoder_fits_the_smallest_picture(side):
    spec = make_brain([sensor(84, 84, 3), sensor(side, 90, 1)]).spec
    network = BehaviorSettings(**fit(BehaviorInfo(spec, 1))).network_settings
    assert VISUAL_ENCODERS[network.vis_encode_type].smallest_side <= side


def test_the_buffer_grows_with_the_agents_and_shrinks_for_a_small_budget():
    def buffer(agents, max_steps=None):
        fitted = fit(SEEN._replace(agents=agents), max_steps)
        return BehaviorSettings(**fitted).hyperparameters.buffer_size

    assert [buffer(1), buffer(64), buffer(9999, 10**8)] == [2048, 8192, 32768]
    assert [buffer(64, 24_000), buffer(64, 1)] == [256, 128]


def test_a_small_budget_gets_bold_updates_and_a_large_one_wide_noise():
    small, large = (BehaviorSettings(**fit(SEEN, steps)) for steps in (20_000, 500_000))
    keys = ("learning_rate", "lambd", "epsilon", "advantage_floor", "initial_deviation")
    assert [getattr(small.hyperparameters, key) for key in keys] == [0.002, 0.7, 0.3, 0.5, 1]
    assert [getattr(large.hyperparameters, key) for key in keys] == [0.0004, 0.94, 0.2, 0, 2.5]
    assert [s.network_settings.activation for s in (small, large)] == ["swish", "tanh"]


def test_an_algorithm_that_replays_gets_layer_norm():
    network = BehaviorSettings(**fit(SEEN, replays=True)).network_settings
    assert (network.layer_norm, network.activation) == (True, "swish")


@pytest.mark.parametrize(
    ("cast", "rivals"),
    [
        ([("A", 0), ("B", 0)], [False, False]),
        ([("A", 0), ("B", 1)], [True, True]),
        ([("A", 0), ("A", 1), ("B", 0)], [True, False]),
    ],
)
def test_only_behaviours_that_face_another_team_have_rivals(cast, rivals):
    brains = [replace(make_brain(), name=name, team=team) for name, team in cast]
    counter = BehaviorCounter(players=3)
    counter.add(Turn([make_steps(brain, [id_]) for id_, brain in enumerate(brains)]))
    assert [counter.info(name).has_rivals for name in "AB"] == rivals
    assert counter.info("B").agents == 3


def test_it_is_the_default_only_with_no_file_and_no_scene():
    assert load_settings(None).preset == "tuned"
    assert load_settings(PRESETS["ball"]).preset is None
    assert load_settings(None, preset=PRESETS["ball"]).preset is None


def test_flags_beat_the_behaviour_its_defaults_and_the_fit_key_by_key():
    data = {
        "default_settings": {"hyperparameters": {"beta": 0.1, "lambd": 0.5}},
        "behaviors": {"Ball": {"hyperparameters": {"beta": 0.2}, "max_steps": 5}},
    }
    settings = laid_over(data, max_steps=7)
    chosen = settings.hyperparameters
    assert (settings.max_steps, chosen.beta, chosen.lambd, chosen.num_epoch) == (7, 0.2, 0.5, 8)


def test_false_takes_out_the_games_reward():
    signals = {"extrinsic": False, "rnd": {}}
    settings = laid_over({"behaviors": {"Ball": {"reward_signals": signals}}})
    assert list(settings.reward_signals) == ["rnd"]


def test_settings_that_were_built_in_python_win_too():
    settings = RunSettings(preset="tuned", behaviors={"Ball": {"time_horizon": 7}})
    assert settings.written.lay_over("Ball", fit(SEEN)).time_horizon == 7


@pytest.mark.parametrize(
    ("written", "sizes"),
    [
        ({"hyperparameters": {"buffer_size": 512}}, (64, 512)),
        ({"hyperparameters": {"buffer_size": 50}}, (50, 50)),
        ({"hyperparameters": {"batch_size": 20000}}, (20000, 20000)),
        ({"network_settings": {"memory": {"sequence_length": 600}}}, (600, 2048)),
        ({"network_settings": {"memory": {}}}, (512, 2048)),
        ({"trainer_type": "poca"}, (64, 2048)),
        ({"trainer_type": "sac"}, (128, 50000)),
    ],
)
def test_the_fit_makes_room_for_what_was_written(written, sizes):
    chosen = laid_over({"behaviors": {"Ball": written}}).hyperparameters
    assert (chosen.batch_size, chosen.buffer_size) == sizes


def test_a_key_that_the_fitted_algorithm_lacks_is_refused_by_name():
    settings = load_settings({"default_settings": {"hyperparameters": {"use_critic": True}}})
    with pytest.raises(UserError, match="use_critic"):
        settings.written.lay_over("Ball", fit(SEEN._replace(has_groups=True)))


def test_the_user_may_name_code_but_a_stored_fit_may_not():
    network = {"network_settings": {"encoder": {"type": "keras.layers:Dense"}}}
    with trusting():
        settings = load_settings({"preset": "tuned", "default_settings": network})
    assert settings.written.lay_over("Ball", fit(SEEN)).network_settings.encoder
    with pytest.raises(UserError, match="importing it would run it"):
        load_settings(None).written.lay_over("Ball", fit(SEEN) | network)


def test_a_run_records_its_fit_sums_up_and_keeps_the_fit_on_resuming(tmp_path):
    (tmp_path / "mine.yaml").write_text("behaviors: {Ball: {network_settings: {num_layers: 1}}}")
    results = tmp_path / "results" / "ppo"

    def train(*flags):
        outcome = call(tmp_path, *scene("ball", "mine.yaml", *flags))
        assert (outcome.code, outcome.err) == (0, "")
        recorded = yaml.safe_load((results / "configuration.yaml").read_text())["behaviors"]["Ball"]
        assert Checkpoint.load(results / "Ball" / "checkpoint.npz").settings == recorded
        return outcome.out, recorded

    out, first = train("--preset", "tuned", "--max-steps", 3000)
    assert "Ball: using the preset 'tuned'" in out
    assert first["hyperparameters"]["buffer_size"] == 128
    assert first["network_settings"]["num_layers"] == 1

    run = json.loads(call(tmp_path, "report", "ppo", "--json").out)["runs"]["ppo"]
    printed = re.search(r"Time: game (\S+) s .*acting (\S+) s .*learning (\S+) s ", out).groups()
    assert list(run["time"].values()) == pytest.approx(list(map(float, printed)), abs=0.051)
    assert min(run["time"].values()) > 0

    # A new fit would choose a larger buffer for this budget, as would the scene's preset.
    out, second = train("--resume", "--max-steps", 6000)
    assert second == first | {"max_steps": 6000}


@pytest.mark.reference
def test_with_no_yaml_it_learns_in_unitys_runtime(reference_player, tmp_path):
    flags, rewards = ["--env", reference_player, "--base-port", 0, "--max-steps", 12000], []
    for seed in range(1, 6):
        run = "--seed", seed, "--run-id", seed, *flags
        outcome = call(tmp_path, "train", *run, "--env-args", "--scene", "ball", "--strict")
        assert (outcome.code, outcome.err) == (0, "")
        assert "using the preset 'tuned'" in outcome.out
        rewards.append(outcome.rewards("Ball")[12000])
    # About one seed in fifteen needs more steps, and any change of rounding moves which one.
    assert sum(reward > 8 for reward in rewards) >= 4
