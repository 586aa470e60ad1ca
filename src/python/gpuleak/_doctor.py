"""The program that `gpuleak doctor` watches: it leaks PLANTED_BYTES in each of a few runs.

Usage: _doctor.py LAYER ANSWER. If it cannot, it writes {"absent": why} or {"error": why} to ANSWER.
"""

import ctypes
import importlib.util
import json
import sys
from collections.abc import Callable

import gpuleak

PLANTED_BYTES = 4 << 20  # As in cli/doctor.c.
RUNS = 4

planted: list[object] = []


class AbsentError(Exception):
    """The layer is not on this machine, which is no fault of gpuleak's."""


def driver_allocator() -> Callable[[], object]:
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise AbsentError("there is no NVIDIA driver (libcuda.so.1)") from None
    if code := cuda.cuInit(0):
        raise AbsentError(f"the driver offers no GPU (CUDA error {code})")
    context = ctypes.c_void_p()
    if code := cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0):
        raise AbsentError(f"GPU 0 is full or taken (CUDA error {code})")
    cuda.cuCtxSetCurrent(context)

    def allocate() -> object:
        address = ctypes.c_void_p()
        if code := cuda.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(PLANTED_BYTES)):
            raise AbsentError(f"GPU 0 has no memory to spare (CUDA error {code})")
        return address

    return allocate


def tensor_allocator(device: str) -> Callable[[], object]:
    if not importlib.util.find_spec("torch"):
        raise AbsentError("PyTorch is not installed")
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        raise AbsentError(f"PyTorch {torch.__version__} finds no GPU that it can use")
    return lambda: torch.empty(PLANTED_BYTES, dtype=torch.uint8, device=device)


def plant(allocate: Callable[[], object]) -> None:
    planted.append(allocate())


def main(layer: str) -> dict[str, str]:
    try:
        allocate = driver_allocator() if layer == "driver" else tensor_allocator(layer)
        for _ in range(RUNS):
            with gpuleak.run():
                plant(allocate)
    except AbsentError as reason:
        return {"absent": str(reason)}
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}
    return {}


if __name__ == "__main__":
    outcome = main(sys.argv[1])
    with open(sys.argv[2], "w", encoding="utf-8") as answer:
        json.dump(outcome, answer)
