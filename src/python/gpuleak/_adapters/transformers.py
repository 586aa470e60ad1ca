"""transformers: each Trainer.train() is a soft run. hyperparameter_search() uses another tool."""

from typing import Any

from gpuleak._adapters import _torch_models
from gpuleak._agent import scopes
from gpuleak._agent.wrapping import is_a_run, replaces

# Of more than a hundred arguments, these are the ones that sweeps vary.
ARGUMENTS = (
    "learning_rate",
    "per_device_train_batch_size",
    "gradient_accumulation_steps",
    "num_train_epochs",
    "max_steps",
    "warmup_steps",
    "weight_decay",
    "optim",
    "seed",
)


def _describe(scope: scopes.Scope, trainer: Any, /, *args: Any, **kwargs: Any) -> None:
    given = vars(trainer.args)
    # Under DDP, only rank 0 is inside Optuna. The others are handed its trial.
    trial = args[1] if len(args) > 1 else kwargs.get("trial")
    scope.describe(
        id=getattr(trial, "number", None),
        name=given.get("run_name"),
        params={name: given[name] for name in ARGUMENTS if name in given},
    )


def _adapt(module: Any) -> None:
    is_a_run(module.Trainer, "train", "transformers", _describe)


def _adapt_models(module: Any) -> None:
    # from_pretrained() ends with eval(), and in later releases that does not reach PyTorch's.
    if _torch_models.is_watching and "eval" in vars(module.PreTrainedModel):
        replaces(module.PreTrainedModel, "eval")(_torch_models.report_eval)


HOOKS = {"transformers.trainer": _adapt, "transformers.modeling_utils": _adapt_models}
