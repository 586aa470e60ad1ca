"""Makes the searches that a checkpoint, or `gpuleak why`, asks for while the program is at work.

bridge/safe_points.c calls this between two instructions of the main thread, or on a thread of its
own. A search that cannot be made safely now is left, and will be asked for again.
"""

import functools
import sys
import time
from collections.abc import Callable

import _gpuleak
from gpuleak import _heap, _moments
from gpuleak._agent import answers, host, peaks, scopes, search
from gpuleak._agent.records import guarded

# How long other threads' backward passes are given to finish, while no new one may start.
_PATIENCE_SECONDS = 0.5

# What else is done at a safe point, before any search. Each guards itself.
at_safe_points: list[Callable[[], object]] = []


def _await_backward_passes() -> bool:
    """Whether all that have begun are now waiting at the gate, and so free no graph."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while _gpuleak.waiting_for_backward() < _moments.others_backward_passes():
        if time.monotonic() > deadline:
            return False
        _gpuleak.release_workers()  # The pass may be that of the thread which asked.
        is_lifted = _moments.is_any_pass_nested()
        if is_lifted:
            _gpuleak.hold_backward(False)
        _heap.nap()
        if is_lifted and not _gpuleak.hold_backward(True):
            return False
    return True


def _is_data_loader() -> bool:
    """What such a worker gathers is the batch that it is about to hand over."""
    worker = sys.modules.get("torch.utils.data._utils.worker")
    return getattr(worker, "_worker_info", None) is not None


@guarded("search for holders")
def _between_backward_passes(work: Callable[[], None]) -> None:
    search.load()
    if not _gpuleak.hold_backward(True):
        return
    try:
        if _await_backward_passes():
            work()
    finally:
        _gpuleak.hold_backward(False)


def _search_for_growth() -> None:
    search.search_now(_gpuleak.SCOPE_LASTING)
    _gpuleak.release_workers()  # The checks need the allocator, which one may have locked.
    scopes.run_checks()


def _search() -> None:
    _between_backward_passes(_search_for_growth)


def _attend() -> None:
    is_at_peak = _gpuleak.take_peak_search()  # If it cannot be made now, its moment is gone.
    if _heap.is_any_alone() or not _moments.is_safe_here(_attend.__code__):
        return
    for task in at_safe_points:
        task()
    if _gpuleak.question_is_waiting():
        _between_backward_passes(answers.answer)
    host.search_if_due()
    if _is_data_loader():
        _gpuleak.warn_if_due()
        return
    if is_at_peak:
        _between_backward_passes(peaks.search_here)
    if _gpuleak.growth_search_due():
        _search()
    if not _gpuleak.growth_search_due():
        _gpuleak.warn_if_due()


_gpuleak.attend_with(functools.partial(_heap.quietly, _attend))
_gpuleak.take_peak_search()  # The library asks for none until this has been called.
