"""Keras 2 and 3: each Model.fit() is a soft run. With TensorFlow, its optimizers count steps."""

from typing import Any

from gpuleak._adapters import _tensorflow_steps
from gpuleak._agent import inference, positions, scopes
from gpuleak._agent.records import guarded
from gpuleak._agent.wrapping import Function, is_a_run, replaces


def _describe(scope: scopes.Scope, model: Any, /, *_: Any, **kwargs: Any) -> None:
    table = vars(model)
    params: dict[str, object] = {k: kwargs[k] for k in ("batch_size", "epochs") if k in kwargs}
    if optimizer := table.get("optimizer"):
        params["optimizer"] = type(optimizer).__name__
    scope.describe(name=table.get("name") or table.get("_name"), params=params)


@guarded("find a loop's first model", unjudged=True)
def _on_first_tool(scope: scopes.Scope) -> None:
    """In a loop around fit(), the first model is as much a run's as the later ones."""
    if scope.tool == "keras" and scope.owns_run:
        position = positions.here()
        inference.adopt_first_pass(positions.loops_around(position, position))


def _count_passes(model_class: Any) -> None:
    is_inherited = "__call__" not in vars(model_class)

    @replaces(model_class, "__call__")
    def call(real: Function, model: Any, /, *args: Any, **kwargs: Any) -> Any:
        # A subclass may have put another layer between the two classes.
        method = super(model_class, model).__call__ if is_inherited else real.__get__(model)
        return _tensorflow_steps.count_pass(method, *args, **kwargs)


def _trainer(name: str) -> Any:
    def adapt(module: Any) -> None:
        is_a_run(getattr(module, name), "fit", "keras", _describe)
        scopes.at_first_tool.append(_on_first_tool)
        if name == "Model" or ".tensorflow." in getattr(module, name).__module__:
            _count_passes(module.Model)

    return adapt


def _optimizer(name: str, method: str) -> Any:
    def adapt(module: Any) -> None:
        if hasattr(module, name):  # Keras 3 has one of Keras 2's modules, with other classes.
            owner = next(cls for cls in getattr(module, name).__mro__ if method in vars(cls))
            replaces(owner, method)(_tensorflow_steps.update)

    return adapt


HOOKS = {
    "keras.src.models.model": _trainer("Trainer"),
    "keras.src.backend.tensorflow.optimizer": _optimizer("TFOptimizer", "apply"),
    "keras.src.engine.training": _trainer("Model"),
    "keras.src.optimizers.optimizer": _optimizer("_BaseOptimizer", "apply_gradients"),
    "keras.src.optimizers.legacy.optimizer_v2": _optimizer("OptimizerV2", "apply_gradients"),
}
