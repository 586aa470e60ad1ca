"""What advice is made from, and what it consists of. Only text, numbers and flags."""

import enum
from dataclasses import dataclass, field
from typing import NamedTuple

from gpuleak._holders.paths import Cycle
from gpuleak._holders.roots import Origin
from gpuleak._holders.steps import Kind, Step

VARIABLES = (Kind.GLOBAL, Kind.LOCAL, Kind.CLOSURE, Kind.DEFAULT)


class Place(NamedTuple):
    """A step, with what it takes to find it in the source."""

    step: Step
    library: str = ""  # The package that defines it. Empty if the user does.
    file: str = ""  # Of a variable.
    line: int = 0  # The first of the variable's function. Zero for a global.
    owner: str = ""  # What to call the object that it is written on.
    classes: tuple[str, ...] = ()  # The owner's class and its bases, with their modules.

    @property
    def is_users(self) -> bool:
        return not self.library

    @property
    def is_in_tuple(self) -> bool:
        """As Paths.is_tuple says of the owner."""
        return self.classes in (("builtins.tuple",), ("builtins.NoneType",))


Route = tuple[Place, ...]


class Form(enum.Enum):
    TENSOR = enum.auto()
    DICT = enum.auto()
    LIST = enum.auto()
    TUPLE = enum.auto()
    RECORD = enum.auto()  # Its constructor only stores its arguments, as a dataclass's does.
    OPAQUE = enum.auto()  # Anything else that leads to memory.
    PLAIN = enum.auto()  # A number, a text.


class Shape(NamedTuple):
    """A stored value. The flags hold for a tensor, or for any tensor among the parts."""

    form: Form
    has_graph: bool = False
    is_view: bool = False  # It shows only a small part of its storage.
    parts: "tuple[tuple[str | None, Shape], ...]" = ()  # With the key or field, where it has one.
    name: str = ""  # Of a record's class.

    @property
    def keeps_too_much(self) -> bool:
        return self.has_graph or self.is_view


class Code(NamedTuple):
    """A function, or the class of an object that is called."""

    name: str = ""  # As its repr() has it.
    file: str = ""
    line: int = 0


class Veto(enum.Enum):
    """What the job did that an edit of the stored value would have changed."""

    BACKWARD = enum.auto()  # A backward pass went through its graph.
    WRITE = enum.auto()  # Its storage was written to.


@dataclass(frozen=True)
class Case:
    path: Route  # Ends with the link.
    growing: Route  # The same, or on to a collection inside what the link holds.
    text: str = ""  # `growing`, as a report shows it.
    signature: str = ""  # Of the whole path. See Paths.signature.
    known: str = ""  # The key of a holder in libraries.py.
    origin: Origin | None = None
    cycle: Cycle | None = None
    is_chain: bool = False
    is_regrown: bool = False  # It is rebuilt from its own earlier value.
    is_exception: bool = False
    is_hook_cycle: bool = False  # A gradient's hook leads back to what it is registered on.
    has_class: bool = False  # A class is on the path.
    target: str = ""  # What is stored: an array, function, method, generator, tape or history.
    function: str = ""  # The first function beyond the link: a hook, a handler.
    code: Code = field(default_factory=Code)  # Of that function.
    back: Route = ()  # In a chain of objects, `growing` and then the link to the one before.
    inner: Route = ()  # In a cycle, `path` and on through the collections that the link holds.
    # Where the memory has no path from the program: its live objects of the class that has the
    # link, each by all the paths from a variable, and that class's attributes that hold memory.
    alike: tuple[tuple[Route, ...], ...] = ()
    holding: tuple[str, ...] = ()
    made_at: tuple[tuple[str, int], ...] = ()  # The stack of a tensor that a cycle is cut at.
    is_weight: bool = False  # `growing` ends at a parameter, a layer or an optimizer.
    has_stale_state: bool = False  # An optimizer's, for parameters that it no longer has.
    shapes: frozenset[Shape] = frozenset()  # Of the values at the end of `growing`.
    waste: str = ""  # "graph" or "view", if that is what most of the memory is held by.
    needs_more: bool = False  # What would be left without the waste is still too much.
    # The shorter paths that would free it too, each with whether that leaves it in a cycle.
    outer: tuple[tuple[Route, bool], ...] = ()
    members: tuple[Route, ...] = ()  # The attributes of the link's target that hold the memory.
    siblings: frozenset[str] = frozenset()  # The attributes of all the links of a known holder.
    stack: tuple[tuple[str, int], ...] = ()  # Where most of it was allocated, innermost first.
    is_pools: bool = False  # Most of it is the private pools of CUDA graphs or MemPools.
    has_gradients: bool = False  # Anywhere in the process, now or in an earlier backward pass.
    has_weights: bool = False  # Then `stack` is where a model was made.
    veto: Veto | None = None
    to_host: str = ""  # The call that copies it to the host. Empty if it is there already.
    frees_all: bool = False  # Cutting the link is known to free all of it.
    rivals: "tuple[Case, ...]" = ()  # Other holders of more than a trifle.
    has_numbers: bool = False  # Numbers and texts are memory too, as they are on the host.
    is_lasting: bool = True  # Of a rival: it has more than the latest few runs' memory.


class Edit(NamedTuple):
    file: str
    line: int
    before: str
    after: str
    encoding: str


class Location(NamedTuple):
    file: str
    line: int
    function: str
    keep: str | None = None  # The reason in its `# gpuleak: keep` comment. See comments.py.


class LibraryLine(NamedTuple):
    file: str
    line: int
    function: str
    package: str
    version: str


class When(enum.Enum):
    """The verdict that a remedy is for."""

    ANY = "any"  # It is safe with no verdict, and serves where no other fits.
    LEAK = "leak"  # From run to run.
    GROWTH = "growth"  # A leak within one run.
    CYCLE = "cycle"
    LATE = "late"
    KEPT = "kept"
    FULL = "full"  # The GPU is full, and the work does not need this holder's memory.


class Remedy(NamedTuple):
    when: When
    text: str  # Lines that are indented by four spaces are code to paste.
    edits: tuple[Edit, ...] = ()
    stored_at: Location | None = None
    stored_in: LibraryLine | None = None


Advice = tuple[Remedy, ...]  # The last is for any verdict.
