"""Runs a sweep: it keeps some trials running until enough have finished."""

import logging
from contextlib import nullcontext
from dataclasses import dataclass
from threading import Event
from typing import TYPE_CHECKING, Any

from optuna.trial import Trial, TrialState

from brainforge.config.errors import UserError
from brainforge.config.settings import RunSettings
from brainforge.trainers.cluster.connection import connected
from brainforge.trainers.runtime.interrupts import stop_on_signals
from brainforge.trainers.tools.sweep.folder import SweepFolder, write_ranking
from brainforge.trainers.tools.sweep.space import SearchSpace
from brainforge.trainers.tools.sweep.study import Study
from brainforge.trainers.tools.sweep.trial import LocalTrial, TrialEnd, TrialProgress, TrialSpec
from brainforge.unity_envs.games import find_game

if TYPE_CHECKING:  # Ray is an extra.
    from brainforge.trainers.tools.sweep.remote_trial import RemoteTrial

logger = logging.getLogger(__name__)

_HOPELESS_FAILURES = 3
_POLL_SECONDS = 0.2


def sweep(settings: RunSettings, scene: str | None, trials: int, jobs: int) -> dict[str, Any]:
    """Run trials until there are `trials`, with those before a resume, and return the ranking."""
    _check(settings, scene, trials, jobs)
    space, folder = SearchSpace(settings, scene), SweepFolder(settings.checkpoint_settings)
    address = settings.env_settings.ray_address
    cluster = connected(address) if address else nullcontext()
    with stop_on_signals() as stop, cluster, folder.open() as storage:
        study = Study(storage, space, settings.with_seed().env_settings.seed)
        _TrialRunner(study, folder).run(trials - len(study.ranking()), jobs, stop)
        if stop.is_set():
            logger.info("The sweep is stopped. Continue it with --resume.")
        ranking = write_ranking(study, folder)
        if not (ranking["best"] or stop.is_set()):
            raise UserError(f"No trial has finished. Their logs are in {folder.path}.")
        return ranking


def _check(settings: RunSettings, scene: str | None, trials: int, jobs: int) -> None:
    players = settings.env_settings
    if min(trials, jobs) < 1:
        raise UserError(f"--trials is {trials} and --jobs is {jobs}. Make each 1 or more.")
    if not (scene or players.env_path or players.gym):
        raise UserError("A sweep starts its game for each trial. Give --env, --scene or --gym.")
    if settings.checkpoint_settings.inference:
        raise UserError("A sweep compares what trials learn. Leave --inference out.")
    if players.num_envs == "auto":
        raise UserError("Trials compare only with equal numbers of players. Give --num-envs N.")
    if settings.preset:
        raise UserError(
            "A sweep varies written settings, and the preset tuned is fitted anew in each run. "
            "Give a YAML file without that preset; brainforge doctor writes one."
        )
    if settings.sweep.behavior:
        settings.for_behavior(settings.sweep.behavior)
    if not (players.ray_address and players.env_path and not scene):
        find_game(settings, scene)  # On a cluster, only the nodes need the build.


@dataclass
class _RunningTrial:
    trial: Trial
    process: "LocalTrial | RemoteTrial"
    stage: int = 0
    is_pruned: bool = False


class _TrialRunner:
    def __init__(self, study: Study, folder: SweepFolder) -> None:
        self._study, self._folder = study, folder
        self._failures, self._has_score = 0, False

    def run(self, trials: int, jobs: int, stop: Event) -> None:
        """Run `trials` more trials, `jobs` at a time, or until `stop` is set."""
        slots: dict[int, _RunningTrial] = {}
        try:
            while (trials > 0 or slots) and not stop.is_set():
                for slot in sorted(set(range(jobs)) - slots.keys())[: max(trials, 0)]:
                    slots[slot], trials = self._start(slot), trials - 1
                for slot, running in list(slots.items()):
                    message = running.process.receive(_POLL_SECONDS / len(slots))
                    if not message or stop.is_set():
                        continue
                    self._has_score |= message.score is not None
                    if isinstance(message, TrialEnd):
                        self._finish(running, message)
                        slots.pop(slot).process.close()
                    else:
                        self._report(running, message)
        finally:  # These stay unfinished in the study, and --resume runs them again.
            for running in slots.values():
                running.process.stop()
            for running in slots.values():
                running.process.close()

    def _start(self, slot: int) -> _RunningTrial:
        trial, space = self._study.ask(), self._study.space
        players = space.settings.env_settings
        port = players.base_port if "base_port" in players.model_fields_set else 0
        flags = {
            "checkpoint_settings": self._folder.flags(trial.number),
            "env_settings": {"base_port": port and port + slot * players.players_at_start},
        }
        config, log = self._study.config(space.values(trial.params)), self._folder.log(trial.number)
        behavior = space.settings.sweep.behavior
        spec = TrialSpec(config=config, flags=flags, scene=space.scene, behavior=behavior, log=log)
        logger.info("Trial %d begins. Its log is %s", trial.number, log)
        if not players.ray_address:
            return _RunningTrial(trial, LocalTrial(spec))
        from brainforge.trainers.tools.sweep.remote_trial import RemoteTrial

        return _RunningTrial(trial, RemoteTrial(spec))

    def _report(self, running: _RunningTrial, progress: TrialProgress) -> None:
        """Pass a new stage's score to the pruner. A trial that was restarted repeats its stages."""
        if progress.stage > running.stage and not running.is_pruned:
            running.stage = progress.stage
            running.trial.report(progress.score, progress.stage)
            if running.trial.should_prune():
                running.is_pruned = True
                running.process.stop()

    def _finish(self, running: _RunningTrial, end: TrialEnd) -> None:
        if end.score is not None:
            result = self._study.tell(running.trial, TrialState.COMPLETE, end.score)
        elif running.is_pruned:
            result = self._study.tell(running.trial, TrialState.PRUNED)
        else:
            error = end.error or "A signal stopped it."
            result = self._study.tell(running.trial, TrialState.FAIL, error=error)
        write_ranking(self._study, self._folder)
        if not result.error:
            logger.info("Trial %d is %s, at %.4g.", result.number, result.state, result.score)
            return
        logger.warning("Trial %d failed. %s", result.number, result.error)
        self._failures += 1
        if self._failures >= _HOPELESS_FAILURES and not self._has_score:
            raise UserError(
                f"The first {self._failures} trials failed before they had a score, so the fault "
                "is probably not in their values. Fix it, then go on with --resume."
            )
