"""PyTorch: checks the hooks against its own count, searches when it runs out of memory, and
infers the runs of plain loops.
"""

from typing import Any

import _gpuleak
from gpuleak._adapters import _torch_models, _torch_reserve, _torch_steps
from gpuleak._agent import scopes, search
from gpuleak._agent.records import blind_spot, guarded, write
from gpuleak._torch_release import too_old

ATTEMPTS = 3


def _disagreement(torch: Any, device: int) -> tuple[int, int] | None:
    """Our count and PyTorch's, if they differ while no other thread is changing them."""
    for _ in range(ATTEMPTS):
        tracked = _gpuleak.tensor_bytes(device)
        allocated = torch._C._cuda_memoryStats(device)["allocated_bytes"]["all"]["current"]
        if tracked == allocated:
            if tracked:
                write("check", device=device, tracked=tracked, allocated=allocated)
            return None
        if _gpuleak.tensor_bytes(device) != tracked:
            return None
    write("check", device=device, tracked=tracked, allocated=allocated)
    return tracked, allocated


def _adapt(torch: Any) -> None:
    if reason := too_old(torch):
        blind_spot(f"{reason}. Upgrade PyTorch.", unjudged=True, warn=True)
        return
    disagreed: set[int] = set()
    fractions: dict[int, float] = {}
    check_reserve = _torch_reserve.watch(torch)

    def note_limit(device: int) -> None:
        """The forecast needs the memory fraction. Releases before 2.6 do not give it."""
        ask = getattr(torch._C, "_cuda_getMemoryFraction", None)
        if ask and torch.cuda.get_allocator_backend() == "native" and _gpuleak.tensor_bytes(device):
            fraction = ask(device)
            if fraction != fractions.get(device, 1.0):
                fractions[device] = fraction
                total = torch.cuda.get_device_properties(device).total_memory
                _gpuleak.note_limit(device, int(fraction * total))

    @guarded("check its count against PyTorch's", unjudged=True)
    def check() -> None:
        if not torch.cuda.is_initialized():
            return
        if torch.cuda.get_allocator_backend() not in ("native", "cudaMallocAsync"):
            blind_spot(
                "PyTorch uses a pluggable allocator, whose tensors gpuleak cannot see. Use "
                "PyTorch's own allocator to look for leaks.",
                unjudged=True,
            )
            return
        check_reserve()
        for device in set(range(torch.cuda.device_count())) - disagreed:
            note_limit(device)
            if counts := _disagreement(torch, device):
                disagreed.add(device)
                blind_spot(
                    f"gpuleak counts {counts[0]} bytes of tensors on GPU {device}, but PyTorch "
                    f"counts {counts[1]}: its hooks do not fit PyTorch {torch.__version__}. "
                    "Update gpuleak.",
                    unjudged=True,
                    warn=True,
                )

    def on_out_of_memory(device: int, _requested: int, allowed: int, _free: int) -> None:
        _gpuleak.note_limit(device, allowed)
        search.explain_out_of_memory()

    @guarded("listen for PyTorch running out of memory")
    def observe_failures() -> None:
        # PyTorch calls observers with its allocator unlocked and the failing frames still alive.
        if torch.cuda.get_allocator_backend() == "native":
            torch._C._cuda_attach_out_of_memory_observer(on_out_of_memory)
            _gpuleak.defer_out_of_memory()

    scopes.checks.append(check)
    _gpuleak.suspend_compiler_with(torch._C._dynamo.eval_frame.set_eval_frame)
    torch.cuda._lazy_call(observe_failures)  # Waits for the program to initialise CUDA.
    _torch_models.watch(torch)
    _torch_steps.watch(torch)


HOOKS = {"torch": _adapt}
