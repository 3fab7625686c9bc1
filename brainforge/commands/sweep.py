from argparse import ArgumentParser, Namespace

from brainforge.config.errors import require
from brainforge.flags import add_training_flags, settings_from
from brainforge.output import CommandOutput, add_json_flag

SUMMARY = "Search for better settings, and write the best as best.yaml."
EXAMPLE = "ball.yaml --env Builds/Ball --trials 30 --jobs 4 --max-steps 200000"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--trials", type=int, default=20, metavar="N", help="Trials in all. Default: 20.")
    add("--jobs", type=int, default=1, metavar="N", help="Trials at once. Default: 1.")
    add_json_flag(parser)
    add_training_flags(parser)


def run(options: Namespace) -> CommandOutput:
    # It is the sweep that resumes, so --initialize-from must still hold for its trials.
    resumes, options.resume = bool(options.resume), None
    settings = settings_from(options)
    if resumes:
        resuming = settings.checkpoint_settings.model_copy(update={"resume": True})
        settings = settings.model_copy(update={"checkpoint_settings": resuming})
    require("optuna", "sweep")
    from brainforge.trainers.tools.sweep.folder import as_table
    from brainforge.trainers.tools.sweep.search import sweep

    ranking = sweep(settings, options.scene, options.trials, options.jobs)
    return CommandOutput(ranking, as_table(ranking))
