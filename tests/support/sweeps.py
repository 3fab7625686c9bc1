"""Prepares a sweep's folder."""

from contextlib import chdir
from pathlib import Path

from optuna.trial import TrialState

from brainforge.config.loading import PRESETS, load_settings
from brainforge.trainers.tools.sweep.folder import SweepFolder
from brainforge.trainers.tools.sweep.space import SearchSpace
from brainforge.trainers.tools.sweep.study import Study


def begin_with_good_trials(folder, step):
    """Give the sweep of `ball` in c.yaml three finished trials that score 9 at `step`."""
    with chdir(folder):
        settings = load_settings(Path("c.yaml"), preset=PRESETS["ball"])
        with SweepFolder(settings.checkpoint_settings).open() as storage:
            study = Study(storage, SearchSpace(settings, "ball"), seed=1)
            for trial in (study.ask() for _ in range(3)):
                trial.report(9, step=step)
                study.tell(trial, TrialState.COMPLETE, 9)
