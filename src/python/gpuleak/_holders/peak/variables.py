"""The references that the running frames have, and what dropping the unread ones would free."""

import gc
import types
from _weakref import getweakrefcount
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from gpuleak import _heap
from gpuleak._holders import inspecting
from gpuleak._holders.advice import Program
from gpuleak._holders.advice.case import Form, Shape
from gpuleak._holders.advice.peak import Frame, Held, unread
from gpuleak._holders.inspecting import is_a
from gpuleak._holders.names import title_step
from gpuleak._holders.peak.facts import Dropped, Name, Peak, Sizes
from gpuleak._holders.peak.modules import has_line
from gpuleak._holders.results import Stack
from gpuleak._holders.roots import Root, Tier
from gpuleak._holders.snapshot import Snapshot
from gpuleak._holders.steps import Kind, Step, attribute

_PERMANENT = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType)
_MOST_OBJECTS = 50_000
_MOST_KEYS = 32


class _Reference(NamedTuple):
    steps: list[Step]
    sources: list[int]  # The edge to the target is from one of these.
    target: int


def _is_inert(value: object) -> bool:
    """Whether freeing it can run no code, and clear no weak reference."""
    pending, seen = [value], {id(value)}
    has_finalizer: dict[int, bool] = {}
    for thing in pending:  # It grows meanwhile.
        cls = type(thing)
        if id(cls) not in has_finalizer:
            has_finalizer[id(cls)] = inspecting.class_attribute(cls, "__del__") is not None
        if has_finalizer[id(cls)] or getweakrefcount(thing) or len(seen) > _MOST_OBJECTS:
            return False
        for part in gc.get_referents(thing):
            if id(part) not in seen and not is_a(part, (*_PERMANENT, int, float, str)):
                seen.add(id(part))
                pending.append(part)
    return True


