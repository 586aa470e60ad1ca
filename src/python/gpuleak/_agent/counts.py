"""Checks what the hooks have counted for an allocator against that allocator's own figure."""

from collections.abc import Callable

import _gpuleak
from gpuleak._agent.records import blind_spot, write

CPU = -1
ATTEMPTS = 3


class Check:
    def __init__(self, allocator: str, version: str, remedy: str = "") -> None:
        """`allocator` is the name in its descriptor: see preload/allocators/allocator.h."""
        self._allocator = allocator
        self._remedy = remedy or f"Its hooks do not fit {allocator} {version}. Update gpuleak."
        self._disagreed: set[int] = set()

    def compare(
        self, device: int, own_figure: Callable[[], int | None], *, is_partial: bool = False
    ) -> None:
        """A difference leaves the job unjudged, unless another thread is changing the counts.

        A figure that `is_partial` leaves some allocations out, so ours may be higher.
        """
        for _ in range(ATTEMPTS):
            tracked, allocated = _gpuleak.tensor_bytes(device, self._allocator), own_figure()
            if allocated is None:
                return
            if agrees := tracked == allocated or (is_partial and tracked > allocated):
                break
            if _gpuleak.tensor_bytes(device, self._allocator) != tracked:
                return
        name = self._allocator
        if device in self._disagreed:
            return
        if tracked or allocated:
            write("check", device=device, tracked=tracked, allocated=allocated, allocator=name)
        if not agrees:
            self._disagreed.add(device)
            place = "the CPU" if device == CPU else f"GPU {device}"
            blind_spot(
                f"gpuleak counts {tracked} bytes of tensors on {place}, but {name} counts "
                f"{allocated}. {self._remedy}",
                unjudged=True,
                warn=True,
            )
