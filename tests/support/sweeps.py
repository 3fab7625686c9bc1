"""Prepares a sweep's folder."""

from contextlib import chdir
from pathlib import Path

from optuna.trial import TrialState

from brainforge.config.loading import PRESETS, load_settings
from brainforge.trainers.tools.sweep.folder import SweepFolder
from brainforge.trainers.tools.sweep.space import Space
from brainforge.trainers.tools.sweep.study import Study


def begin_with_good_trials(folder, step):
    """The sweep of `ball` in c.yaml gets three finished trials that score 9 at `step`."""
    with chdir(folder):
        settings = load_settings(Path("c.yaml"), preset=PRESETS["ball"])
        with SweepFolder(settings.checkpoint_settings).open() as storage:
            ledger = Study(storage, Space(settings, "ball"), settings.sweep)
            ledger.begin(1, "ball", None)
            for trial in (ledger.ask() for _ in range(3)):
                trial.report(9, step=step)
                ledger.tell(trial, TrialState.COMPLETE, 9, None)
