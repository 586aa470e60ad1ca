"""sentence-transformers: each fit() is a soft run. Its trainers inherit transformers' train()."""

from typing import Any

from gpuleak._agent import scopes
from gpuleak._agent.wrapping import is_a_run

ARGUMENTS = ("epochs", "steps_per_epoch", "warmup_steps", "weight_decay", "optimizer_params")


def _describe(scope: scopes.Scope, /, *_: Any, **kwargs: Any) -> None:
    scope.describe(params={name: kwargs[name] for name in ARGUMENTS if name in kwargs})


def _adapt(module: Any) -> None:
    for model in (module.SentenceTransformer, module.CrossEncoder):
        for method in ("fit", "old_fit"):
            # In the class that defines it, which is where its name says it is.
            owner = next((base for base in model.__mro__ if method in vars(base)), None)
            if owner or method == "fit":
                is_a_run(owner or model, method, "sentence-transformers", _describe)


HOOKS = {"sentence_transformers": _adapt}
