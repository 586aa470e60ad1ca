"""Prints whether the GIL's mutex is recursive outside a search, here and in a forked child.

If a search has to change its kind beside other threads, glibc aborts about one time in 500,000.
"""

import ctypes
import os
import struct
import sys
import threading

RECURSIVE = 1
INTERVAL_US = 7812


def is_recursive():
    api = ctypes.pythonapi
    api.PyInterpreterState_Main.restype = api.PyThreadState_Get.restype = ctypes.c_void_p
    start, size = api.PyInterpreterState_Main(), 16384
    if sys.version_info < (3, 12):
        start, size = ctypes.addressof(ctypes.c_char.in_dll(api, "_PyRuntime")), 512
    sys.setswitchinterval((INTERVAL_US + 0.5) / 1e6)
    memory = ctypes.string_at(start, size)
    at = memory.index(struct.pack("QQ", INTERVAL_US, api.PyThreadState_Get()))
    return struct.unpack_from("96xi", memory, at) == (RECURSIVE,)


if "_gpuleak" not in sys.modules:  # Unwatched, this is the first chance.
    from gpuleak import _heap

done = threading.Event()
thread = threading.Thread(target=done.wait)
thread.start()

from gpuleak import _heap  # noqa: E402

_heap.alone(list)
done.set()
thread.join()
if not (child := os.fork()):
    os._exit(is_recursive())
print([int(is_recursive()), os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])])
