"""Optuna: each trial of optimize() is a hard run, and ask() to tell() a soft one."""

import sys
import threading
from typing import Any

import _gpuleak
from gpuleak import _heap
from gpuleak._agent import positions, scopes
from gpuleak._agent.records import Scalar, blind_spot, guarded, parameters
from gpuleak._agent.wrapping import Function, replaces

Key = tuple[str, int]  # The study's name and the trial's number.


class State(threading.local):
    optimizing: scopes.Scope | None = None  # Between optimize() beginning a trial and its ask().
    failed = False

    # With ask and tell, the scope is that of whichever trial is told next.
    asked: scopes.Scope | None = None
    allocations_at_ask = 0

    def __init__(self) -> None:
        self.untold: set[Key] = set()


_here = State()
_scopes: dict[Key, scopes.Scope] = {}
_params: dict[Key, dict[str, Scalar]] = {}  # Of the trials that are waiting to be told.


def _key(study: Any, trial: Any) -> Key:
    return study.study_name, trial if isinstance(trial, int) else trial.number


def _describe(scope: scopes.Scope, key: Key, params: object) -> None:
    study = "" if key[0].startswith("no-name-") else f"{key[0]} "  # Optuna's default, with a UUID.
    scope.describe(id=key[1], name=f"{study}trial {key[1]}", params=params)


def _is_called_by_user() -> bool:
    """A library that asks, such as Ray's searcher, has the trial run somewhere else."""
    frame = sys._getframe(1)
    while _heap.is_own_file(frame.f_code.co_filename) and frame.f_back:
        frame = frame.f_back
    return positions.is_users(frame.f_code)


def _open_for_ask() -> scopes.Scope:
    _here.asked = scopes.enter("optuna", scopes.Strength.SOFT)
    _here.allocations_at_ask = _gpuleak.activity()[0]
    return _here.asked


@guarded("read an Optuna trial", unjudged=True)
def _asked(study: Any, trial: Any) -> None:
    key = _key(study, trial)
    if _here.optimizing:
        scope, _here.optimizing = _here.optimizing, None
    elif not _is_called_by_user():
        return
    else:
        if _here.asked and _gpuleak.activity()[0] > _here.allocations_at_ask:
            _here.asked.leave()  # The last trial was worked on, and is told later or never.
            _here.asked = None
            _forget(*_here.untold)
        _here.untold.add(key)
        _params[key] = parameters(trial.params)
        if _here.asked:
            blind_spot(
                "Several Optuna trials were asked for at once, so which of them allocated what "
                "cannot be seen. Memory is put down to the trial that was told next."
            )
            return
        scope = _open_for_ask()
    _scopes[key] = scope
    _describe(scope, key, trial.params)


def _forget(*keys: Key) -> None:
    for key in keys:
        _scopes.pop(key, None)
        _params.pop(key, None)
        _here.untold.discard(key)


@guarded("read an Optuna trial", unjudged=True)
def _told(study: Any, trial: Any, state: Any) -> None:
    key = _key(study, trial)
    if _here.asked and key in _here.untold:
        _here.asked.params.clear()
        _describe(_here.asked, key, _params.get(key))
        _here.asked.leave(failed=state is not None and state.name == "FAIL")
        _here.asked = None
        _forget(key)
        if _here.untold:
            _open_for_ask()


@guarded("read an Optuna trial")
def _suggested(trial: Any, name: str, value: object) -> None:
    key = _key(trial.study, trial)
    if key in _params:
        _params[key].update(parameters({name: value}))
    if key in _scopes and name not in _scopes[key].params:
        _scopes[key].describe(params={name: value})


def _run_trial(real: Function, /, *args: Any, **kwargs: Any) -> Any:
    scope = _here.optimizing = scopes.enter("optuna", scopes.Strength.HARD)
    raised = True
    try:
        result = real(*args, **kwargs)
        raised = False
        return result
    finally:
        failed, _here.failed, _here.optimizing = _here.failed, False, None
        try:
            _forget(*(key for key, other in _scopes.copy().items() if other is scope))
        finally:
            scope.leave(failed=raised or failed, soft=raised)


def _log_failed_trial(real: Function, /, *args: Any, **kwargs: Any) -> Any:
    _here.failed = True
    return real(*args, **kwargs)


def _ask(real: Function, study: Any, /, *args: Any, **kwargs: Any) -> Any:
    trial = real(study, *args, **kwargs)
    _asked(study, trial)
    return trial


def _tell(real: Function, study: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = real(study, *args, **kwargs)
    given = dict(zip(("trial", "values", "state"), args, strict=False), **kwargs)
    _told(study, given["trial"], given.get("state"))
    return result


def _suggest(real: Function, trial: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    value = real(trial, name, *args, **kwargs)
    _suggested(trial, name, value)
    return value


def _adapt(optuna: Any) -> None:
    optimize = optuna.study._optimize
    replaces(optimize, "_run_trial")(_run_trial)
    replaces(optimize, "_log_failed_trial")(_log_failed_trial)
    replaces(optuna.Study, "ask")(_ask)
    replaces(optuna.Study, "tell")(_tell)
    replaces(optuna.Trial, "_suggest")(_suggest)


HOOKS = {"optuna": _adapt}
