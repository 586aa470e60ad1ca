"""CuPy: its memory hook reports each array that a pool hands out, and each block that a pool takes.

With no pool, or with the driver's own, an array is a driver block and needs nothing from here.
"""

import os
import sys
import threading
import traceback
from functools import partial
from typing import Any

import _gpuleak
from gpuleak import _heap
from gpuleak._agent import counts, scopes
from gpuleak._agent.records import blind_spot, guarded
from gpuleak._agent.wrapping import Function, replaces


def _hook_class(base: type, devices: set[int]) -> type:
    # Bound here, since arrays are still being freed after this module's globals are gone.
    filling_pool = _gpuleak.filling_pool
    allocated, freed = _gpuleak.array_allocated, _gpuleak.array_freed

    class Hook(base):  # type: ignore[misc]
        name = "gpuleak"

        def alloc_preprocess(self, device_id: int, **_: int) -> None:
            devices.add(device_id)
            filling_pool(True)

        def alloc_postprocess(self, **_: int) -> None:
            filling_pool(False)

        def malloc_postprocess(self, device_id: int, mem_size: int, mem_ptr: int, **_: int) -> None:
            freed(mem_ptr)  # Its last owner may have been freed by a thread with no hook.
            allocated(mem_ptr, mem_size, device_id)

        def free_preprocess(self, mem_ptr: int, **_: int) -> None:
            freed(mem_ptr)

    return Hook


def _is_in_hook() -> bool:
    """A thread that is there has changed one count, and not yet the other."""
    return any(
        frame.f_code.co_name in ("malloc_postprocess", "free_preprocess")
        for innermost in sys._current_frames().values()
        for frame, _ in traceback.walk_stack(innermost)
    )


def _add_check(cupy: Any, devices: set[int]) -> None:
    remedy = "Import CuPy before any thread that uses it is started, or update gpuleak."
    count, pid = counts.Check("CuPy", cupy.__version__, remedy), os.getpid()
    pool = cupy.get_default_memory_pool()

    def used_bytes(device: int) -> int | None:
        used = int(pool.used_bytes())
        is_more = used > _gpuleak.tensor_bytes(device, "CuPy")
        return None if is_more and _heap.quietly(_is_in_hook) else used

    @guarded("check its count against CuPy's", unjudged=True)
    def check() -> None:
        # To ask before a pool has grown would start CUDA. A pool of the program's own may take
        # from the default one, and only the current device's figure can be had.
        if not devices or os.getpid() != pid:
            return
        if getattr(cupy.cuda.get_allocator(), "__self__", None) is pool:
            device = cupy.cuda.runtime.getDevice()
            if device in devices:
                count.compare(device, partial(used_bytes, device), is_partial=True)

    scopes.checks.append(check)


def _adapt(cupy: Any) -> None:
    devices: set[int] = set()
    hook = _hook_class(cupy.cuda.MemoryHook, devices)()
    _add_check(cupy, devices)
    # CuPy keeps its hooks per thread.
    join = guarded("watch CuPy in a thread", unjudged=True)(hook.__enter__)
    join()

    @replaces(threading.Thread, "_bootstrap_inner")
    def start_thread(real: Function, thread: threading.Thread) -> None:
        join()
        real(thread)

    if threading.current_thread() is not threading.main_thread():
        blind_spot(
            "CuPy was first imported in a thread, so the arrays that older threads make or free "
            "are not seen. Import it at the top of the program.",
            unjudged=True,
        )


READS_MEMORY = True
HOOKS = {"cupy": _adapt}
