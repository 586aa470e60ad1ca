"""Puts runtime.c in place of the CUDA runtime. Import it before PyTorch, and call `replace_copies`
once RMM is imported: its wheels and cuda-bindings each have the runtime linked in, with no symbols.
"""

import bisect
import ctypes
import mmap
import re
import struct
from pathlib import Path

library = ctypes.CDLL("libcudart_stand_in.so", ctypes.RTLD_GLOBAL)
libc = ctypes.CDLL(None)
PT_GNU_EH_FRAME = 0x6474E550
LOADS_ADDRESS = re.compile(rb"[\x48\x4c]\x8d[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](?=(....))", re.S)


def functions_in(image):
    """Each of the runtime's functions passes its own name to the profiler."""
    (headers,), (count,) = struct.unpack_from("Q", image, 32), struct.unpack_from("H", image, 56)
    segments = [struct.unpack_from("IIQQ", image, headers + 56 * at) for at in range(count)]
    (table,) = (offset for kind, _, offset, _ in segments if kind == PT_GNU_EH_FRAME)
    (entries,) = struct.unpack_from("I", image, table + 8)
    starts = [table + at for at in struct.unpack_from(f"{2 * entries}i", image, table + 12)[::2]]
    names = {m.start(): m[0].decode() for m in re.finditer(rb"cuda[A-Z]\w+(?=\0)", image)}
    for load in LOADS_ADDRESS.finditer(image):
        if name := names.get(load.end() + 4 + struct.unpack("i", load[1])[0]):
            yield name, starts[bisect.bisect(starts, load.start()) - 1]


def replace_copies():
    for line in Path("/proc/self/maps").read_text().splitlines():
        found = re.fullmatch(r"(\w+)-\w+ \S+ 0+ .*? (/.*/(?:librmm|rmm|bindings)/.*\.so)", line)
        if not found or b"libcuda.so.1" not in (image := Path(found[2]).read_bytes()):
            continue
        # The runtime is linked last. Other code may have a name too, for its messages.
        for name, start in dict(functions_in(image)).items():
            if ours := getattr(library, name.removesuffix("_ptsz"), None):
                address = int(found[1], 16) + start
                page = ctypes.c_void_p(address & -mmap.PAGESIZE)
                assert libc.mprotect(page, 2 * mmap.PAGESIZE, 7) == 0
                jump = b"\xff\x25\0\0\0\0" + bytes(ctypes.cast(ours, ctypes.c_void_p))
                ctypes.memmove(address, jump, len(jump))
