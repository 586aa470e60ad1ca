"""Numba: an array stops counting when its owner lets go, though Numba frees in batches."""

import atexit
import weakref
from typing import Any

import _gpuleak
from gpuleak._agent import scopes
from gpuleak._agent.records import guarded
from gpuleak._agent.wrapping import Function, replaces


@guarded("follow Numba's deferred frees", unjudged=True)
def _release(destructor: Any, handle: Any) -> None:
    if destructor.__name__.startswith("cuMemFree"):  # Streams and modules wait in the same queue.
        _gpuleak.block_released(int(getattr(handle, "value", handle) or 0))


def _adapt(driver: Any) -> None:
    @replaces(driver._PendingDeallocs, "add_item")
    def add_item(
        real: Function, queue: Any, dtor: Any, handle: Any, *args: Any, **kwargs: Any
    ) -> Any:
        _release(dtor, handle)
        return real(queue, dtor, handle, *args, **kwargs)

    # At exit weakref.finalize lets go of every array, leaked or not, so the last look must come
    # first. Its handler is registered with the first finalizer, and later handlers run earlier.
    weakref.finalize(driver, int).detach()
    atexit.register(scopes.conclude)


READS_MEMORY = True
HOOKS = {"numba.cuda.cudadrv.driver": _adapt}
