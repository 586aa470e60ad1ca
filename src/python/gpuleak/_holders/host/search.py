"""One search of host memory, from the heap to described holders."""

import collections
import os
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from types import ModuleType
from typing import Any

from gpuleak import _heap
from gpuleak._holders.advice import Advice, Program, host
from gpuleak._holders.advice.case import Route
from gpuleak._holders.advice.subject import Subject
from gpuleak._holders.alone import NotAloneError, call_alone, check_alone
from gpuleak._holders.bounds import declared_bounds
from gpuleak._holders.contents import Contents
from gpuleak._holders.evidence import Evidence
from gpuleak._holders.host.buffers import Buffers, value_types
from gpuleak._holders.host.growth import GARBAGE, Comparison, Grown, Weights, length_of
from gpuleak._holders.host.weighing import Weighing
from gpuleak._holders.inspecting import attributes, is_a, items
from gpuleak._holders.names import CACHE, title_of, title_step
from gpuleak._holders.paths import Hop, Link, Paths
from gpuleak._holders.results import Bounds
from gpuleak._holders.roots import Root
from gpuleak._holders.search import MEMORY_BYTES, NO_AGES, SECONDS, open_snapshot
from gpuleak._holders.shapes import has_plain_keys
from gpuleak._holders.snapshot import UNREADABLE, Snapshot
from gpuleak._holders.steps import ITEM, NATIVE, Kind, Step
from gpuleak._holders.usage import Items, Questions, Reads, Usage

_MOST_HOLDERS = 16
_MOST_FIELDS = 64
# A holder of less than this part of the growth, or so many bytes, is not worth reading source for.
_TRIFLE_DIVISOR = 64
_TRIFLE_BYTES = 2 << 20
# Fewer items than this take too few pages to be why a forked worker copies them.
_LONG_COLLECTION = 50_000


@dataclass
class HostHolder:
    key: str
    bytes: int
    growth: int = 0  # Since the search before.
    gained: int = 0  # Items, since then.
    steps: list[Step] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    cut: int = -1
    gc_helps: bool = False
    reads: str = ""
    retains: bool = True  # It may have what it had before, and is not just a new and larger one.
    bounds: Bounds = field(default_factory=Bounds)
    advice: Advice = ()


@dataclass
class HostSearch:
    bytes: int
    in_malloc: int
    holders: list[HostHolder]  # Those that have grown, and those that once did.
    longest: str  # The path of the collection with the most items, if it has a great many.


_before = Weights()
_named: set[str] = set()
# The addresses of each frame's code and of its variables' values, as the latest run began.
_before_run: set[tuple[int, int]] = set()


def _start_afresh() -> None:
    global _before
    _before = Weights()
    _named.clear()
    _before_run.clear()


os.register_at_fork(after_in_child=_start_afresh)


def note_run() -> None:
    """Call through _heap.quietly, as a run begins."""
    _before_run.clear()
    with suppress(NotAloneError, NotImplementedError):
        frames = call_alone(_heap.frames)
        _before_run.update((id(code), at) for _, code, values, _ in frames for at in values)


def _is_made_in_run(snapshot: Snapshot, first: Hop, route: Route) -> bool:
    """A variable may also be just another name for what a library keeps, as a logger is."""
    root = snapshot.thing(first.owner)
    if not (_before_run and type(root) is Root and root.code) or any(p.library for p in route):
        return False
    code = id(root.code)
    return _before_run.isdisjoint((code, snapshot.address(n)) for n in (first.source, first.target))


def search_host(begin: Callable[[], Collection[int]], is_worker: bool) -> HostSearch | None:
    """Call through _heap.quietly. None if it had to stop, which the judge sees by its absence.

    `begin` is called once other threads wait, and gives the addresses of the tensors to leave out.
    """

    def attempt() -> HostSearch:
        global _before
        with ExitStack() as stack:
            snapshot = open_snapshot(stack, SECONDS, NO_AGES)
            weighing = Weighing(snapshot, Buffers(snapshot, begin()), MEMORY_BYTES)
            paths = Paths(snapshot)
            comparison = Comparison(paths, weighing, _before)
            holders = _Describer(paths, weighing, is_worker).holders(comparison)
            check_alone()
        _before = comparison.now
        _named.update(holder.key for holder in holders)
        length, key = comparison.longest
        longest = key if length >= _LONG_COLLECTION else ""
        return HostSearch(weighing.bytes, weighing.in_malloc, holders, longest)

    try:
        return call_alone(attempt)
    except (NotAloneError, TimeoutError, MemoryError, NotImplementedError):
        _start_afresh()  # The judge compares only searches that follow each other.
        return None


