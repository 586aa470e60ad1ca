"""Ray Tune: each trial is a run of the actor that hosts it, from set-up or reset to the next.

The boundaries are in the actor's main thread. A function's own thread has two seconds to finish
before its actor is reused, and must not spend them here.
"""

from typing import Any

from gpuleak._agent import scopes
from gpuleak._agent.records import guarded
from gpuleak._agent.wrapping import Function, replaces

# By the trainable's ID. Ray pickles trainables, so nothing is kept on them.
_trials: dict[int, scopes.Scope] = {}


@guarded("read a Ray Tune trial")
def _describe(trainable: Any) -> None:
    if hasattr(trainable, "_trial_info") and (scope := _trials.get(id(trainable))):
        scope.describe(id=trainable.trial_id, name=trainable.trial_name, params=trainable.config)


def _begin(trainable: Any) -> None:
    _trials[id(trainable)] = scopes.enter("ray", scopes.Strength.HARD)


def _end(trainable: Any, failed: bool = False) -> None:
    # Soft: a trial that was stopped early still has its locals, and a class its attributes.
    if scope := _trials.pop(id(trainable), None):
        scope.leave(failed=failed, soft=True)


def _set_up(real: Function, trainable: Any, /, *args: Any, **kwargs: Any) -> None:
    _end(trainable)
    _begin(trainable)
    failed = True
    try:
        real(trainable, *args, **kwargs)
        failed = False
    finally:
        _describe(trainable)
        if failed:
            _end(trainable, failed=True)


def _train(real: Function, trainable: Any, /, *args: Any, **kwargs: Any) -> Any:
    try:
        return real(trainable, *args, **kwargs)
    except Exception:
        _end(trainable, failed=True)
        raise


def _reset(real: Function, trainable: Any, /, *args: Any, **kwargs: Any) -> Any:
    _end(trainable)
    # What reset_config() allocates falls between two runs, and so is the new trial's.
    reused = real(trainable, *args, **kwargs)
    if reused:
        _begin(trainable)
        _describe(trainable)
    return reused


def _stop(real: Function, trainable: Any, /, *args: Any, **kwargs: Any) -> Any:
    try:
        return real(trainable, *args, **kwargs)
    finally:
        _end(trainable)
        if hasattr(type(trainable), "__ray_terminate__"):  # An actor, about to be killed.
            scopes.conclude()


def _adapt(tune: Any) -> None:
    hooks = {"__init__": _set_up, "train": _train, "reset": _reset, "stop": _stop}
    for install, hook in [(replaces(tune.Trainable, name), hook) for name, hook in hooks.items()]:
        install(hook)


HOOKS = {"ray.tune": _adapt}
