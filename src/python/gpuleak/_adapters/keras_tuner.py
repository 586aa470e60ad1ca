"""KerasTuner: each trial is a hard run, with all of its executions."""

from typing import Any

from gpuleak._agent import scopes
from gpuleak._agent.records import guarded
from gpuleak._agent.wrapping import Function, replaces


@guarded("read a KerasTuner trial")
def _describe(scope: scopes.Scope, trial: Any) -> bool:
    """Whether it has failed, which the tuner records and does not raise."""
    name = f"trial {trial.trial_id}"
    scope.describe(id=trial.trial_id, name=name, params=trial.hyperparameters.values)
    return trial.status in ("FAILED", "INVALID")


def _run_trial(real: Function, tuner: Any, trial: Any, /, *args: Any, **kwargs: Any) -> Any:
    scope = scopes.enter("keras_tuner", scopes.Strength.HARD)
    failed = True
    try:
        _describe(scope, trial)
        result = real(tuner, trial, *args, **kwargs)
        failed = bool(_describe(scope, trial))
        return result
    finally:
        scope.leave(failed=failed)


def _adapt(module: Any) -> None:
    replaces(module.BaseTuner, "_try_run_and_update_trial")(_run_trial)


HOOKS = {"keras_tuner.src.engine.base_tuner": _adapt}
