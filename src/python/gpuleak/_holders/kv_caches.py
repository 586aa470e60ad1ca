"""Tells a KV cache that is carried on from run to run from a new one for each run's longer text."""

import ast
import weakref

from gpuleak._holders import inspecting
from gpuleak._holders.advice.case import Route
from gpuleak._holders.advice.libraries import KEY_VALUES
from gpuleak._holders.usage import Questions

# By address, each that is alive, and the run in which it was first seen to be filled.
_seen: dict[int, tuple[weakref.ref[object], int]] = {}


def is_cache(thing: object) -> bool:
    module, _, name = KEY_VALUES.rpartition(".")
    return inspecting.is_a(thing, inspecting.loaded(module, name) or ())


def _has_only_windows(cache: object) -> bool:
    """A layer with a sliding window stops growing once that is full."""
    layers = inspecting.attributes(cache).get("layers")
    return type(layers) is list and all(
        type(inspecting.attributes(layer).get("sliding_window")) is int for layer in layers
    )


def _cuts_fixed_number(call: ast.Call) -> bool:
    """As crop(-8) does. That puts no limit on a cache that gains more."""
    given = [*call.args, *(keyword.value for keyword in call.keywords)]
    return any(
        isinstance(each, ast.UnaryOp) and isinstance(each.operand, ast.Constant) for each in given
    )


def is_carried_on(cache: object, run: int, route: Route, questions: Questions) -> bool:
    """`run` has made its latest tensors, and `route` leads through it to one of them."""
    for address in [address for address, (each, _) in _seen.items() if each() is None]:
        del _seen[address]
    if _seen.setdefault(id(cache), (weakref.ref(cache), run))[1] == run or _has_only_windows(cache):
        return False
    parts = [route[:end] for end, place in enumerate(route, 1) if KEY_VALUES in place.classes]
    found = (questions.calls_on_owner(part, ("reset", "crop")) for part in parts)
    return all(calls is not None and all(map(_cuts_fixed_number, calls)) for calls in found)
