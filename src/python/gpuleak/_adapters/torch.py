"""PyTorch: checks the hooks against its own count, searches when it runs out of memory, and
infers the runs of plain loops.
"""

from typing import Any

import _gpuleak
from gpuleak import _torch_cuda
from gpuleak._adapters import _torch_models, _torch_reserve, _torch_steps
from gpuleak._agent import counts, scopes, search
from gpuleak._agent.records import blind_spot, guarded
from gpuleak._agent.wrapping import Function, replaces
from gpuleak._torch_release import too_old


def _usage(device: int) -> _torch_cuda.Usage | None:
    """What our count of tensors should equal.

    With cudaMallocAsync that is the use of the driver's default pool. PyTorch gives the same, but
    later releases add the memory that is mapped for graphs, which is no tensor's.
    """
    if usage := _torch_cuda.usage(device):
        return usage
    used = _gpuleak.default_pool_bytes(device)
    return _torch_cuda.Usage(used, used, 0) if used >= 0 else None


def _say_what_is_seen_of(backend: str) -> None:
    if backend == _torch_cuda.PLUGGABLE and _gpuleak.pluggable_is_hooked():
        blind_spot(
            "PyTorch uses a pluggable allocator. Each tensor was seen, but what that allocator "
            "keeps after a tensor is freed counts as its cache, and is not judged."
        )
    else:
        blind_spot(
            f"PyTorch uses an allocator ({backend}) whose tensors gpuleak cannot see. Use "
            "PyTorch's own allocator to look for leaks.",
            unjudged=True,
        )


def _overhear_settings(core: Any) -> None:
    """What cannot be asked for without an effect. A build without CUDA has none of these."""

    def set_fraction(real: Function, fraction: float, device: int, /) -> None:
        real(fraction, device)
        _torch_cuda.fractions[device] = fraction

    def record_history(real: Function, /, *args: Any, **kwargs: Any) -> Any:
        if not args or args[0]:  # Whether it is enabled.
            _torch_cuda.has_recorded_history = True
        return real(*args, **kwargs)

    hooks: dict[str, Function] = {
        "_cuda_setMemoryFraction": set_fraction,
        "_cuda_record_memory_history": record_history,
        "_cuda_record_memory_history_legacy": record_history,
    }
    for name, hook in hooks.items():
        if hasattr(core, name):
            replaces(core, name)(hook)


def _adapt(torch: Any) -> None:
    if reason := too_old(torch):
        blind_spot(f"{reason}. Upgrade PyTorch.", unjudged=True, warn=True)
        return
    count = counts.Check("PyTorch", torch.__version__)
    limits: dict[int, int] = {}
    measure_pools = _torch_reserve.watch(torch)

    def note_limit(device: int) -> None:
        limit = _torch_cuda.limit(device) or 0
        if limit != limits.get(device, 0):
            limits[device] = limit
            _gpuleak.note_limit(device, limit)

    def check_device(device: int) -> None:
        usage = None

        def allocated() -> int | None:
            nonlocal usage
            usage = _usage(device)
            return usage.allocated if usage else None

        count.compare(device, allocated)
        if usage:
            _torch_reserve.note_caches(device, usage)
            if usage.allocated:
                note_limit(device)

    @guarded("check its count against PyTorch's", unjudged=True)
    def check() -> None:
        if not (backend := _torch_cuda.backend()):
            return
        if backend not in (_torch_cuda.NATIVE, _torch_cuda.ASYNC):
            _say_what_is_seen_of(backend)
            return
        measure_pools()
        for device in _torch_cuda.devices() or ():
            check_device(device)

    def on_out_of_memory(device: int, _requested: int, allowed: int, _free: int) -> None:
        _gpuleak.note_limit(device, allowed)
        search.explain_out_of_memory()

    @guarded("listen for PyTorch running out of memory")
    def observe_failures() -> None:
        # PyTorch calls observers with its allocator unlocked and the failing frames still alive.
        if _torch_cuda.observe_failures(torch, on_out_of_memory):
            _gpuleak.defer_out_of_memory()

    scopes.checks.append(check)
    _gpuleak.suspend_compiler_with(torch._C._dynamo.eval_frame.set_eval_frame)
    torch.cuda._lazy_call(observe_failures)  # Waits for the program to initialise CUDA.
    _overhear_settings(torch._C)
    _torch_models.watch(torch)
    _torch_steps.watch(torch)


HOOKS = {"torch": _adapt}
