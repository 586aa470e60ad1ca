"""Runs the search for holders when the library says that one is due, and journals what it finds."""

import os
import sys
from _thread import allocate_lock
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import _gpuleak
from _gpuleak import LiveBlock
from gpuleak import _heap
from gpuleak._agent.records import blind_spot, clean_text, guarded, write

if TYPE_CHECKING:
    from gpuleak._holders import Holder, NativeBlock, Search
    from gpuleak._holders.advice import Advice
    from gpuleak._holders.steps import Step

SHARES_PER_RECORD = 4096
KIND_COLUMNS = 6
# A process may be asked every minute for weeks, and its journal keeps each answer.
MOST_HELD = 24
NOTABLE_PINS = 64 << 20

# What else is done when the GPU has run out of memory, before that is reported. Each guards itself.
at_failure: list[Callable[[], object]] = []


# A child that was forked while another thread imported a module would wait for that for ever.
_loading = allocate_lock()
os.register_at_fork(
    before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
)


def load(module: str = "gpuleak._holders") -> None:
    with _loading:
        __import__(module)


def _without_collecting(work: Callable[[], None]) -> None:
    """A collection that our own objects set off would hide the program's cycles."""
    _heap.quietly(work)


@contextmanager
def own_memory() -> Iterator[None]:
    """A search parses source, and in a forked process copies every page that has an object."""
    _gpuleak.search_tensors(True)
    try:
        yield
    finally:
        _gpuleak.search_tensors(False)


def _pins_of(scope: int) -> Callable[[list[LiveBlock]], int]:
    """Gives zero unless blocks pin much more than their size. In mid-step that is only chance."""
    from gpuleak._agent.segments import Segments

    reserve = [] if scope == _gpuleak.SCOPE_LASTING else _gpuleak.blocks(_gpuleak.SCOPE_RESERVE)
    segments = Segments(reserve, _gpuleak.blocks(_gpuleak.SCOPE_EVERYTHING) if reserve else ())

    def pins(blocks: list[LiveBlock]) -> int:
        size, pinned = sum(block.size for block in blocks), segments.pinned_by(blocks)
        return pinned if pinned >= 2 * size + NOTABLE_PINS else 0

    return pins if reserve else lambda _: 0


def _native_blocks() -> "list[NativeBlock]":
    from gpuleak._holders import NativeBlock

    return [NativeBlock(**fields) for fields in _gpuleak.native_blocks()]


def find(scope: int) -> "tuple[list[LiveBlock], Search]":
    from gpuleak._holders import Block, find_holders

    def list_and_search() -> "tuple[list[LiveBlock], Search]":
        live = _gpuleak.blocks(scope)
        return live, find_holders(
            [Block(block.address, block.size, block.run) for block in live],
            stack_of=lambda index: _gpuleak.frames_of(live[index].site),
            native=_native_blocks(),
            first_age=_gpuleak.RUN_MASK + 1,
            trifle_bytes=_gpuleak.trifle,
        )

    with own_memory():
        return _heap.alone(list_and_search)  # So that the blocks and the heap are of one moment.


def _search(scope: int) -> "tuple[list[LiveBlock], Search]":
    live, found = find(scope)
    for text in found.blind_spots:
        blind_spot(text)
    return live, found


def _holder_records(
    blocks: Iterable[LiveBlock], description: dict[str, object], *, by_run: bool = True
) -> Iterator[dict[str, object]]:
    shares: Counter[tuple[int, int]] = Counter()
    for block in blocks:
        shares[block.run & _gpuleak.RUN_MASK if by_run else 0, block.site] += block.size
    rows = [(run, site, size) for (run, site), size in shares.items()]
    for start in range(0, len(rows), SHARES_PER_RECORD):
        values = [value for row in rows[start : start + SHARES_PER_RECORD] for value in row]
        yield {**description, "bytes": shares.total(), "shares": values}


def _write_holder(blocks: Iterable[LiveBlock], /, **description: object) -> None:
    for fields in _holder_records(blocks, description):
        write("holder", **fields)


def write_held(
    live: list[LiveBlock], found: "Search", pins: Callable[[list[LiveBlock]], int] = lambda _: 0
) -> None:
    """The holders that take most room now, as records that are no part of any verdict."""
    owned = [(holder, [live[index] for index in holder.blocks]) for holder in found.holders]
    sized = [(holder, blocks, pins(blocks)) for holder, blocks in owned]
    sized.sort(key=lambda row: -max(sum(block.size for block in row[1]), row[2]))
    listed = [
        (blocks, {**fields_of(holder), "pins": pinned})
        for holder, blocks, pinned in sized[:MOST_HELD]
    ]
    # Or a small Python holder would be blamed for a GPU that native code has filled.
    rest = [live[index] for index in found.unexplained]
    listed.append((rest, {"unexplained": True, "pins": pins(rest)}))
    for blocks, description in listed:
        # Which run made a block is of no interest here, and would multiply the rows.
        for fields in _holder_records(blocks, description, by_run=False):
            write("held", holders=[fields])


