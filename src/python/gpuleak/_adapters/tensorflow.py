"""TensorFlow: checks the hooks against its own count, and searches when it runs out of memory."""

import os
import time
from functools import partial
from typing import Any

import _gpuleak
from gpuleak import _heap
from gpuleak._adapters import _tensorflow_steps
from gpuleak._agent import counts, scopes, search
from gpuleak._agent.records import blind_spot, guarded, write
from gpuleak._agent.wrapping import Function, replaces

READS_MEMORY = True

NAME = "TensorFlow"
OLDEST = (2, 15)
# A hook records just outside the arena's lock, and its thread may have to wait for a core there.
_SETTLING_SECONDS = 3


def _devices(context: Any) -> dict[int, list[str]]:
    """TensorFlow's names for each of CUDA's devices, some of which it may have hidden or split."""
    found, count = {counts.CPU: ["CPU:0"]}, 0
    for physical in context.get_visible_devices("GPU"):
        parts = len(context.get_logical_device_configuration(physical) or [physical])
        found[int(physical.name.rpartition(":")[2])] = [f"GPU:{count + n}" for n in range(parts)]
        count += parts
    return found


class _Arenas:
    def __init__(self, contexts: Any, version: str) -> None:
        self._contexts = contexts
        self._check = counts.Check(NAME, version)
        self._is_stopped = False

    def _context(self) -> Any:
        """None until the program has started it, as asking for a figure would."""
        context = self._contexts.context_safe()
        return context if context and context._initialized and not self._is_stopped else None

    def stop_in_child(self) -> None:
        """Its count would include the parent's tensors, and its locks may be held for good."""
        self._is_stopped = self._is_stopped or self._context() is not None

    def _in_use(self, context: Any, device: int, names: list[str]) -> int | None:
        tracked = _gpuleak.tensor_bytes(device, NAME)
        deadline = time.monotonic() + _SETTLING_SECONDS * (not self._is_stopped)
        while True:
            try:
                used: int = sum(context.get_memory_info(n)["current"] for n in names)
            except ValueError:  # It has no arena there.
                return None
            if used == tracked or _gpuleak.tensor_bytes(device, NAME) != tracked:
                return used
            if time.monotonic() > deadline:
                self._is_stopped = True  # One disagreement is enough.
                return used
            _heap.nap()

    @guarded("check its count against TensorFlow's", unjudged=True)
    def check(self) -> None:
        if context := self._context():
            for device, names in _devices(context).items():
                self._check.compare(device, partial(self._in_use, context, device, names))


def _on_exhausted(real: Function, /, *args: Any, **kwargs: Any) -> None:
    """The error is made while the failing call's variables are still alive."""
    real(*args, **kwargs)
    search.explain_out_of_memory()


def _adapt(tensorflow: Any) -> None:
    version = tensorflow.__version__
    if tuple(int(part) for part in version.split(".")[:2]) < OLDEST:
        blind_spot(
            f"TensorFlow {version} is older than 2.15, the first that gpuleak can watch. Upgrade "
            "TensorFlow.",
            unjudged=True,
            warn=True,
        )
        return
    # It starts the journal, so that a job with no tensors is not taken for one that was unwatched.
    write("check", device=counts.CPU, tracked=0, allocated=0, allocator=NAME)
    arenas = _Arenas(_tensorflow_steps.module("eager.context"), version)
    scopes.checks.append(arenas.check)
    os.register_at_fork(after_in_child=arenas.stop_in_child)
    replaces(tensorflow.errors.ResourceExhaustedError, "__init__")(_on_exhausted)
    _gpuleak.defer_out_of_memory()
    _tensorflow_steps.watch()


HOOKS = {"tensorflow": _adapt}
