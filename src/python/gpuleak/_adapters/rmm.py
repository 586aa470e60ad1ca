"""RMM: checks the hooks on its pools against its statistics, if the program keeps those."""

import os
import sys
from functools import partial
from typing import Any

import _gpuleak
from gpuleak import _torch_cuda
from gpuleak._agent import counts, scopes
from gpuleak._agent.records import guarded

_MOST_DEVICES = 64


def _in_pool(resources: Any, device: int) -> int | None:
    """The statistics begin when the program asks, and other pools are not in them."""
    counter = resources.get_per_device_resource(device)
    pools = resources.PoolMemoryResource, resources.ArenaMemoryResource
    if type(counter) is resources.StatisticsResourceAdaptor and type(counter.upstream_mr) in pools:
        return int(counter.allocation_counts.current_bytes)
    return None


def _adapt(rmm: Any) -> None:
    count, pid = counts.Check("RMM", rmm.__version__), os.getpid()

    @guarded("check its count against RMM's", unjudged=True)
    def check() -> None:
        # What PyTorch or a pool of CuPy's takes from RMM is counted as theirs.
        if os.getpid() != pid or "cupy" in sys.modules or _torch_cuda.backend():
            return
        for device in range(_MOST_DEVICES):
            if _gpuleak.tensor_bytes(device, "RMM"):  # Asking about any other makes it a resource.
                count.compare(device, partial(_in_pool, rmm.mr, device), is_partial=True)

    scopes.checks.append(check)


HOOKS = {"rmm": _adapt}
