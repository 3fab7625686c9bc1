"""Keeps some trials running until there have been enough, and writes the best settings."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Event
from typing import TYPE_CHECKING, Any

import yaml
from optuna.trial import Trial, TrialState

from brainforge.config.errors import UserError
from brainforge.config.section import deep_merge
from brainforge.config.settings import RunSettings
from brainforge.trainers.checkpoints.files import write_atomically
from brainforge.trainers.cluster.connection import connected
from brainforge.trainers.runtime.interrupts import stop_on_signals
from brainforge.trainers.tools.sweep.folder import SweepFolder
from brainforge.trainers.tools.sweep.local_trial import Outcome, Progress, Task, Worker
from brainforge.trainers.tools.sweep.space import Space
from brainforge.trainers.tools.sweep.study import Study
from brainforge.unity_envs.games import find_game

if TYPE_CHECKING:
    from brainforge.trainers.tools.sweep.remote_trial import RemoteWorker

logger = logging.getLogger(__name__)

_HOPELESS_FAILURES = 3
_POLL_SECONDS = 0.2

Launch = Callable[[Task], "Worker | RemoteWorker"]


def sweep(settings: RunSettings, scene: str | None, trials: int, jobs: int) -> dict[str, Any]:
    """Returns what ranking.json holds. `trials` counts those of a resumed sweep, too."""
    _check(settings, scene, trials, jobs)
    space, folder = Space(settings, scene), SweepFolder(settings.checkpoint_settings)
    with stop_on_signals() as stop, _launcher(settings) as launch, folder.open() as storage:
        ledger = Study(storage, space, settings.sweep)
        seed = ledger.begin(settings.with_seed().env_settings.seed, scene, settings.sweep.behavior)
        search = _Search(settings, scene, space, folder, ledger, seed, launch)
        return search.run(trials, jobs, stop)


@contextmanager
def _launcher(settings: RunSettings) -> Iterator[Launch]:
    if not (address := settings.env_settings.ray_address):
        yield Worker
        return
    with connected(address):
        from brainforge.trainers.tools.sweep.remote_trial import RemoteWorker

        yield RemoteWorker


def _check(settings: RunSettings, scene: str | None, trials: int, jobs: int) -> None:
    if min(trials, jobs) < 1:
        raise UserError(f"--trials is {trials} and --jobs is {jobs}. Make each 1 or more.")
    if not (scene or settings.env_settings.env_path or settings.env_settings.gym):
        raise UserError("A sweep starts its game for each trial. Give --env, --scene or --gym.")
    if settings.checkpoint_settings.inference:
        raise UserError("A sweep compares what trials learn. Leave --inference out.")
    if settings.env_settings.num_envs == "auto":
        raise UserError("Trials compare only with equal numbers of players. Give --num-envs N.")
    if settings.preset:
        raise UserError(
            "A sweep varies written settings, and the preset tuned is fitted anew in each run. "
            "Give a YAML file without that preset; brainforge doctor writes one."
        )
    if settings.sweep.behavior:
        settings.for_behavior(settings.sweep.behavior)
    if not (settings.env_settings.ray_address and settings.env_settings.env_path and not scene):
        find_game(settings, scene)  # On a cluster, only the nodes need the build.


@dataclass
class _Job:
    trial: Trial
    worker: "Worker | RemoteWorker"
    stage: int = 0
    is_pruned: bool = False


@dataclass
class _Search:
    settings: RunSettings
    scene: str | None
    space: Space
    folder: SweepFolder
    ledger: Study
    seed: int
    launch: Launch
    failures: int = 0
    has_trained: bool = False

    def run(self, trials: int, jobs: int, stop: Event) -> dict[str, Any]:
        running: dict[int, _Job] = {}  # by slot
        left = trials - len(self.ledger.ranking())
        try:
            while (left > 0 or running) and not stop.is_set():
                for slot in sorted(set(range(jobs)) - running.keys())[: max(left, 0)]:
                    running[slot], left = self._start(slot), left - 1
                for slot, job in list(running.items()):
                    message = job.worker.receive(_POLL_SECONDS / len(running))
                    if message and not stop.is_set() and self._hear(job, message):
                        running.pop(slot).worker.close()
        finally:  # These stay unfinished in the study, and --resume runs them again.
            for job in running.values():
                job.worker.stop()
            for job in running.values():
                job.worker.close()
        if stop.is_set():
            logger.info("The sweep is stopped. Continue it with --resume.")
        report = self._write()
        if not (report["best"] or stop.is_set()):
            raise UserError(f"No trial has finished. Their logs are in {self.folder.path}.")
        return report

    def _start(self, slot: int) -> _Job:
        trial, players = self.ledger.ask(), self.settings.env_settings
        first_port = players.base_port if "base_port" in players.model_fields_set else 0
        flags = {
            "checkpoint_settings": self.folder.flags(trial.number),
            "env_settings": {
                "base_port": first_port and first_port + slot * players.players_at_start
            },
        }
        config, log = self._config(self.space.values(trial.params)), self.folder.log(trial.number)
        logger.info("Trial %d begins. Its log is %s", trial.number, log)
        return _Job(
            trial, self.launch(Task(config, flags, self.scene, self.settings.sweep.behavior, log))
        )

    def _config(self, values: dict[str, Any]) -> dict[str, Any]:
        return deep_merge(self.space.config(values), {"env_settings": {"seed": self.seed}})

    def _hear(self, job: _Job, message: Progress | Outcome) -> bool:
        """Returns whether the trial is over."""
        self.has_trained |= message.score is not None
        if isinstance(message, Outcome):
            self._finish(job, message)
        elif not job.is_pruned and message.stage > job.stage:  # One that began again repeats some.
            self._judge(job, message)
        return isinstance(message, Outcome)

    def _judge(self, job: _Job, progress: Progress) -> None:
        job.stage = progress.stage
        job.trial.report(progress.score, progress.stage)
        if job.trial.should_prune():
            job.is_pruned = True
            job.worker.stop()

    def _finish(self, job: _Job, outcome: Outcome) -> None:
        if outcome.score is not None:
            result = self.ledger.tell(job.trial, TrialState.COMPLETE, outcome.score, None)
        elif job.is_pruned:
            result = self.ledger.tell(job.trial, TrialState.PRUNED, None, None)
        else:
            error = outcome.error or "A signal stopped it."
            result = self.ledger.tell(job.trial, TrialState.FAIL, None, error)
        self._write()
        if not result.error:
            logger.info("Trial %d is %s, at %.4g.", result.number, result.state, result.score)
            return
        logger.warning("Trial %d failed. %s", result.number, result.error)
        self.failures += 1
        if self.failures >= _HOPELESS_FAILURES and not self.has_trained:
            raise UserError(
                f"The first {self.failures} trials failed before they had a score, so the fault "
                "is hardly in their values. Mend it, then go on with --resume."
            )

    def _write(self) -> dict[str, Any]:
        ranking = self.ledger.ranking()
        has_best = bool(ranking) and ranking[0].state == "complete"
        if has_best:
            best = ranking[0]
            heading = f"# Trial {best.number}, which scored {best.score:.6g}.\n"
            text = yaml.safe_dump(_plain(self._config(best.parameters)), sort_keys=False)
            write_atomically(self.folder.best, (heading + text).encode())
        report = {
            "best": str(self.folder.best) if has_best else None,
            "trials": [r._asdict() | {"run": str(self.folder.trial(r.number))} for r in ranking],
        }
        write_atomically(self.folder.ranking, json.dumps(report, indent=2).encode())
        return report


def _plain(config: dict[str, Any]) -> Any:
    """Without the keys that remember their lines, or any part that is shared."""
    return json.loads(json.dumps(config))
