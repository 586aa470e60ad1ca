"""Device memory from the stand-in driver, for test programs that need no PyTorch."""

import ctypes

MIB = 1 << 20
cuda = ctypes.CDLL("libcuda.so.1")


def check(result):
    if result:
        raise MemoryError(f"CUDA error {result}")


def use(device=0):
    """Makes the device's primary context current on this thread."""
    context = ctypes.c_void_p()
    check(cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), device))
    check(cuda.cuCtxSetCurrent(context))
    return context


def alloc(mib, function="cuMemAlloc_v2", *more):
    address = ctypes.c_void_p()
    check(getattr(cuda, function)(ctypes.byref(address), ctypes.c_size_t(int(mib * MIB)), *more))
    return address


def free(address):
    check(cuda.cuMemFree_v2(address))


check(cuda.cuInit(0))
use()
