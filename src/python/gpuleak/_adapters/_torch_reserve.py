"""PyTorch's reserve that empty_cache() cannot give back.

A CUDA graph or a MemPool keeps a pool to itself. What is idle in it is entered in the ledger as
that object's share, under a made-up address, and is then judged and searched for like a tensor.
Graphs that do not end through torch.cuda.CUDAGraph are left to the library's driver/graph_pools.c.
So are all once the program has recorded its memory history, which rules out a snapshot.
"""

import itertools
import time
import weakref
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import _gpuleak
from gpuleak import _torch_cuda
from gpuleak._agent.records import blind_spot, guarded, write
from gpuleak._agent.wrapping import Function, replaces
from gpuleak._torch_cuda import Pool

# Beyond all real addresses, below the ledger's limit, and further apart than a GPU is large.
_FIRST_ADDRESS, _SPACING, _MOST_SHARES = 1 << 61, 1 << 39, 1 << 22

# A snapshot of the allocator costs milliseconds. They get a head start, and a share of the time.
_FREE_SECONDS, _TIME_SHARE = 0.25, 0.005


@dataclass
class Share:
    pool: Pool
    address: int
    size: int
    watch: "weakref.ref[object]"


shares: dict[int, Share] = {}  # By the owner's id(), oldest first.
_numbers = itertools.count()
_journaled: dict[int, tuple[int, int, int]] = {}


def _resize(share: Share, size: int) -> None:
    share.size = size
    _gpuleak.resize_held(share.address, size)


def _release(owner_id: int) -> None:
    if (share := shares.pop(owner_id, None)) is None:
        return
    _gpuleak.array_freed(share.address)
    for heir in reversed(list(shares.values())) if share.size else ():
        if heir.pool == share.pool:
            _resize(heir, heir.size + share.size)
            break


def _settle(idle: Counter[Pool]) -> None:
    """A pool's growth is its newest owner's, and its owners give back newest first."""
    owners = list(shares.values())
    for share in owners:
        idle[share.pool] -= share.size
    for share in reversed(owners):
        if change := max(idle[share.pool], -share.size):
            idle[share.pool] -= change
            _resize(share, share.size + change)


@guarded("measure PyTorch's reserve")
def note_caches(device: int, usage: _torch_cuda.Usage) -> None:
    if not usage.allocated and device not in _journaled:
        return
    plans, most = _torch_cuda.fft_plans(device) or _journaled.get(device, (0, 0, 0))[1:]
    if _journaled.get(device) != (usage.stranded, plans, most):
        _journaled[device] = usage.stranded, plans, most
        write("caches", device=device, stranded=usage.stranded, plans=plans, most_plans=most)


def _say_that_pools_are_not_followed() -> None:
    blind_spot(
        "The program records PyTorch's memory history, which gpuleak leaves alone. From then on, "
        "a CUDA graph's pool has no holder and counts only what its capture took, and a MemPool "
        "counts as cache. To follow them, run without _record_memory_history()."
    )


def watch(torch: Any) -> Callable[[], object]:
    """Returns what to call at each boundary, once CUDA has been initialised."""
    started, spent = time.monotonic(), 0.0
    release = guarded("follow a private pool")(_release)

    @guarded("measure PyTorch's reserve")
    def measure() -> None:
        nonlocal spent
        begun = time.monotonic()
        if not shares or spent > _FREE_SECONDS + _TIME_SHARE * (begun - started):
            return
        if (idle := _torch_cuda.idle_in_pools()) is None:
            _say_that_pools_are_not_followed()
        else:
            _settle(idle)
        spent += time.monotonic() - begun

    @guarded("follow a private pool")
    def adopt(owner: Any, pool_of: Callable[[Any], tuple[int, int]]) -> None:
        device = _torch_cuda.current_device()
        if device is None or _torch_cuda.backend() != _torch_cuda.NATIVE:
            return
        if _torch_cuda.has_recorded_history:
            _say_that_pools_are_not_followed()
            return
        owner_id = id(owner)
        _release(owner_id)
        address = _FIRST_ADDRESS + next(_numbers) % _MOST_SHARES * _SPACING
        death = weakref.ref(owner, lambda _: release(owner_id))
        shares[owner_id] = Share((device, pool_of(owner)), address, 0, death)
        _gpuleak.hold(address, device)
        measure()

    @replaces(torch.cuda.CUDAGraph, "capture_end")
    def capture_end(real: Function, graph: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not _torch_cuda.has_recorded_history:
            _gpuleak.claim_capture()
        result = real(graph, *args, **kwargs)
        adopt(graph, torch.cuda.CUDAGraph.pool)
        return result

    @replaces(torch.cuda.CUDAGraph, "reset")
    def reset(real: Function, graph: Any, /, *args: Any, **kwargs: Any) -> Any:
        release(id(graph))
        return real(graph, *args, **kwargs)

    if hasattr(torch.cuda, "MemPool"):

        @replaces(torch.cuda.MemPool, "__init__")
        def make_pool(real: Function, pool: Any, /, *args: Any, **kwargs: Any) -> None:
            real(pool, *args, **kwargs)
            adopt(pool, torch.cuda.MemPool.id.fget)

    return measure
