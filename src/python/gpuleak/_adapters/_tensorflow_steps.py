"""Counts TensorFlow's passes and steps. Any call of a tf.function is one pass.

An optimizer inside a tf.function runs in Python only while that is traced. So the graph is noted,
and each later call of it is a step. Those of one iteration, as in a GAN, are one step.
"""

import sys
import weakref
from functools import partial
from typing import Any

import _gpuleak
from gpuleak._agent.wrapping import Function, replaces

_MOST_IN_STEP = 1 << 10

_training_graphs: dict[int, weakref.ref[Any]] = {}  # By ID, as a WeakSet is slow to ask.
_in_this_step: set[int] = set()  # Optimizers and graphs, by ID.
_is_eager: Function = bool
_default_graph: Function = type(None)


def module(name: str) -> Any:
    return sys.modules[f"tensorflow.python.{name}"]


def _note_update(stepper: object, is_eager: bool) -> None:
    if not is_eager:
        graph = _default_graph()
        while graph is not None:  # It may be the branch of a condition, or the body of a loop.
            forget = partial(_training_graphs.pop, id(graph))
            _training_graphs[id(graph)] = weakref.ref(graph, forget)
            graph = getattr(graph, "outer_graph", None)
        return
    if id(stepper) in _in_this_step or len(_in_this_step) >= _MOST_IN_STEP:
        _in_this_step.clear()
    if not _in_this_step:
        _gpuleak.count_update()
    _in_this_step.add(id(stepper))


def update(real: Function, optimizer: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = real(optimizer, *args, **kwargs)
    _note_update(optimizer, _is_eager())
    return result


def _call_function(real: Function, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if is_eager := _is_eager():
        _gpuleak.count_pass()
    result = real(function, *args, **kwargs)
    if id(graph := function._func_graph) in _training_graphs:
        _note_update(graph, is_eager)
    return result


def count_pass(real: Function, /, *args: Any, **kwargs: Any) -> Any:
    if _is_eager():
        _gpuleak.count_pass()
    return real(*args, **kwargs)


def watch() -> None:
    global _is_eager, _default_graph
    _is_eager = module("eager.context").executing_eagerly
    _default_graph = module("framework.ops").get_default_graph
    functions = module("eager.polymorphic_function.concrete_function")
    replaces(functions.ConcreteFunction, "_call_flat")(_call_function)
    replaces(module("eager.imperative_grad"), "imperative_grad")(count_pass)
