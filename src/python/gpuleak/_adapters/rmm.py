"""RMM: checks the hooks on its pools against its statistics, if the program keeps those."""

import gc
import os
import sys
from functools import partial
from typing import Any

import _gpuleak
from gpuleak import _torch_cuda
from gpuleak._agent import counts, scopes
from gpuleak._agent.records import guarded

_MOST_DEVICES = 64


def _in_pool(resources: Any, device: int, nested: set[int]) -> int | None:
    """The statistics begin when the program asks, and other pools are not in them.

    What another resource takes from this one is in them, but to us it is reserve. A device where
    that shows is added to `nested`, since it takes a look through the whole heap.
    """
    counter = resources.get_per_device_resource(device)
    pools = resources.PoolMemoryResource, resources.ArenaMemoryResource
    is_counter = type(counter) is resources.StatisticsResourceAdaptor
    if device in nested or not is_counter or type(counter.upstream_mr) not in pools:
        return None
    figure = int(counter.allocation_counts.current_bytes)
    if figure > _gpuleak.tensor_bytes(device, "RMM") and any(
        issubclass(type(user), resources.UpstreamResourceAdaptor)
        for user in gc.get_referrers(counter)
    ):
        nested.add(device)
        return None
    return figure


def _adapt(rmm: Any) -> None:
    count, pid = counts.Check("RMM", rmm.__version__), os.getpid()
    nested: set[int] = set()

    @guarded("check its count against RMM's", unjudged=True)
    def check() -> None:
        # What PyTorch or a pool of CuPy's takes from RMM is counted as theirs.
        if os.getpid() != pid or "cupy" in sys.modules or _torch_cuda.backend():
            return
        for device in range(_MOST_DEVICES):
            if _gpuleak.tensor_bytes(device, "RMM"):  # Asking about any other makes it a resource.
                count.compare(device, partial(_in_pool, rmm.mr, device, nested), is_partial=True)

    scopes.checks.append(check)


HOOKS = {"rmm": _adapt}
