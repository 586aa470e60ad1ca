"""CuPy: its memory hook reports each array that a pool hands out, and each block that a pool takes.

With no pool, or with the driver's own, an array is a driver block and needs nothing from here.
"""

import threading
from typing import Any

import _gpuleak
from gpuleak._agent.records import blind_spot, guarded
from gpuleak._agent.wrapping import Function, replaces


def _hook_class(base: type) -> type:
    # Bound here, since arrays are still being freed after this module's globals are gone.
    filling_pool = _gpuleak.filling_pool
    allocated, freed = _gpuleak.array_allocated, _gpuleak.array_freed

    class Hook(base):  # type: ignore[misc]
        name = "gpuleak"

        def alloc_preprocess(self, **_: int) -> None:
            filling_pool(True)

        def alloc_postprocess(self, **_: int) -> None:
            filling_pool(False)

        def malloc_postprocess(self, device_id: int, mem_size: int, mem_ptr: int, **_: int) -> None:
            freed(mem_ptr)  # Its last owner may have been freed by a thread with no hook.
            allocated(mem_ptr, mem_size, device_id)

        def free_preprocess(self, mem_ptr: int, **_: int) -> None:
            freed(mem_ptr)

    return Hook


def _adapt(cupy: Any) -> None:
    hook = _hook_class(cupy.cuda.MemoryHook)()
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
