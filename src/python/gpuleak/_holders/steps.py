"""One step of a path, as the program would write it."""

import enum
from collections.abc import Iterator
from contextlib import suppress
from types import CellType, CodeType
from typing import NamedTuple

from gpuleak._holders.inspecting import variable_names


class Kind(enum.Enum):
    """The journal has these names, as STEP_KINDS in records/lists.h does."""

    GLOBAL = enum.auto()
    CLASS = enum.auto()
    FRAME = enum.auto()
    NATIVE = enum.auto()  # The root of all that native code holds.
    LOCAL = enum.auto()
    ATTRIBUTE = enum.auto()
    INTERNAL = enum.auto()  # Written like an attribute, but kept by native code: .grad_fn.
    FIELD = enum.auto()  # A fixed key or index: ['model'], [0].
    ITEM = enum.auto()  # Any of a collection's: [*].
    CACHED = enum.auto()  # Any entry of a functools cache.
    CLOSURE = enum.auto()
    DEFAULT = enum.auto()
    ENTRY = enum.auto()  # Of a table in the interpreter.
    TEMPORARY = enum.auto()
    UNNAMED = enum.auto()  # The text names the target instead.
    CYCLE = enum.auto()  # The object that a second holder's cycle starts from.
    PLUMBING = enum.auto()  # Not shown: a __dict__, a cell.


class Step(NamedTuple):
    text: str
    kind: Kind
    name: str = ""  # Of the variable or attribute.

    @property
    def is_folded(self) -> bool:
        return self.kind is Kind.ITEM or self.kind is Kind.CACHED


NATIVE = Step("native", Kind.NATIVE)
ITEM = Step("[*]", Kind.ITEM)
PLUMBING = Step("", Kind.PLUMBING)


def attribute(name: str) -> Step:
    return Step(f".{name}", Kind.ATTRIBUTE, name)


def variable_steps(
    code: CodeType, addresses: list[int], cells: dict[int, CellType]
) -> Iterator[tuple[int, Step]]:
    """The address of each of a frame's variables, and the step to it."""
    for name, address in zip(variable_names(code), addresses, strict=True):
        step = Step(f"local {name}", Kind.LOCAL, name)
        with suppress(ValueError):  # The cell is empty.
            yield id(cells[address].cell_contents) if address in cells else address, step
