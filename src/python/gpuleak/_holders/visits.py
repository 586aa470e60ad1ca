"""What a process that is not watched tells `gpuleak why`. _remote.py carries it."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from gpuleak import _heap, _moments, _torch_cuda
from gpuleak._holders import inspecting, search, summary

# How long other threads' backward passes are given to finish, while no new one may start.
_PATIENCE_SECONDS = 0.5

_last: tuple[int, float, summary.Why] | None = None  # With the pid, as a fork inherits it.


def _reserve_lines() -> list[str]:
    return [
        f"  cuda:{index}: tensors {_heap.format_size(usage.allocated)}, "
        f"reserve not in use {_heap.format_size(usage.reserved - usage.allocated)}"
        for index in _torch_cuda.devices() or ()
        if (usage := _torch_cuda.usage(index)) and usage.reserved
    ]


@contextmanager
def _gate_closed() -> Iterator[list[None]]:
    """A backward pass frees the graph that a search reads. Yields an item for each that waits."""
    waiting: list[None] = []
    start = inspecting.loaded("torch.autograd", "_engine_run_backward")
    opens_at = time.monotonic() + 2 * search.SECONDS

    def wait_and_start(*args: object, **kwargs: object) -> object:
        waiting.append(None)
        while time.monotonic() < opens_at:
            _heap.nap()
        return start(*args, **kwargs)

    names = vars(sys.modules["torch.autograd"]) if start else {}
    names["_engine_run_backward"] = wait_and_start
    try:
        yield waiting
    finally:
        names["_engine_run_backward"] = start
        opens_at = 0


def _ask_between_backward_passes() -> summary.Why | None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    with _gate_closed() as waiting:
        while len(waiting) < _moments.others_backward_passes():
            if time.monotonic() > deadline:
                return None
            _heap.nap()
        return None if _heap.is_any_alone() else summary.why()


def describe() -> str:
    """Call at a safe point. Empty if other threads leave no time for a search."""
    global _last
    now = _ask_between_backward_passes()
    if now is None:
        return ""
    lines = [f"pid {os.getpid()}, not watched, now", *_reserve_lines(), repr(now)]
    if _last and _last[0] == os.getpid():
        since = f"it last answered, {time.monotonic() - _last[1]:.0f} s ago"
        lines += ["", summary.changes_text(now, _last[2], since)]
    _last = os.getpid(), time.monotonic(), now
    return "\n".join(lines)
