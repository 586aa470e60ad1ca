"""What a search takes and gives: only strings and numbers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, TypedDict

from gpuleak._holders.steps import Step
from gpuleak._holders.torch_reader import GRAD, SAVED, STATE, WEIGHT

if TYPE_CHECKING:
    from gpuleak._holders.advice import Advice

Stack = Sequence[tuple[str, int]]  # The file and line of each Python frame, innermost first.


class Block(NamedTuple):
    address: int
    size: int
    run: int


class NativeBlock(NamedTuple):
    """One that is straight from the driver."""

    address: int
    size: int
    run: int
    site: int
    order: int  # Of allocation.
    is_reserve: bool
    is_shared: bool  # Through CUDA IPC.
    former_self: int  # The address of the last `self` that had a block at this address before.
    # Of each `self` that asked for it, innermost first: its address, and its type's.
    selves: tuple[tuple[int, int], ...]


def kind_rows(blocks: Iterable[tuple[int, int, str | None]]) -> list[int]:
    """The rows of a `kinds` record, from each block's site, size and kind."""
    columns = {WEIGHT: 2, GRAD: 3, STATE: 4, SAVED: 5}
    rows: dict[int, list[int]] = {}
    for site, size, kind in blocks:
        row = rows.setdefault(site, [site, 0, 0, 0, 0, 0])
        row[1] += size
        if kind:
            row[columns[kind]] += size
    return [value for row in rows.values() if any(row[2:]) for value in row]


class Content(TypedDict):
    what: str
    bytes: int


class Alias(TypedDict):
    """The key and path by which an earlier release knew a holder, or a part of it."""

    key: str
    held_by: list[str]


@dataclass
class Bounds:
    """These are fields of the journal's `holder` record."""

    bound: str = ""  # Why it cannot grow without end.
    bound_bytes: int = 0  # What it will hold by then.
    items: int = 0  # The length of the container whose limit that is, or of a collection with none.
    collection: bool = False  # It is the items of one.
    graph: bool = False  # It is behind an autograd graph.
    model: bool = False  # It is the weights of a single model, with what belongs to them.
    one_pass: bool = False  # It is the graph of a single forward pass.
    per_weight: bool = False  # It is weights, their gradients, or their only optimizers' state.
    afresh: bool = False  # A loop makes it from its item, and from nothing of earlier rounds.


@dataclass
class Holder:
    """One cause. docs/report.schema.json describes the fields that a finding shares."""

    key: str  # The same whatever the run, address, line number or install path.
    blocks: list[int]  # Indices.
    garbage: bool
    exception: bool  # Held through a stored exception.
    last_traceback: bool  # That is only the latest one, kept for a debugger.
    steps: list[Step]
    notes: list[str]
    types: list[str]  # The notes, without counts of items.
    cut: int
    other_paths: list[list[Step]]
    contains: list[Content]
    frees_bytes: int | None  # Worked out for the largest holders only.
    gc_helps: bool
    bounds: Bounds
    advice: "Advice"
    aliases: list[Alias]
    inferred_from: str = ""  # The evidence, unless references lead all the way to the memory.
    reads: str = "unknown"  # What the program does with what grows. See usage/.
    regrown: bool = False  # It is rebuilt from its own earlier value.
    wasted: int = 0  # The bytes that only autograd's graphs keep, or that lie behind small views.

    @property
    def held_by(self) -> list[str]:
        return [step.text for step in self.steps]

    @property
    def also_held_by(self) -> list[list[str]]:
        return [[step.text for step in path] for path in self.other_paths]


@dataclass
class Search:
    holders: list[Holder] = field(default_factory=list)  # Largest first.
    unexplained: list[int] = field(default_factory=list)  # Blocks that no Python object holds.
    kinds: dict[int, str] = field(default_factory=dict)  # By block. See Contents.kinds.
    complete: bool = True
    blind_spots: list[str] = field(default_factory=list)
