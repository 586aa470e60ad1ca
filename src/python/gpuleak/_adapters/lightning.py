"""Lightning: each Trainer.fit() is a soft run, but for those that the Tuner starts."""

from typing import Any

from gpuleak._agent import scopes
from gpuleak._agent.wrapping import is_a_run


def _describe(scope: scopes.Scope, trainer: Any, /, *args: Any, **kwargs: Any) -> None:
    model = args[0] if args else kwargs.get("model")
    # Not the `version` property, which makes a folder or starts a run on the logger's server.
    version = getattr(trainer.logger, "__dict__", {}).get("_version")
    scope.describe(
        id=f"version_{version}" if isinstance(version, int) else version,
        name=type(model).__name__,
        params=getattr(model, "__dict__", {}).get("_hparams"),
    )


def _is_tuning(trainer: Any) -> bool:
    callbacks = getattr(trainer, "callbacks", ())
    return any(getattr(callback, "__dict__", {}).get("_early_exit") for callback in callbacks)


def adapt(module: Any) -> None:
    is_a_run(module.Trainer, "fit", "lightning", _describe, unless=_is_tuning)


HOOKS = {"lightning.pytorch.trainer.trainer": adapt}
