from contextlib import contextmanager

import numpy as np
import pytest
import yaml
from optuna.distributions import FloatDistribution, IntDistribution
from optuna.trial import TrialState

from brainforge.config.errors import UserError
from brainforge.config.loading import PRESETS, load_settings
from brainforge.config.sections.hyperparameters import TRAINER_TYPES
from brainforge.trainers.callbacks import EndedEpisodes, Summary
from brainforge.trainers.tools.sweep.folder import SweepFolder
from brainforge.trainers.tools.sweep.space import SearchSpace
from brainforge.trainers.tools.sweep.study import Study
from brainforge.trainers.tools.sweep.trial import Scorer
from support.cli import call


def settings(text, **options):
    return load_settings(yaml.safe_load(text), **options)


@contextmanager
def opened(tmp_path, text, seed=1, **flags):
    chosen = settings(
        text, overrides={"checkpoint_settings": {"results_dir": str(tmp_path), **flags}}
    )
    with SweepFolder(chosen.checkpoint_settings).open() as storage:
        study = Study(storage, SearchSpace(chosen, None), seed)
        assert study.seed == 1
        yield study


@pytest.mark.parametrize("case", [*TRAINER_TYPES, *PRESETS])
def test_the_default_space_holds_the_configuration_itself(case):
    scene = case if case in PRESETS else None
    given = load_settings(
        None if scene else {"behaviors": {"A": {"trainer_type": case}, "A.B": {}}},
        preset=PRESETS.get(case),
    )
    space = SearchSpace(given, scene)
    assert len(space.distributions) >= 6
    assert space.check(space.present).resolved() == given.resolved()


def test_a_path_reaches_every_behaviour_or_one_and_takes_its_setting_s_type():
    space = SearchSpace(
        settings("""
        behaviors: {A: {}, B: {}}
        sweep:
          parameters:
            hyperparameters.learning_rate_schedule: [constant]
            hyperparameters.lambd: {min: 0, max: 1}
            behaviors.B.time_horizon: {min: 8, max: 64, log: true}
            network_settings.hidden_units: [[8, 4]]
        """),
        None,
    )
    assert space.distributions["hyperparameters.lambd"] == FloatDistribution(0, 1)
    assert space.distributions["behaviors.B.time_horizon"] == IntDistribution(8, 64, log=True)
    drawn = {
        path: d.choices[0] if hasattr(d, "choices") else d.low
        for path, d in space.distributions.items()
    }
    a, b = space.check(space.values(drawn)).behaviors.values()
    assert (a.time_horizon, b.time_horizon, a.network_settings.hidden_units) == (64, 8, (8, 4))
    assert a.hyperparameters.beta_schedule == "constant"  # It follows the learning rate's.


@pytest.mark.parametrize(
    ("section", "flags", "message"),
    [
        ("parameters: {hyperparameters.learnin_rate: [1]}", [], "Did you mean 'learning_rate'"),
        ("parameters: {network_settings.zzz: [1]}", [], "is no setting"),
        ("parameters: {network_settings.activation: [relu, tan]}", [], "to 'tan'"),
        ("parameters: {hyperparameters.lambd: {min: 0, max: 2}}", [], "to 2.0"),
        ("parameters: {hyperparameters.beta: {min: 0, max: 1, log: true}}", [], "line 1"),
        ("parameters: {time_horizon: 5}", [], "nothing to search"),
        ("behavior: Bal", [], "'Bal'"),
        ("", ["--trials", 0], "1 or more"),
        ("", ["--preset", "tuned"], "doctor writes one"),
        ("", ["--resume"], "no sweep to resume"),
    ],
)
def test_a_mistake_is_refused_before_any_folder_is_made(tmp_path, section, flags, message):
    (tmp_path / "c.yaml").write_text(f"sweep: {{{section}}}")
    outcome = call(tmp_path, "sweep", "c.yaml", "--scene", "ball", *flags)
    assert (outcome.code, (tmp_path / "results").exists()) == (1, False)
    assert message in outcome.err


def test_the_score_is_the_last_tenth_s_or_the_rating():
    given = settings("{default_settings: {max_steps: 100}, behaviors: {Duel: {self_play: {}}}}")
    reports = []
    scorer, rated = Scorer(given, "A", lambda *x: reports.append(x)), Scorer(given, None, max)
    for name, step, reward, count in [
        ("A", 10, 1, 20),
        ("B", 15, 99, 1),
        ("A", 22, 3, 10),
        ("A", 28, 6, 5),
    ]:
        scorer.on_episodes(
            EndedEpisodes(name, step, np.full(count, reward), None, None, np.ones(1))
        )
    assert reports == [(1, 2), (2, 4)]  # with the group's 1
    # Five ended after step 25.2. Ten must count, so all of the turn before do too.
    assert scorer.score == (10 * 4 + 5 * 7) / 15
    scorer.on_episodes(EndedEpisodes("A", 28, np.array([1e9]), None, None, np.ones(1)))
    assert scorer.score == (10 * 4 + 5 * 7) / 15  # A freak reward is left out.
    rated.on_episodes(EndedEpisodes("Duel", 5, np.ones(1), None, None, np.ones(1)))
    rated.on_summary(Summary("Duel", 5, 1.0, {"Self-play/ELO": 1234}))
    assert rated.score == 1234


def test_values_that_do_not_fit_each_other_are_no_trial(tmp_path):
    text = """
        sweep:
          parameters:
            hyperparameters.batch_size: [8, 20000]
            hyperparameters.buffer_size: [8, 20000]
        """
    with opened(tmp_path, text) as study:
        for score in range(8):
            last = study.tell(study.ask(), TrialState.COMPLETE, score - 3)
        ranking = study.ranking()
    assert last.number > 7
    assert [result.score for result in ranking] == [4, 3, 2, 1, 0, -1, -2, -3]
    assert (20000, 8) not in {tuple(result.parameters.values()) for result in ranking}


def test_a_study_resumes_only_as_it_began_and_is_never_lost(tmp_path):
    with opened(tmp_path, "{}") as study:
        study.tell(study.ask(), TrialState.COMPLETE, 1)
        unfinished = study.ask().params
        with pytest.raises(UserError, match="Another sweep"), opened(tmp_path, "{}", force=True):
            pass
    with opened(tmp_path, "{}", seed=2, resume=True) as study:
        assert (len(study.ranking()), study.ask().params) == (1, unfinished)
        assert study.ask().params != unfinished
    for message, text, flags in [
        ("already holds a sweep", "{}", {}),
        ("other default_settings", "default_settings: {max_steps: 5}", {"resume": True}),
    ]:
        with pytest.raises(UserError, match=message), opened(tmp_path, text, **flags):
            pass
    with opened(tmp_path, "{}", force=True) as study:
        assert study.ranking() == []
    assert (tmp_path / "sweep/replaced-1/study.log").is_file()
