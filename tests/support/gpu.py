"""Whether this machine has a GPU. As a script, it answers by its exit code."""

import ctypes
import functools
import subprocess
import sys


@functools.cache
def has_gpu():
    # Asked in a child: CUDA, once initialised, is unusable in whatever pytest forks.
    return subprocess.run([sys.executable, "-I", __file__], check=False).returncode == 0


def _count_devices():
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int(0)
    if driver.cuInit(0) == 0:
        driver.cuDeviceGetCount(ctypes.byref(count))
    return count.value


if __name__ == "__main__":
    sys.exit(0 if _count_devices() else 1)
