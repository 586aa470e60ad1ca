"""Makes the search that rising host memory asks for, and lets a worker's tasks count as work."""

import os
import sys
from typing import TYPE_CHECKING

import _gpuleak
from gpuleak import _heap
from gpuleak._agent import search
from gpuleak._agent.records import encode, guarded

if TYPE_CHECKING:
    from gpuleak._holders.host import HostHolder


_searches = 0
_has_ended = False


def _is_worker() -> bool:
    return getattr(sys.modules.get("multiprocessing.process"), "_parent_process", None) is not None


def _begin(at_exit: bool) -> list[int]:
    has_tensors = _gpuleak.begin_host_search(at_exit)
    return [b.address for b in _gpuleak.blocks(_gpuleak.SCOPE_EVERYTHING)] if has_tensors else []


def _fields_of(holder: "HostHolder") -> dict[str, object]:
    return dict(
        key=holder.key,
        bytes=holder.bytes,
        growth=holder.growth,
        gained=holder.gained,
        held_by=search.path_rows(holder.steps),
        notes=holder.notes,
        cut=holder.cut,
        gc_helps=holder.gc_helps,
        reads=holder.reads,
        retains=holder.retains,
        remedies=search.remedy_rows(holder.advice),
        **vars(holder.bounds),
    )


def _search(at_exit: bool = False) -> None:
    global _searches
    search.load("gpuleak._holders.host")
    from gpuleak._holders.host import search_host

    _searches += 1
    if found := search_host(lambda: _begin(at_exit), _is_worker()):
        record = encode(
            "host_search",
            bytes=found.bytes,
            in_malloc=found.in_malloc,
            # Exit handlers make garbage of what had a holder, as pyplot's does of its figures.
            holders=[
                _fields_of(each)
                for each in found.holders
                if at_exit or not (_has_ended and each.gc_helps)
            ],
            worker=_is_worker(),
            longest=found.longest,
        )
        _gpuleak.end_host_search(record)


@guarded("search host memory")
def search_if_due() -> None:
    if not (_has_ended and _searches > 1) and _gpuleak.host_search_due():
        _heap.quietly(_search)


@guarded("search host memory")
def begin_run() -> None:
    search_if_due()
    if _searches:
        _heap.quietly(sys.modules["gpuleak._holders.host"].note_run)


def note_end() -> None:
    """From now on a search shows less of what grew than earlier ones did."""
    global _has_ended
    _has_ended = True


@guarded("search host memory")
def conclude() -> None:
    """Shows what has become of the growth that earlier searches found no variable for."""
    if _searches > 1:
        _heap.quietly(lambda: _search(at_exit=True))


def _count_tasks() -> None:
    """A worker may allocate no tensors. All that multiprocessing sends it is read by this call."""
    pickler = getattr(sys.modules.get("multiprocessing.reduction"), "ForkingPickler", None)
    if pickler and pickler.loads is sys.modules["pickle"].loads:
        pickler.loads = _gpuleak.counting_tasks(pickler, pickler.loads)


def _start_in_child() -> None:
    global _searches, _has_ended
    _searches, _has_ended = 0, False
    _count_tasks()


os.register_at_fork(after_in_child=_start_in_child)
if "--multiprocessing-fork" in sys.orig_argv:
    _count_tasks()