class Variables:
    def __init__(self, snapshot: Snapshot, peak: Peak, sizes: Sizes) -> None:
        self._snapshot, self._graph, self._peak, self._sizes = snapshot, snapshot.graph, peak, sizes
        self._live = set(self._graph.reach(snapshot.starts))
        self._references: dict[Name, _Reference] = {}
        self.frames: list[Frame] = []

    def read(self, stack: Stack, namespaces: dict[str, int]) -> None:
        """`namespaces` has the address of the globals for each file whose own code is running."""
        things = [(node, self._snapshot.thing(node)) for node in self._snapshot.tiers]
        roots = [
            (node, root, root.code)
            for node, root in things
            if type(root) is Root and root.code and root.tier is not Tier.INCIDENTAL
        ]
        for file, line in stack:
            inside = [row for row in roots if row[2].co_filename == file and has_line(row[2], line)]
            first, found = 0, {}
            if len(inside) == 1:  # In recursion, or on several threads, it is not known which.
                node, root, code = inside[0]
                first, found = code.co_firstlineno, self._locals(node, root)
            elif not inside and (file, line) == next(f for f in reversed(stack) if f[0] == file):
                found = self._globals(namespaces.get(file, 0))
            self.frames.append(Frame(file, first, line, tuple(self._held(file, found))))

    def _nodes(self, things: Iterable[object]) -> dict[int, int]:
        return dict(self._graph.find([id(each) for each in things if not is_a(each, _PERMANENT)]))

    def _locals(self, node: int, root: Root) -> dict[str, _Reference]:
        nodes = dict(self._graph.find([address for address, _ in root.steps]))
        cells = [each for each in root.nodes if type(self._graph.object(each)) is types.CellType]
        return {
            step.name: _Reference([title_step(root), step], [node, *cells], nodes[address])
            for address, step in root.steps
            if address in nodes
        }

    def _globals(self, address: int) -> dict[str, _Reference]:
        for _, node in self._graph.find([address]):
            table = self._graph.object(node)
            module = inspecting.text_or(table.get("__name__"), "?")
            nodes = self._nodes(dict.values(table))
            return {
                name: _Reference([Step(f"{module}.{name}", Kind.GLOBAL, name)], [node], target)
                for name, value in inspecting.entries(table)
                if type(name) is str and (target := nodes.get(id(value)))
            }
        return {}

    def _parts(self, owner: _Reference, table: dict[Any, Any]) -> dict[str, _Reference]:
        """The entries of a dict, or the attributes of an object that has this __dict__."""
        nodes = self._nodes([table, *dict.values(table)])
        sources = [owner.target, nodes.get(id(table), owner.target)]
        is_dict = self._graph.object(owner.target) is table
        return {
            key: _Reference(
                [*owner.steps, Step(f"[{key!r}]", Kind.FIELD, key) if is_dict else attribute(key)],
                sources,
                nodes[id(value)],
            )
            for key, value in inspecting.entries(table)
            if type(key) is str and id(value) in nodes
        }

    def _is_notable(self, blocks: set[int]) -> bool:
        return self._peak.is_notable(self._snapshot.size_of(blocks))

    def _reach(self, reference: _Reference) -> set[int]:
        return set(self._graph.reach([reference.target]))

    def _freed(self, references: Iterable[_Reference]) -> set[int]:
        edges = [(source, each.target) for each in references for source in each.sources]
        for source, target in edges:
            self._graph.cut(source, [target], True)
        freed = self._live.difference(self._graph.reach(self._snapshot.starts))
        for source, target in edges:
            self._graph.cut(source, [target], False)
        return freed

    def _held(self, file: str, found: dict[str, _Reference]) -> Iterator[Held]:
        self._snapshot.check_time()
        is_users, frame = inspecting.is_users_file(file), len(self.frames)
        for name, reference in list(found.items()) if is_users else ():
            owner = self._graph.object(reference.target)
            if inspecting.is_users_module(inspecting.class_module(type(owner))):
                parts = self._parts(reference, inspecting.attributes(owner))
                found |= {f"{name}.{key}": part for key, part in parts.items() if key[0] != "_"}
        self._references |= {Name(frame, name, None): each for name, each in found.items()}
        # What a library's frame shares with others is only on its way through.
        within = self._live if is_users or not found else self._freed(found.values())
        for name, reference in found.items() if self._is_notable(within) else ():
            if not self._is_notable(self._reach(reference) & within):
                continue
            # The scan gives no object for a tuple, which may be half built. A variable's is whole.
            value = _heap.object_at(self._graph.address(reference.target))
            shape = Shape(Form.OPAQUE)
            if type(value) is dict and len(value) <= _MOST_KEYS:
                parts = self._parts(reference, value)
                self._references |= {Name(frame, name, key): part for key, part in parts.items()}
                shape = Shape(Form.DICT, parts=tuple((key, shape) for key in parts))
            if _is_inert(value):
                yield Held(name, shape, is_inert=True)

    def dropped(self, program: Program) -> list[Dropped]:
        """Those with edits are tried alone first, so that their figures need no other change."""
        items = {Name(i.frame, i.name, i.key): i for i in unread(program, self.frames)}
        edited = self._groups([name for name, item in items.items() if item.edits], set())
        taken = set().union(*(blocks for _, blocks in edited))
        return [
            Dropped(names, self._references[names[0]].steps, self._sizes.shares(blocks))
            for names, blocks in edited + self._groups(list(items), taken)
        ]

    def _groups(self, names: list[Name], taken: set[int]) -> list[tuple[list[Name], set[int]]]:
        # Two names for one object, in one place, are one edge.
        kept = {(r.sources[0], r.target) for n, r in self._references.items() if n not in names}
        chosen = {name: self._references[name] for name in names}
        chosen = {n: r for n, r in chosen.items() if (r.sources[0], r.target) not in kept}
        freed = self._freed(chosen.values()) - taken if chosen else set()
        groups: list[tuple[list[Name], set[int]]] = []
        reaches = [(name, self._reach(each) & freed) for name, each in chosen.items()]
        for name, blocks in sorted(reaches, key=lambda row: -self._snapshot.size_of(row[1])):
            joined = [group for group in groups if group[1] & blocks]
            groups = [group for group in groups if group not in joined]
            members = [each for group in joined for each in group[0]]
            groups.append(([*members, name], blocks.union(*(group[1] for group in joined))))
        return [group for group in groups if self._is_notable(group[1])]
