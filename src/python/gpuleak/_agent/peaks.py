"""Searches in the statement that reaches the peak, and journals what the peak need not hold."""

import functools
import os
import sys
from typing import TYPE_CHECKING

import _gpuleak
from gpuleak import _heap
from gpuleak._agent import search
from gpuleak._agent.records import guarded, write

if TYPE_CHECKING:
    from gpuleak._holders.peak import Found, Peak

_MOST_NAMED_SITES = 512
_MOST_SITES = 1 << 15  # So that a record fits on a line.

_latest: "list[Found]" = []  # At most one.
_named_sites: set[int] = set()


def _forget_parents() -> None:
    _latest.clear()
    _named_sites.clear()


os.register_at_fork(after_in_child=_forget_parents)


def _read(*, at_failure: bool = False) -> "Peak | None":
    """None for one that is too small to be worth a search."""
    size, site, cleared, is_large, fields = _gpuleak.peak(at_failure)
    if not is_large or not site:
        return None
    search.load()
    from gpuleak._holders.peak import Peak, Row

    rows = {each["site"]: Row(**each) for each in fields}
    rows.setdefault(site, Row(site, 0, 0, 0, 0, 0, 0, 0))  # A request that failed made nothing.
    return Peak(size, site, cleared, rows, functools.cache(_gpuleak.frames_of))


def _write_modules(peak: "Peak") -> None:
    from gpuleak._holders.peak import modules_of

    largest = sorted(peak.rows.values(), key=lambda row: -row.bytes)[:_MOST_NAMED_SITES]
    sites = {row.site for row in largest if row.bytes} - _named_sites
    _named_sites.update(sites)
    for name, own in modules_of(sites, peak.stack_of).items() if sites else ():
        write("module", name=name, sites=own)


def _write_savings(
    peak: "Peak", found: "Found", *, failed: bool, is_last: bool = False, is_late: bool = False
) -> None:
    from gpuleak._holders.advice.case import Remedy, When
    from gpuleak._holders.peak import savings_of

    # Should the rest fail, no earlier edit stands.
    write("savings", failed=failed, copies=found.weight_copies)
    for spare, held_by, size, sites, is_graph in savings_of(
        peak, found, is_last=is_last, is_late=is_late
    ):
        write(
            "saving",
            held_by=search.path_rows(held_by),
            remedies=search.remedy_rows(
                (Remedy(When.ANY, spare.advice, spare.edits, spare.stored_at),)
            ),
            bytes=size,
            sites=sorted(sites, key=lambda site: -peak.rows[site].high)[:_MOST_SITES],
            graph=is_graph,
        )
    _write_modules(peak)


def _search(peak: "Peak", *, is_here: bool) -> "Found | None":
    from gpuleak._holders.peak import search_peak

    found = search_peak(peak, lambda: _gpuleak.blocks(_gpuleak.SCOPE_EVERYTHING), is_here=is_here)
    if found:
        search.write_kinds(found.kinds)
        if found.rounding:
            write("rounding", rows=found.rounding[: 3 * search.SHARES_PER_RECORD])
        for steps in dict.fromkeys(found.holders.values()):
            sites = [site for site, own in found.holders.items() if own == steps]
            write("variable", held_by=search.path_rows(list(steps)), sites=sites[:_MOST_SITES])
    return found


def search_here() -> None:
    with search.own_memory():
        if (peak := _read()) and (found := _search(peak, is_here=True)):
            _latest[:] = [found]
            _write_savings(peak, found, failed=False)


def _search_at_failure() -> None:
    if (peak := _read(at_failure=True)) and (found := _search(peak, is_here=False)):
        found.is_before_pass = True  # What the graph has let go of by now, it does not hold.
        _write_savings(peak, found, failed=True)


def _conclude() -> None:
    # With no search so far, the job was too small or too short to have any use for one.
    if "gpuleak._holders" not in sys.modules or not (peak := _read()):
        return
    if _latest:
        _write_savings(peak, _latest[0], failed=False, is_last=True)
    elif not _gpuleak.backward_passes() and (found := _search(peak, is_here=False)):
        # The peak came only once, but the globals that it had may still be there.
        _write_savings(peak, found, failed=False, is_last=True, is_late=True)
    else:
        _write_modules(peak)


@guarded("explain the peak")
def conclude() -> None:
    _heap.quietly(_conclude)


search.at_failure.append(guarded("explain the peak")(lambda: _heap.quietly(_search_at_failure)))
