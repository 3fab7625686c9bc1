"""The Optuna study: which trial comes next, which to prune, and how all of them rank."""

import json
import logging
from typing import Any, NamedTuple

import optuna
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, Trial, TrialState

from brainforge.config.errors import UserError
from brainforge.config.section import deep_merge
from brainforge.config.settings import SweepSettings
from brainforge.trainers.tools.sweep.space import Space

logger = logging.getLogger(__name__)

_STATES = {TrialState.COMPLETE: "complete", TrialState.PRUNED: "pruned", TrialState.FAIL: "failed"}
_MOST_REFUSALS = 100
_FREE_TO_CHANGE = {"debug": None, "env_settings": {"base_port": None, "timeout_wait": None}}


class Result(NamedTuple):
    number: int
    state: str
    score: float | None  # for a pruned trial, when it was stopped
    parameters: dict[str, Any]
    error: str | None


class Study:
    def __init__(self, storage: BaseStorage, space: Space, options: SweepSettings) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._space = space
        median = optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=3)
        self._study = optuna.create_study(
            storage=storage,
            study_name="sweep",
            direction="maximize",
            pruner=median if options.prune else optuna.pruners.NopPruner(),
            load_if_exists=True,
        )

    def begin(self, seed: int, scene: str | None, behavior: str | None) -> int:
        """Starts or resumes the study, and returns its seed, which all trials share."""
        study, space = self._study, self._space
        plan = deep_merge(space.base, _FREE_TO_CHANGE) | {
            "scene": scene,
            "sweep.behavior": behavior,
        }
        plan["sweep.parameters"] = {path: repr(d) for path, d in space.distributions.items()}
        if not study.trials:
            study.set_user_attr("plan", plan)
            study.set_user_attr("seed", seed)
            if space.present:
                study.enqueue_trial(space.present)
        earlier, seed = study.user_attrs["plan"], study.user_attrs["seed"]
        plan = json.loads(json.dumps(plan))
        if changed := [key for key in plan | earlier if plan.get(key) != earlier.get(key)]:
            raise UserError(
                f"The sweep began with other {', '.join(changed)}, so scores would not compare. "
                "Give the same configuration and flags, or pick another --run-id."
            )
        for unfinished in study.get_trials(states=[TrialState.RUNNING]):
            study.enqueue_trial(unfinished.params)
            study.tell(unfinished.number, state=TrialState.FAIL)
        # With the first seed again, a resumed sweep would repeat its trials.
        study.sampler = optuna.samplers.TPESampler(seed=seed + len(study.trials))
        return seed

    def ask(self) -> Trial:
        """Passes over values that do not fit each other, and lets the sampler learn from that."""
        for _ in range(_MOST_REFUSALS):
            trial = self._study.ask(self._space.distributions)
            try:
                self._space.check(self._space.values(trial.params))
                return trial
            except UserError as error:
                reason = error
                logger.info("Trial %d is passed over. %s", trial.number, reason)
                self._study.tell(trial, state=TrialState.PRUNED)
        raise UserError(f"The sweep finds no values that fit each other. Narrow it.\n{reason}")

    def tell(
        self, trial: Trial, state: TrialState, score: float | None, error: str | None
    ) -> Result:
        trial.set_user_attr("error", error)  # which also marks it as one that counts
        return self._result(self._study.tell(trial, score, state))

    def ranking(self) -> list[Result]:
        """Complete trials from best to worst, then the pruned, then the failed."""
        ended = self._study.get_trials(deepcopy=False, states=list(_STATES))
        results = [self._result(trial) for trial in ended if "error" in trial.user_attrs]
        order = list(_STATES.values())
        return sorted(results, key=lambda r: (order.index(r.state), -(r.score or 0)))

    def _result(self, trial: FrozenTrial) -> Result:
        values, error = self._space.values(trial.params), trial.user_attrs["error"]
        return Result(trial.number, _STATES[trial.state], trial.value, values, error)
