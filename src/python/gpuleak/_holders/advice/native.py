"""Remedies for memory whose holder is only inferred. They promise nothing, and have no edits."""

from gpuleak._holders.advice.case import Advice, Remedy, When
from gpuleak._holders.advice.remedies import KEPT
from gpuleak._holders.owners import Evidence, Owner
from gpuleak._holders.readers import TORCH_TO_HOST

_BECAUSE = {
    Evidence.ADDRESS: "it holds the address",
    Evidence.SELF: "one of its methods allocated it, and each lives as long as its memory",
}


def _remedy(usual: Remedy, owner: Owner) -> Remedy:
    """`usual` is what would be said of tensors, and serves where it is only about letting go."""
    if usual.when is When.KEPT:
        return usual._replace(text=KEPT, edits=())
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


def for_owner(usual: Advice, owner: Owner) -> Advice:
    # A remedy that has edits leaves it to them to say how.
    worded = [remedy for remedy in usual[:-1] if not remedy.edits or remedy.when is When.LATE]
    return tuple(_remedy(remedy, owner) for remedy in (*worded, usual[-1]))


def for_shared(is_pooled: bool) -> Advice:
    text = "It was shared with another process through CUDA IPC, and no object here holds it. " + (
        "PyTorch keeps a shared tensor for as long as a process that received it does. Have the "
        "receiver delete it, or keep a .clone() instead. torch.cuda.ipc_collect() then frees it "
        "here."
        if is_pooled
        else "It is still this process's to free, once the others have closed their handles."
    )
    return Remedy(When.KEPT, KEPT), Remedy(When.FULL, text), Remedy(When.ANY, text)
