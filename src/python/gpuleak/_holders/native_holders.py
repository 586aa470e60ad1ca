"""Describes holders that are inferred. Their advice promises nothing, and has no edits."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace

from gpuleak._holders.advice.case import Remedy, When
from gpuleak._holders.owners import Evidence, Owner
from gpuleak._holders.readers import TORCH_TO_HOST
from gpuleak._holders.results import Block, Bounds, Holder, NativeBlock
from gpuleak._holders.steps import Kind, Step

_NOTE = "inferred owner"
_BECAUSE = {
    Evidence.ADDRESS: "it holds the address",
    Evidence.SELF: "one of its methods allocated it, and each lives as long as its memory",
}
_KEPT = "Nothing to change if later work uses it, or if there is room for it."


def _remedy(usual: Remedy, owner: Owner) -> Remedy:
    """`usual` is what would be said of tensors, and serves where it is only about letting go."""
    if usual.when is When.KEPT:
        return usual._replace(text=_KEPT, edits=())
    name = f"`{owner.name}`"
    text = f"Each {name} seems to own its part of this memory: {_BECAUSE[owner.evidence]}. "
    if owner.method:
        text += f"Call its {owner.method}() once nothing will use it again."
    elif owner.evidence is Evidence.ADDRESS and not owner.has_finalizer:
        text += (
            f"{name} has no close() or __del__, so dropping one may free nothing. Once nothing "
            "will use it again, pass the address to the matching call that frees it."
        )
    elif TORCH_TO_HOST in usual.text:
        text += f"Keep only the results that are read later, and let go of the {name} itself."
    else:
        text += f"If so, it goes when the {name} does. {usual.text}"
    return usual._replace(text=text, edits=())


def owned_by(holder: Holder, owner: Owner, size: int) -> Holder:
    """The holder of such an owner, as it is reported."""
    # A remedy that has edits leaves it to them to say how.
    advice = [usual for usual in holder.advice[:-1] if not usual.edits or usual.when is When.LATE]
    notes = list(holder.notes)
    if holder.held_by[-1] == owner.name:
        notes[-1] = _NOTE
    return replace(
        holder,
        key=f"{holder.key} owning native memory",
        notes=notes,
        contains=[{"what": f"{owner.name}'s native memory (inferred)", "bytes": size}],
        frees_bytes=None,
        gc_helps=holder.gc_helps and (owner.has_finalizer or owner.evidence is Evidence.SELF),
        advice=tuple(_remedy(usual, owner) for usual in (*advice, holder.advice[-1])),
        aliases=[],
        inferred_from=owner.evidence.value,
    )


def _shared(indices: list[int], size: int, is_pooled: bool) -> Holder:
    text = "It was shared with another process through CUDA IPC, and no object here holds it. " + (
        "PyTorch keeps a shared tensor for as long as a process that received it does. Have the "
        "receiver delete it, or keep a .clone() instead. torch.cuda.ipc_collect() then frees it "
        "here."
        if is_pooled
        else "It is still this process's to free, once the others have closed their handles."
    )
    return Holder(
        key=f"CUDA IPC of {'tensors' if is_pooled else 'blocks'}",
        blocks=indices,
        garbage=False,
        exception=False,
        last_traceback=False,
        steps=[Step("another process", Kind.UNNAMED)],
        notes=["inferred from CUDA IPC"],
        cut=0,
        other_paths=[],
        contains=[{"what": "memory shared through CUDA IPC", "bytes": size}],
        frees_bytes=None,
        gc_helps=False,
        bounds=Bounds(),
        advice=(Remedy(When.KEPT, _KEPT), Remedy(When.FULL, text), Remedy(When.ANY, text)),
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
