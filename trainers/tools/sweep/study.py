"""Keeps the Optuna study, which picks each trial's values, prunes trials and ranks them."""

import json
import logging
from typing import Any, NamedTuple

import optuna
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, Trial, TrialState

from brainforge.config.errors import UserError
from brainforge.config.section import deep_merge
from brainforge.trainers.tools.sweep.space import SearchSpace

logger = logging.getLogger(__name__)

_STATES = {TrialState.COMPLETE: "complete", TrialState.PRUNED: "pruned", TrialState.FAIL: "failed"}
_MOST_REFUSALS = 100
_FREE_TO_CHANGE = {"debug": None, "env_settings": {"base_port": None, "timeout_wait": None}}


class TrialResult(NamedTuple):
    """Describes a finished trial. A pruned one has the score that it had when it was stopped."""

    number: int
    state: str
    score: float | None
    parameters: dict[str, Any]
    error: str | None


class Study:
    """Starts or resumes the study in `storage`. All trials share the `seed` that it began with."""

    def __init__(self, storage: BaseStorage, space: SearchSpace, seed: int) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.space, options = space, space.settings.sweep
        median = optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=3)
        self._study = study = optuna.create_study(
            storage=storage,
            study_name="sweep",
            direction="maximize",
            pruner=median if options.prune else optuna.pruners.NopPruner(),
            load_if_exists=True,
        )
        plan = deep_merge(space.base, _FREE_TO_CHANGE) | {
            "scene": space.scene,
            "sweep.behavior": options.behavior,
            "sweep.parameters": {path: repr(d) for path, d in space.distributions.items()},
        }
        if not study.trials:
            study.set_user_attr("plan", plan)
            study.set_user_attr("seed", seed)
            if space.present:
                study.enqueue_trial(space.present)
        self.seed: int = study.user_attrs["seed"]
        earlier, plan = study.user_attrs["plan"], json.loads(json.dumps(plan))
        if changed := [key for key in plan | earlier if plan.get(key) != earlier.get(key)]:
            raise UserError(
                f"The sweep began with other {', '.join(changed)}, so scores would not compare. "
                "Give the same configuration and flags, or pick another --run-id."
            )
        for unfinished in study.get_trials(states=[TrialState.RUNNING]):
            study.enqueue_trial(unfinished.params)
            study.tell(unfinished.number, state=TrialState.FAIL)
        # With the first seed again, a resumed sweep would repeat its trials.
        study.sampler = optuna.samplers.TPESampler(seed=self.seed + len(study.trials))

    def ask(self) -> Trial:
        """Start a trial. Values that do not fit each other are pruned, so the sampler learns."""
        for _ in range(_MOST_REFUSALS):
            trial = self._study.ask(self.space.distributions)
            try:
                self.space.check(self.space.values(trial.params))
                return trial
            except UserError as error:
                reason = error
                logger.info("Trial %d is passed over. %s", trial.number, reason)
                self._study.tell(trial, state=TrialState.PRUNED)
        raise UserError(f"The sweep finds no values that fit each other. Narrow it.\n{reason}")

    def tell(
        self, trial: Trial, state: TrialState, score: float | None = None, error: str | None = None
    ) -> TrialResult:
        trial.set_user_attr("error", error)  # Only trials that have this key count in the ranking.
        return self._result(self._study.tell(trial, score, state))

    def ranking(self) -> list[TrialResult]:
        """Return the complete trials from best to worst, then the pruned, then the failed."""
        ended = self._study.get_trials(deepcopy=False, states=list(_STATES))
        results = [self._result(trial) for trial in ended if "error" in trial.user_attrs]
        order = list(_STATES.values())
        return sorted(results, key=lambda r: (order.index(r.state), -(r.score or 0)))

    def config(self, values: dict[str, Any]) -> dict[str, Any]:
        """Return the configuration of a trial with these values, with the study's seed."""
        return deep_merge(self.space.config(values), {"env_settings": {"seed": self.seed}})

    def _result(self, trial: FrozenTrial) -> TrialResult:
        return TrialResult(
            number=trial.number,
            state=_STATES[trial.state],
            score=trial.value,
            parameters=self.space.values(trial.params),
            error=trial.user_attrs["error"],
        )
