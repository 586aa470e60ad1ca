"""Tells a KV cache that is carried on from run to run from a new one for each run's longer text."""

import weakref
from contextlib import suppress

from gpuleak._holders import inspecting
from gpuleak._holders.advice.libraries import KEY_VALUES
from gpuleak._holders.advice.program import Program, UnsureError

# By address, each that is alive, and the run in which it was first seen to be filled.
_seen: dict[int, tuple[weakref.ref[object], int]] = {}


def is_cache(thing: object) -> bool:
    module, _, name = KEY_VALUES.rpartition(".")
    return inspecting.is_a(thing, inspecting.loaded(module, name) or ())


def is_carried_on(cache: object, run: int, users: Program) -> bool:
    """`run` has made its latest tensors. A program that empties any such may have emptied it."""
    for address in [address for address, (each, _) in _seen.items() if each() is None]:
        del _seen[address]
    if _seen.setdefault(id(cache), (weakref.ref(cache), run))[1] != run:
        with suppress(UnsureError):
            return not users.calls("reset") and not users.calls("crop")
    return False
