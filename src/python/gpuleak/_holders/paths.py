"""Paths through a snapshot, and how they read."""

import collections
import enum
import os
import types
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gpuleak._holders import inspecting, models
from gpuleak._holders.inspecting import is_a
from gpuleak._holders.names import CACHE, GENERATORS, Names, title_of, title_step
from gpuleak._holders.roots import EXIT_ARGUMENTS, Root, Tier
from gpuleak._holders.snapshot import Snapshot
from gpuleak._holders.steps import Kind, Step
from gpuleak._holders.torch_reader import NEXT

_SIZED = (list, dict, set, frozenset, collections.deque)


class Hop(NamedTuple):
    step: Step
    owner: int  # The object that the step is written on.
    source: int  # Where the reference really is: the owner, or its __dict__ or the like.
    target: int


Path = tuple[Hop, ...]


class Sort(enum.Enum):
    """What an object is, as far as a path cares."""

    ARRAY = enum.auto()  # Whatever a reader knows.
    MODEL = enum.auto()
    OPTIMIZER = enum.auto()
    EXCEPTION = enum.auto()  # Or a traceback.
    OTHER = enum.auto()


class Cycle(enum.Enum):
    COLLECTABLE = enum.auto()
    HIDDEN = enum.auto()  # The collector cannot see all of it.
    FROZEN = enum.auto()


@dataclass(eq=False)
class Link:
    """References that are written alike, and would be cut by one change to the program."""

    key: str
    path: Path  # Ends with the reference to cut.
    tail: Path = ()  # On from there to the memory, or round to the start of the cycle.
    onward: Path = ()  # On from a model at the end of the tail, to what has been put into it.
    earlier_keys: list[str] = field(default_factory=list)  # Where the first release would cut.
    earlier: "list[Link]" = field(default_factory=list)  # Other paths that a release gave for it.
    tier: Tier = Tier.USER
    cycle: Cycle | None = None
    is_chain: bool = False  # Each run's object refers to the one before.
    edges: dict[int, list[int]] = field(default_factory=dict)  # Targets by source.
    aliased: list[Hop] = field(default_factory=list)  # Those that would outlive the change.
    blocks: set[int] = field(default_factory=set)  # All that it leads to.

    @property
    def hops(self) -> Path:
        return self.path + self.tail

    @property
    def targets(self) -> list[int]:
        return [target for targets in self.edges.values() for target in targets]


