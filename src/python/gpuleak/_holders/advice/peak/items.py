"""What the peak's analysis is asked and what it answers, and edits that work together."""

import ast
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from gpuleak._holders.advice.case import Edit, Location, Shape
from gpuleak._holders.advice.edits import Insertion, whole_lines
from gpuleak._holders.advice.program import Function, Program, UnsureError, first_line_of

GIVES_UP = (UnsureError, RecursionError)

Way = tuple[Insertion, ...]


class Held(NamedTuple):
    """A variable that holds memory worth asking about."""

    name: str  # "outputs", or "self.raw" for an attribute of one of the frame's variables.
    shape: Shape  # Only a dict's matters: its entries are asked about if the whole is still read.
    # Freeing it runs no code: nothing that it alone keeps has a `__del__`, a generator's frame or a
    # weak reference of the program's. Otherwise it may be kept for that, and nothing is said.
    is_inert: bool


class Frame(NamedTuple):
    """A call in progress. Globals are asked about in their module's own frame."""

    file: str
    first_line: int  # Of its function's code. Zero for a module.
    line: int  # Zero for a module that has run to its end.
    held: tuple[Held, ...] = ()


class Lines(NamedTuple):
    """Some lines of one function or module, with all that they call."""

    file: str
    first_line: int  # As in `Frame`.
    numbers: frozenset[int]
    outside: bool = False  # And all the time that the function is not running.


class Spare(NamedTuple):
    stored_at: Location
    advice: str
    # When the edit, or the advice, has the memory gone. For a variable, that is the value which it
    # had as the line began: what `x = f()` makes is there as before. For gradients, it is those of
    # the step before. For a graph, these are the lines that would record none.
    gone: Lines
    name: str = ""  # As in `Held`. For gradients, what zero_grad() is called on.
    key: str | None = None  # Only this entry of the dict is spare.
    frame: int = 0  # The index in `frames` or `stack`.
    edits: tuple[Edit, ...] = ()  # If it were the only item. See `together`.
    ways: tuple[Way, ...] = ()  # Of writing the same edit, best first.

    def edited(self, *ways: Sequence[Insertion]) -> "Spare":
        for at, way in enumerate(ways):
            with suppress(UnsureError):
                return self._replace(edits=whole_lines(way), ways=tuple(map(tuple, ways[at:])))
        return self


def together(items: Sequence[Spare]) -> list[tuple[Edit, ...]]:
    """The edits to report for each of the items, which come in order of their worth.

    The judge may keep any few of them. So an item's lines are its own where that can be, and items
    that must share one get all of each other's edits: half of an edit may not even compile. An item
    that clashes with an earlier one gets none.
    """
    chosen: list[Way] = []
    merged: tuple[Edit, ...] = ()
    for item in items:
        busy = {place for way in chosen for place in _places(way)}
        earlier = [other for other, way in zip(items, chosen, strict=False) if way]
        ways = () if any(_clashes(item, each) for each in earlier) else item.ways
        chosen.append(())
        for way in sorted(ways, key=lambda way: not busy.isdisjoint(_places(way))):
            with suppress(UnsureError):
                merged = whole_lines(sorted((i for w in (*chosen, way) for i in w), key=_order))
                chosen[-1] = way
                break
    groups = list(map(_places, chosen))
    for places in map(_places, chosen):
        joined = places.union(*(each for each in groups if each & places))
        groups = [joined if each & places else each for each in groups]
    return [tuple(e for e in merged if (e.file, e.line) in places) for places in groups]


def _places(way: Way) -> set[tuple[str, int]]:
    return {each.source.place(each.line) for each in way}


def _order(insertion: Insertion) -> tuple[bool, int]:
    """At one place, a `with` comes last, and an inner block's line before an outer one's."""
    text = insertion.text
    return text.startswith("with "), len(text.lstrip()) - len(text)


def _clashes(one: Spare, other: Spare) -> bool:
    """Whether one may delete a variable that the other's edit mentions."""
    roots = {each.name.partition(".")[0] for each in (one, other)}
    if one.gone[:2] != other.gone[:2] or one.ways == other.ways or len(roots) > 1:
        return False
    return any(each.name and each.name in roots and each.key is None for each in (one, other))


def lines_of(program: Program, scope: ast.AST, numbers: Iterable[int]) -> Lines:
    """As the user knows them, which differs in a notebook."""
    source = program.source(scope)
    first = first_line_of(scope) if isinstance(scope, Function) else 0
    places = [source.place(number) for number in sorted(numbers)]
    file, line = source.place(first) if first else (places[0][0] if places else source.path, 0)
    return Lines(file, line, frozenset(number for at, number in places if at == file))


def need_no_raw_memory(program: Program, node: ast.AST, *attributes: str) -> None:
    """A CUDA graph or another stream may use memory that no variable is read for."""
    found = [n for word in ("CUDAGraph", "Stream", "ExternalStream") for n in program.seen(word)]
    found += (n for word in attributes for n in program.seen(word) if isinstance(n, ast.Attribute))
    if program.module(node) in map(program.module, found):
        raise UnsureError
