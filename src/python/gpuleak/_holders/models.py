"""The classes of models, optimizers and input pipelines, in the frameworks that are loaded."""

from gpuleak._holders.inspecting import attributes, is_a, loaded_classes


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
    """Of TensorFlow's. The others are an optimizer's state, or what PyTorch calls buffers."""
    return attributes(variable).get("_trainable") is True


def kind_of(thing: object) -> str:
    """For objects that keep far more than they seem to."""
    if is_a(thing, _classes(("tensorflow.python.eager.backprop", "GradientTape"))):
        return "tape"
    histories = _classes(
        ("keras.src.callbacks.history", "History"), ("keras.src.callbacks", "History")
    )
    return "history" if is_a(thing, histories) else ""
