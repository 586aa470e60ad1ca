"""SetFit: each Trainer.train(), which fits the body and then the head, is one soft run."""

from typing import Any

from gpuleak._agent import scopes
from gpuleak._agent.wrapping import is_a_run

ARGUMENTS = ("batch_size", "num_epochs", "max_steps", "body_learning_rate", "seed")


def _describe(scope: scopes.Scope, trainer: Any, /, *args: Any, **kwargs: Any) -> None:
    arguments = args[0] if args else kwargs.get("args")
    given = getattr(arguments or getattr(trainer, "args", None), "__dict__", {})
    scope.describe(
        name=given.get("run_name"),
        params={name: given[name] for name in ARGUMENTS if name in given},
    )


def _adapt(module: Any) -> None:
    is_a_run(module.Trainer, "train", "setfit", _describe)


def _adapt_spans(module: Any) -> None:
    is_a_run(module.AbsaTrainer, "train", "setfit", _describe)


HOOKS = {"setfit.trainer": _adapt, "setfit.span.trainer": _adapt_spans}
