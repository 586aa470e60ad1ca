"""MLflow: start_run() to end_run() is a soft run. With nested runs, the children are the runs."""

from typing import Any

from gpuleak._agent import scopes
from gpuleak._agent.records import guarded
from gpuleak._agent.wrapping import Function, replaces

# By MLflow's run ID.
_started: dict[str, scopes.Scope] = {}


@guarded("read an MLflow run", unjudged=True)
def _begin(run: Any) -> None:
    if run.info.run_id not in _started:
        _started[run.info.run_id] = scopes.enter(
            "mlflow",
            scopes.Strength.SOFT,
            id=run.info.run_id,
            name=run.data.tags.get("mlflow.runName"),
            params=run.data.params,
            supersedes=True,
        )


def _adapt(fluent: Any) -> None:
    active_run = fluent.active_run

    @guarded("read an MLflow run", unjudged=True)
    def active_id() -> str:
        run = active_run()
        return run.info.run_id if run else ""

    def add_parameters(run_id: str | None, params: object) -> None:
        if scope := _started.get(run_id or active_id() or ""):
            scope.describe(params=params)

    @replaces(fluent, "end_run")
    def end_run(real: Function, /, *args: Any, **kwargs: Any) -> Any:
        scope = _started.pop(active_id() or "", None)
        try:
            return real(*args, **kwargs)
        finally:
            if scope:
                status = args[0] if args else kwargs.get("status")
                scope.leave(failed=status in ("FAILED", "KILLED"))

    @replaces(fluent, "start_run")
    def start_run(real: Function, /, *args: Any, **kwargs: Any) -> Any:
        run = real(*args, **kwargs)
        _begin(run)
        return run

    @replaces(fluent, "log_param")
    def log_param(real: Function, /, *args: Any, **kwargs: Any) -> Any:
        result = real(*args, **kwargs)
        given = dict(zip(("key", "value"), args, strict=False), **kwargs)
        add_parameters(None, {given.get("key"): given.get("value")})
        return result

    @replaces(fluent, "log_params")
    def log_params(real: Function, /, *args: Any, **kwargs: Any) -> Any:
        result = real(*args, **kwargs)
        add_parameters(kwargs.get("run_id"), args[0] if args else kwargs.get("params"))
        return result


HOOKS = {"mlflow.tracking.fluent": _adapt}
