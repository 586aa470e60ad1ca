"""Describes holders that are inferred."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace

from gpuleak._holders.advice.native import for_owner, for_shared
from gpuleak._holders.owners import Evidence, Owner
from gpuleak._holders.results import Block, Bounds, Holder, NativeBlock
from gpuleak._holders.steps import Kind, Step

_NOTE = "inferred owner"


def owned_by(holder: Holder, owner: Owner, size: int) -> Holder:
    """The holder of such an owner, as it is reported."""
    notes, types = list(holder.notes), list(holder.types)
    if holder.held_by[-1] == owner.name:
        notes[-1] = types[-1] = _NOTE
    return replace(
        holder,
        key=f"{holder.key} owning native memory",
        notes=notes,
        types=types,
        contains=[{"what": f"{owner.name}'s native memory (inferred)", "bytes": size}],
        frees_bytes=None,
        gc_helps=holder.gc_helps and (owner.has_finalizer or owner.evidence is Evidence.SELF),
        advice=for_owner(holder.advice, owner),
        aliases=[],
        inferred_from=owner.evidence.value,
    )


def _shared(indices: list[int], size: int, is_pooled: bool) -> Holder:
    return Holder(
        key=f"CUDA IPC of {'tensors' if is_pooled else 'blocks'}",
        blocks=indices,
        garbage=False,
        exception=False,
        last_traceback=False,
        steps=[Step("another process", Kind.UNNAMED)],
        notes=["inferred from CUDA IPC"],
        types=["inferred from CUDA IPC"],
        cut=0,
        other_paths=[],
        contains=[{"what": "memory shared through CUDA IPC", "bytes": size}],
        frees_bytes=None,
        gc_helps=False,
        bounds=Bounds(),
        advice=for_shared(is_pooled),
        aliases=[],
        inferred_from=Evidence.IPC.value,
    )


def other_processes(
    blocks: Sequence[Block], unexplained: list[int], native: Sequence[NativeBlock]
) -> list[Holder]:
    """The holders of those unexplained blocks that lie in memory which was shared."""
    shared = sorted(block for block in native if block.is_shared)
    starts = [block.address for block in shared]
    parts: dict[bool, list[int]] = {}
    for index in unexplained if shared else ():
        around = shared[bisect_right(starts, blocks[index].address) - 1]
        if 0 <= blocks[index].address - around.address < around.size:
            parts.setdefault(around.is_reserve, []).append(index)
    return [
        _shared(indices, sum(blocks[index].size for index in indices), is_pooled)
        for is_pooled, indices in parts.items()
    ]