def _latest_item(collection: Any) -> Any:
    for cls in (list, tuple, collections.deque):
        if is_a(collection, cls):
            return cls.__getitem__(collection, -1)
    if is_a(collection, dict):
        return next(reversed(dict.values(collection)))
    return next(set.__iter__(collection)) if is_a(collection, set) else None


class _Describer:
    def __init__(self, paths: Paths, weighing: Weighing, is_worker: bool) -> None:
        self._paths = paths
        self._snapshot = paths.snapshot
        self._weighing = weighing
        self._is_worker = is_worker
        self._evidence = Evidence(paths, Contents(paths), None)
        self._program = Program()
        self._questions = Questions()

    def holders(self, comparison: Comparison) -> list[HostHolder]:
        grown = sorted(comparison.grown.items(), key=lambda pair: -pair[1].bytes)[:_MOST_HOLDERS]
        trifle = max(sum(each.bytes for _, each in grown) // _TRIFLE_DIVISOR, _TRIFLE_BYTES)
        totals = comparison.now.totals
        found = {
            key: self._describe(HostHolder(key, totals[key], each.bytes, each.gained), each)
            for key, each in grown
            if each.bytes > trifle
        }
        return [*found.values(), *(HostHolder(key, totals[key]) for key in _named - found.keys())]

    def _describe(self, holder: HostHolder, grown: Grown) -> HostHolder:
        if not grown.path:
            return self._describe_unreached(holder, grown.node)
        thing, path, end = self._snapshot.thing(grown.node), grown.path, grown.node
        # Where no items were gained, it is the items that have grown.
        for _ in range(1 if grown.gained else 2):
            outer = self._snapshot.thing(end)
            if length_of(outer) and (grown.gained or not is_a(outer, tuple)):
                step = Step("cache[*]", Kind.CACHED) if type(outer) is CACHE else ITEM
                path += (Hop(step, end, end, end := self._snapshot.add(_latest_item(outer))),)
        steps, notes, cut = self._paths.render(path, len(path) - 1, counts=False)
        notes[-1] = ""
        if self._snapshot.thing(end) is not None:
            steps.append(title_step(self._snapshot.thing(end)))
            notes.append("")
        case = replace(self._evidence.brief(Link(holder.key, path)), has_numbers=True)
        has_graph = self._is_graph(self._snapshot.thing(end), holder.bytes // max(grown.items, 1))
        if path[-1].step.kind is Kind.CACHED or host.is_figures(case):
            usage = Usage(Reads.ITEMS)
        else:
            known = Items(has_plain_keys(thing) if grown.gained else False)
            usage = self._questions.usage(case.growing, known, tuple)
        bounds = Bounds(collection=grown.gained > 0, items=grown.items, graph=has_graph)
        declared_bounds(bounds, self._paths, path, holder.bytes)
        subject = Subject(self._program, case)
        is_replaced = (
            (grown.gained or is_a(thing, value_types()))
            and usage.reads is not Reads.UNKNOWN
            and not usage.is_regrown
            and host.is_assigned_whole(subject)
        )
        if is_replaced and not bounds.bound:
            bounds.bound = "the size of one value, which the program makes anew"
        is_new = is_replaced or _is_made_in_run(self._snapshot, path[0], case.growing)
        return replace(
            holder,
            steps=steps,
            notes=notes,
            cut=cut,
            reads=usage.reads.name.lower(),
            retains=usage.is_regrown or not is_new,
            bounds=bounds,
            advice=host.advise(subject, self._is_worker, has_graph),
        )

    def _is_graph(self, item: Any, size: int) -> bool:
        """Whether half of that size is the graphs of the item, or of the first things in it."""
        # Another object among its attributes may be shared, so only containers are looked into.
        things = [item] if is_a(item, (type, ModuleType)) else [item, attributes(item)]
        for each in things:  # It grows meanwhile.
            things += islice(items(each), _MOST_FIELDS - len(things))
        met: dict[int, Any] = {}
        for each in things:
            reader = self._snapshot.reader_of(each)
            with suppress(*UNREADABLE):
                for more in reader.graph_bytes(each, met) if reader else ():
                    if (size := size - 2 * more) <= 0:
                        return True
        return False

    def _describe_unreached(self, holder: HostHolder, root: int) -> HostHolder:
        """It is known by the class of most of its weight."""
        classes: Counter[str] = Counter()
        for child in self._weighing.children.get(root, ()):
            classes[title_of(self._snapshot.thing(child))] += self._weighing.sizes[child]
        is_garbage = holder.key == GARBAGE
        steps = [Step("unreachable objects", Kind.UNNAMED) if is_garbage else NATIVE]
        steps += [Step(name, Kind.UNNAMED) for name, _ in classes.most_common(1)]
        return replace(
            holder,
            steps=steps,
            gc_helps=is_garbage,
            reads=Reads.UNKNOWN.name.lower(),
            advice=host.GARBAGE if is_garbage else host.NATIVE,
        )
