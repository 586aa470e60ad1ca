"""The classes of models, optimizers and input pipelines, in the frameworks that are loaded."""

from collections.abc import Iterable

from gpuleak._holders.inspecting import attributes, is_a, loaded, loaded_classes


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


def jax_weights(things: Iterable[object]) -> list[object]:
    """The arrays of Keras's trainable variables among these. An array does not know its role."""
    array = loaded("jax._src.array", "ArrayImpl")
    variable = _classes(("keras", "Variable")) if array else ()
    values = (
        attributes(thing).get("_value")
        for thing in (things if variable else ())
        if is_a(thing, variable) and is_trainable(thing)
    )
    return [value for value in values if type(value) is array]


def kind_of(thing: object) -> str:
    """For objects that keep far more than they seem to."""
    if is_a(thing, _classes(("tensorflow.python.eager.backprop", "GradientTape"))):
        return "tape"
    histories = _classes(
        ("keras.src.callbacks.history", "History"), ("keras.src.callbacks", "History")
    )
    return "history" if is_a(thing, histories) else ""
