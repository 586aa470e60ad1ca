"""The heavy objects of the heap, each under the first path that reaches it."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from types import CellType, ModuleType
from typing import Any

from gpuleak import _heap
from gpuleak._holders import inspecting
from gpuleak._holders.host.buffers import Buffers, sized_types
from gpuleak._holders.roots import Origin, Root, Tier, root_of
from gpuleak._holders.snapshot import Snapshot
from gpuleak._holders.steps import variable_steps


def _namespaces() -> Iterator[tuple[Tier, dict[Any, Any]]]:
    met: set[int] = set()
    for name, module in inspecting.entries(sys.modules):
        if inspecting.is_a(module, ModuleType) and type(name) is str and id(module) not in met:
            met.add(id(module))
            is_own = name.partition(".")[0] == "gpuleak"
            tier = Tier.USER if inspecting.is_users_module(name) else Tier.LIBRARY
            yield Tier.INCIDENTAL if is_own else tier, inspecting.attributes(module)


def _frames() -> Iterator[tuple[Root, list[Any]]]:
    """With their variables' values. Outermost first, since those are there in every search."""
    for _, code, addresses, _ in reversed(_heap.frames()):
        root = root_of(code)
        if root.tier is not Tier.INCIDENTAL:
            values = [_heap.object_at(address) for address in addresses]
            cells = {id(value): value for value in values if type(value) is CellType}
            root.steps = list(variable_steps(code, addresses, cells))
            yield root, values


class Weighing:
    """Its nodes are the snapshot's, which need not have been taken."""

    def __init__(self, snapshot: Snapshot, buffers: Buffers, memory_limit: int) -> None:
        modules, frames = list(_namespaces()), list(_frames())
        scratch = [buffers]
        native: list[Any] = []
        garbage: list[Any] = []
        users, libraries, own = ([t for of, t in modules if of is tier] for tier in list(Tier)[:3])
        self.bytes, self.in_malloc, rows = _heap.weigh(
            [users, *([values] for _, values in frames), libraries, [*own, scratch]],
            (native, garbage),
            sized_types(),
            inspecting.loaded("numpy", "ndarray"),
            buffers.types,
            buffers.measure,
            memory_limit,
        )
        roots = {id(values): root for root, values in frames}
        roots[id(native)] = Root(Origin.NATIVE, Tier.NATIVE, "native")
        tiers = {id(table): tier for tier, table in modules}
        self.roots: list[int] = []
        self.garbage: int | None = None
        self.sizes: list[int] = []
        self.children: dict[int, list[int]] = defaultdict(list)
        for parent, thing, size in rows:
            node = snapshot.add(roots.get(id(thing), thing))
            self.sizes.append(size)
            if parent >= 0:
                self.children[parent].append(node)
            elif thing is scratch:
                self.bytes -= size
            elif thing is garbage:
                self.garbage = node
            elif tiers.get(id(thing)) is not Tier.INCIDENTAL:
                self.roots.append(node)
            if id(thing) in tiers:
                snapshot.tiers[node] = tiers[id(thing)]
