"""Keras 2, under the name that it has beside Keras 3."""

from gpuleak._adapters import keras

HOOKS = {f"tf_{name}": hook for name, hook in keras.HOOKS.items()}
