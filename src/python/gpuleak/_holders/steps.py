"""One step of a path, as the program would write it."""

import enum
from collections.abc import Iterator
from contextlib import suppress
from types import CellType, CodeType
from typing import NamedTuple

from gpuleak._heap import STEP_KINDS
from gpuleak._holders.inspecting import variable_names


class Kind(enum.Enum):
    """The values are the journal's names. records/lists.h has those, and says what they mean."""

    GLOBAL = STEP_KINDS["GLOBAL"]
    CLASS = STEP_KINDS["CLASS"]
    FRAME = STEP_KINDS["FRAME"]
    NATIVE = STEP_KINDS["NATIVE"]
    LOCAL = STEP_KINDS["LOCAL"]
    ATTRIBUTE = STEP_KINDS["ATTRIBUTE"]
    INTERNAL = STEP_KINDS["INTERNAL"]
    FIELD = STEP_KINDS["FIELD"]
    ITEM = STEP_KINDS["ITEM"]
    CACHED = STEP_KINDS["CACHED"]
    CLOSURE = STEP_KINDS["CLOSURE"]
    DEFAULT = STEP_KINDS["DEFAULT"]
    ENTRY = STEP_KINDS["ENTRY"]
    TEMPORARY = STEP_KINDS["TEMPORARY"]
    UNNAMED = STEP_KINDS["UNNAMED"]
    CYCLE = STEP_KINDS["CYCLE"]
    PLUMBING = ""  # Not shown: a __dict__, a cell.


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
