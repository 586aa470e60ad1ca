"""Counts the steps of PyTorch's optimizers. Those of one iteration, as in a GAN, are one step.

Optimizers are known by their IDs and weak references, so none is kept alive.
"""

import sys
import weakref
from collections.abc import Callable
from typing import Any

import _gpuleak

_MOST_KNOWN = 1 << 14

# The compiler may trace the hook. It reads a global only when it reaches it.
_is_compiling: Callable[[], bool]
_known: dict[int, weakref.ref[Any]] = {}
_in_this_step: set[int] = set()
_passes_before = -1


def _after_step(optimizer: Any, _args: object, _kwargs: object) -> None:
    """It calls no Python function of ours, which the compiler would take up after a graph break."""
    global _passes_before
    if _is_compiling():
        return
    key, passes = id(optimizer), _gpuleak.backward_passes()
    # With no backward pass between, it is a subclass's step() around that of its base.
    has_new_gradients = passes != _passes_before
    is_new = key not in _known or _known[key]() is None  # It may have a dead one's ID.
    comes_round = key in _in_this_step or (is_new and has_new_gradients)
    if comes_round and (has_new_gradients or passes == 0):
        _in_this_step.clear()
        _gpuleak.count_update()
    if len(_known) >= _MOST_KNOWN:
        _known.clear()
    _known[key] = weakref.ref(optimizer)
    _in_this_step.add(key)
    _passes_before = passes


def watch(torch: Any) -> None:
    global _is_compiling
    _is_compiling = getattr(torch.compiler, "is_compiling", None) or torch._utils.is_compiling
    # torch.optim deletes the name of this module.
    sys.modules["torch.optim.optimizer"].register_optimizer_step_post_hook(_after_step)