class Paths:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._names: dict[int, Names] = {}
        self._sorts: dict[int, Sort] = {}
        self._models, self._optimizers = models.model_classes(), models.optimizer_classes()

    def names(self, owner: int) -> Names:
        if owner not in self._names:
            self._names[owner] = Names(self.snapshot, owner)
        return self._names[owner]

    def step(self, owner: int, source: int, target: int) -> Step:
        return self.names(owner).step(source, target)

    def alias(self, hop: Hop) -> Step | None:
        """Another variable or attribute of the same owner, with the same value."""
        if "*" in hop.step.text:
            return None
        return self._names[hop.owner].aliases.get(self.snapshot.address(hop.target))

    def add_edge(self, link: Link, hop: Hop) -> None:
        link.edges.setdefault(hop.source, []).append(hop.target)
        if self.alias(hop):
            link.aliased.append(hop)

    def set_cut(self, link: Link, cut: bool) -> None:
        for source, targets in link.edges.items():
            self.snapshot.graph.cut(source, targets, cut)

    def sort(self, node: int) -> Sort:
        thing = self.snapshot.thing(node)
        sort = self._sorts.get(id(type(thing)))
        if sort is None:
            sort = self._sorts[id(type(thing))] = self._classify(thing)
        return sort

    def is_tuple(self, node: int) -> bool:
        """The scan gives no object for a tuple that only a frame refers to."""
        thing = self.snapshot.thing(node)
        return thing is None or type(thing) is tuple

    def _classify(self, thing: object) -> Sort:
        if (reader := self.snapshot.reader_of(thing)) and reader.is_array(thing):
            return Sort.ARRAY
        if is_a(thing, self._models):
            return Sort.MODEL
        if is_a(thing, self._optimizers):
            return Sort.OPTIMIZER
        return Sort.EXCEPTION if is_a(thing, (BaseException, types.TracebackType)) else Sort.OTHER

    def note(self, node: int, counts: bool = True) -> str:
        thing = self.snapshot.thing(node)
        if type(thing) is Root:
            return thing.note
        if type(thing) is types.FrameType:
            return f"{os.path.basename(thing.f_code.co_filename)}:{thing.f_lineno}"
        if function := inspecting.function_of(thing):
            code = function.__code__
            return f"{os.path.basename(code.co_filename)}:{code.co_firstlineno}"
        if type(thing) is CACHE:
            return "functools cache"
        if is_a(thing, type):
            return "class"
        name = "tuple" if thing is None else inspecting.class_name(type(thing))
        for cls in _SIZED if counts else ():
            if is_a(thing, cls):
                count = cls.__len__(thing)
                return f"{name}, {count} item{'' if count == 1 else 's'}"
        return name

    def _needs_title(self, hop: Hop, before: Hop | None) -> bool:
        """Whether the step makes no sense until its owner has been named."""
        owner = self.snapshot.thing(hop.owner)
        if before is None:
            return hop.step.kind is not Kind.GLOBAL
        if not inspecting.function_of(owner) and id(type(owner)) not in GENERATORS:
            return False
        title = title_of(owner)
        return title != before.step.text and title.rpartition(".")[2] != before.step.name

    def render(
        self, hops: Sequence[Hop], cut: int, counts: bool = True
    ) -> tuple[list[Step], list[str], int]:
        """The steps, their notes, and which of them is hop number `cut`."""
        steps: list[Step] = []
        notes: list[str] = []
        cut_step = 0
        for at, hop in enumerate(hops):
            if self._needs_title(hop, hops[at - 1] if at else None):
                owner = self.snapshot.thing(hop.owner)
                if at and inspecting.function_of(owner):
                    notes[-1] = inspecting.class_name(type(owner))
                steps.append(title_step(owner))
                notes.append(self.note(hop.owner, counts))
            elif at and at != cut and hop.step == hops[at - 1].step and hop.step.text == NEXT:
                notes[-1] = self.note(hop.target, counts)  # What follows is written on the last.
                continue
            if at == cut:
                cut_step = len(steps)
            is_class = not steps and is_a(self.snapshot.thing(hop.target), type)
            steps.append(hop.step._replace(kind=Kind.CLASS) if is_class else hop.step)
            is_handler = hop.step.text == EXIT_ARGUMENTS and hop.step.name
            notes.append(f"of {hop.step.name}" if is_handler else self.note(hop.target, counts))
        notes = ["" if n == step.text else n for step, n in zip(steps, notes, strict=True)]
        return steps, notes, cut_step

    def signature(self, hops: Sequence[Hop]) -> str:
        """One line for each hop and each name of its owner, such as `queue.Queue.queue`."""
        lines = []
        for hop in hops:
            owner = self.snapshot.thing(hop.owner)
            text = hop.step.text if hop.step.text[:1] in ".[" else f" {hop.step.text}"
            if hop.step.kind is Kind.GLOBAL:
                lines.append(hop.step.text)
            elif type(owner) is Root or type(owner) is types.FrameType:
                lines.append(title_of(owner) + text)
            elif function := inspecting.function_of(owner):
                module = inspecting.text_or(function.__globals__.get("__name__"), "?")
                lines.append(f"{module}.{title_of(owner)}{text}")
            else:
                classes = inspecting.mro(owner if is_a(owner, type) else type(owner))[:-1]
                lines += [
                    f"{inspecting.class_module(cls)}.{inspecting.class_qualname(cls)}{text}"
                    for cls in classes
                ]
        return "\n".join(lines)


def joined(steps: Sequence[str]) -> str:
    return "".join(s if at == 0 or s[:1] in ".[" else f" → {s}" for at, s in enumerate(steps))