def _shown_whole(edits: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """None if a line has a secret: applied with that hidden, it would break the program."""
    lines = [edit[side] for edit in edits for side in ("before", "after")]
    return edits if all(clean_text(line) == line for line in lines) else []


def path_rows(steps: "list[Step]") -> list[tuple[str, str]]:
    return [(step.text, step.kind.value) for step in steps]


def _present(fields: dict[str, object]) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value is not None}


def remedy_rows(advice: "Advice") -> list[dict[str, object]]:
    return [
        {
            "when": remedy.when.value,
            "text": remedy.text,
            "edits": _shown_whole([edit._asdict() for edit in remedy.edits]),
            **(_present(remedy.stored_at._asdict()) if remedy.stored_at else {}),
            **({"stored_in": remedy.stored_in._asdict()} if remedy.stored_in else {}),
        }
        for remedy in advice
    ]


def fields_of(holder: "Holder") -> dict[str, object]:
    from gpuleak._holders.steps import Kind

    return dict(
        key=holder.key,
        garbage=holder.garbage,
        exception=holder.exception,
        last_traceback=holder.last_traceback,
        cached=any(step.kind is Kind.CACHED for step in holder.steps),
        held_by=path_rows(holder.steps),
        notes=holder.notes,
        types=holder.types,
        cut=holder.cut,
        also_held_by=[path_rows(path) for path in holder.other_paths],
        contains=holder.contains,
        frees_bytes=holder.frees_bytes,
        gc_helps=holder.gc_helps,
        inferred_from=holder.inferred_from,
        reads=holder.reads,
        regrown=holder.regrown,
        wasted=holder.wasted,
        blocks=len(holder.blocks),
        aliases=holder.aliases,
        remedies=remedy_rows(holder.advice),
        **vars(holder.bounds),
    )


@guarded("search for holders")
def search_survivors(*, at_exit: bool) -> None:
    if (scope := _gpuleak.search_due(at_exit)) != _gpuleak.SCOPE_NOTHING:
        _without_collecting(lambda: search_now(scope))


def _write_vetoes() -> None:
    from gpuleak._holders import vetoes

    for key, is_garbage, advice in vetoes.revised():
        write("veto", key=key, garbage=is_garbage, remedies=remedy_rows(advice))


@guarded("check its edits against the rest of the job")
def check_edits() -> None:
    if "gpuleak._holders.vetoes" in sys.modules:
        _without_collecting(_write_vetoes)


def write_kinds(rows: list[int]) -> None:
    for start in range(0, len(rows), KIND_COLUMNS * SHARES_PER_RECORD):
        write("kinds", rows=rows[start : start + KIND_COLUMNS * SHARES_PER_RECORD])


def search_now(scope: int) -> None:
    from gpuleak._holders.results import kind_rows

    live, found = _search(scope)
    if scope != _gpuleak.SCOPE_SURVIVORS:
        write_kinds(kind_rows((b.site, b.size, found.kinds.get(i)) for i, b in enumerate(live)))
    write(
        "search",
        of_all=scope != _gpuleak.SCOPE_SURVIVORS,
        in_mid_run=scope == _gpuleak.SCOPE_LASTING,
    )
    if any(holder.bounds.one_pass for holder in found.holders):
        _gpuleak.note_unfinished_pass()
    pins = _pins_of(scope)
    for holder in found.holders:
        blocks = [live[index] for index in holder.blocks]
        _write_holder(blocks, pins=pins(blocks), **fields_of(holder))
    if found.complete:
        rest = [live[index] for index in found.unexplained]
        _write_holder(rest, unexplained=True, blocks=len(rest))


@guarded("search for holders")
def count_as_set_up(live: list[LiveBlock], is_blameless: "Callable[[Holder], bool]") -> None:
    """Count as set-up those of the blocks that such holders keep."""
    from gpuleak._holders import Block, find_holders

    def hand_over() -> None:
        blocks = [Block(block.address, block.size, block.run) for block in live]
        with own_memory():
            found = find_holders(blocks, needs_edits=False)
        before = _gpuleak.set_up(True)
        try:
            for holder in filter(is_blameless, found.holders):
                for index in holder.blocks:
                    _gpuleak.hand_over(live[index].address)
        finally:
            _gpuleak.set_up(before)

    _without_collecting(hand_over)


def _explain_full_device() -> None:
    live, found = _search(_gpuleak.SCOPE_FULL_DEVICE)
    if found.complete:
        write_held(live, found, _pins_of(_gpuleak.SCOPE_FULL_DEVICE))
    write("largest_holders", holders=[])


def explain_out_of_memory() -> None:
    """If the GPU has run out of memory since the last call, report who holds what is live."""
    if _gpuleak.take_out_of_memory():
        guarded("name the holders of a full GPU")(_without_collecting)(_explain_full_device)
        for task in at_failure:
            task()
        _gpuleak.report_out_of_memory()
