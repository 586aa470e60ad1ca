"""The classes of models, optimizers and input pipelines, in the frameworks that are loaded."""

import gc
from collections.abc import Callable
from itertools import chain

from gpuleak._holders.inspecting import (
    attributes,
    class_attribute,
    entries,
    function_of,
    is_a,
    loaded,
    loaded_classes,
)

_NNX_MODULE = "flax.nnx", "Module"


def _classes(*rows: tuple[str, str]) -> tuple[type, ...]:
    return loaded_classes(
        (module.replace("keras", package, 1), name)
        for module, name in rows
        for package in (("keras", "tf_keras") if module.startswith("keras") else ("keras",))
    )


def model_classes() -> tuple[type, ...]:
    """Keras 2's layers are tf.Modules."""
    return _classes(
        ("torch.nn", "Module"),
        ("tensorflow.python.module.module", "Module"),
        ("keras.src.layers.layer", "Layer"),
        _NNX_MODULE,
    )


def optimizer_classes() -> tuple[type, ...]:
    return _classes(
        ("torch.optim", "Optimizer"),
        ("keras.src.optimizers.base_optimizer", "BaseOptimizer"),
        ("keras.src.optimizers.optimizer", "_BaseOptimizer"),
        ("keras.src.optimizers.legacy.optimizer_v2", "OptimizerV2"),
    )


def pipeline_classes() -> tuple[type, ...]:
    return _classes(
        ("tensorflow.python.data.ops.dataset_ops", "DatasetV2"),
        ("tensorflow.python.data.ops.iterator_ops", "IteratorBase"),
    )


def variable_classes() -> tuple[type, ...]:
    return _classes(("tensorflow.python.ops.resource_variable_ops", "BaseResourceVariable"))


def is_trainable(variable: object) -> bool:
    """Of TensorFlow's or Keras's. The others are an optimizer's state, or buffers."""
    return attributes(variable).get("_trainable") is True


def jax_weights(instances: Callable[[type], list[object]]) -> list[object]:
    """An array does not know its role, so this goes by the objects that have it.

    NNX's gradients are Params too, but in no module. Equinox has none here, since its gradients
    and its optimizer's state are modules themselves.
    """
    array = loaded("jax._src.array", "ArrayImpl")
    if not array:
        return []
    variables = chain.from_iterable(map(instances, _classes(("keras", "Variable"))))
    values = [attributes(each).get("_value") for each in variables if is_trainable(each)]
    parameter = _classes(("flax.nnx", "Param"))
    for module in chain.from_iterable(map(instances, _classes(_NNX_MODULE))):
        members = (member for _, member in entries(attributes(module)))
        values += gc.get_referents(*(member for member in members if is_a(member, parameter)))
    return [value for value in values if type(value) is array]


def nnx_constructor_lines(model: object) -> set[tuple[str, int | None]]:
    """Each with its file. There are none for any other kind of model."""
    is_nnx = is_a(model, _classes(_NNX_MODULE))
    constructor = function_of(class_attribute(type(model), "__init__")) if is_nnx else None
    if constructor is None:
        return set()
    code = constructor.__code__
    return {(code.co_filename, line) for _, _, line in code.co_lines()}


def kind_of(thing: object) -> str:
    """For objects that keep far more than they seem to."""
    if is_a(thing, _classes(("tensorflow.python.eager.backprop", "GradientTape"))):
        return "tape"
    histories = _classes(
        ("keras.src.callbacks.history", "History"), ("keras.src.callbacks", "History")
    )
    return "history" if is_a(thing, histories) else ""
