"""Every call of ours into PyTorch's CUDA state. None may have an effect that the program can see.

Each function says which calls it avoids, and why. Before you add a call, read its source in every
supported release. This module also runs in processes that are not watched.
"""

import functools
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

from gpuleak._torch_release import release

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Pool = tuple[int, tuple[int, int]]  # The device, and the pool's id.

NATIVE, ASYNC, PLUGGABLE = "native", "cudaMallocAsync", "pluggable"

# What the program has told PyTorch, as _adapters/torch.py overhears it.
fractions: dict[int, float] = {}
has_recorded_history = False


class Usage(NamedTuple):
    allocated: int
    reserved: int
    stranded: int  # Idle, in segments that are in use.


def _guard(
    question: Callable[Concatenate[Any, Arguments], Result],
) -> Callable[Arguments, Result | None]:
    """Gives `question` the torch module, with the program's modes switched off.

    The answer is None until the program has started CUDA, which most questions would do, and in a
    forked child, where the allocator may be locked for ever.
    """

    @functools.wraps(question)
    def ask(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result | None:
        if getattr(sys.modules.get("torch.cuda"), "_initialized", None) is not True:
            return None
        torch = sys.modules["torch"]
        if not torch.cuda.is_initialized():
            return None
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            return question(torch, *args, **kwargs)

    return ask


def _is_native(torch: Any) -> bool:
    return bool(torch._C._cuda_getAllocatorBackend() == NATIVE)


@_guard
def backend(torch: Any) -> str:
    return str(torch._C._cuda_getAllocatorBackend())


@_guard
def devices(torch: Any) -> range:
    """torch.cuda.device_count() starts NVML in some releases."""
    return range(torch._C._cuda_getDeviceCount())


@_guard
def current_device(torch: Any) -> int:
    return int(torch._C._cuda_getDevice())


@_guard
def usage(torch: Any, device: int) -> Usage | None:
    """Of the native allocator, which only copies its counters.

    The cudaMallocAsync backend would ask the driver, which spoils a capture on any thread, and a
    pluggable allocator would raise.
    """
    if not _is_native(torch):
        return None
    stats = torch._C._cuda_memoryStats(device)
    names = "allocated_bytes", "reserved_bytes", "inactive_split_bytes"
    return Usage(*(stats[name]["all"]["current"] for name in names))


@_guard
def limit(torch: Any, device: int) -> int:
    """The bytes that the memory fraction allows, or zero if there is none.

    Before 2.10 the getter is missing, or moves the thread to that device and asks the driver.
    From 2.10 it is needed, since a fraction can also come from the environment.
    """
    if release(torch) >= (2, 10) and _is_native(torch):
        fraction = torch._C._cuda_getMemoryFraction(device)
    else:
        fraction = fractions.get(device, 1.0)
    if fraction == 1.0:
        return 0
    # PyTorch has had every device's properties since it started CUDA.
    return int(fraction * torch.cuda.get_device_properties(device).total_memory)


@_guard
def fft_plans(torch: Any, device: int) -> tuple[int, int] | None:
    """How many plans cuFFT's cache has, and may have. A profiler would list these operators."""
    if torch._C._autograd._profiler_enabled():
        return None
    plans = torch._cufft_get_plan_cache_size(device)
    return plans, torch._cufft_get_plan_cache_max_size(device) if plans else 0


@_guard
def idle_in_pools(torch: Any) -> Counter[Pool] | None:
    """A snapshot enters itself in the memory history, and resolves every stack that was recorded.

    That takes seconds, and blocks keep their stacks after the recording has stopped.
    """
    if has_recorded_history or not _is_native(torch):
        return None
    idle: Counter[Pool] = Counter()
    for segment in torch.cuda.memory_snapshot():
        pool = segment["device"], tuple(segment.get("segment_pool_id", ()))
        idle[pool] += segment["total_size"] - segment["allocated_size"]
    return idle


def observe_failures(torch: Any, observer: Callable[[int, int, int, int], None]) -> bool:
    """For PyTorch to call as it starts CUDA, which this would do. Other allocators would raise."""
    if not _is_native(torch):
        return False
    torch._C._cuda_attach_out_of_memory_observer(observer)
    return True
