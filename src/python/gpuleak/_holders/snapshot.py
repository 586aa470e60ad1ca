"""The heap as a graph that runs from roots to blocks, with the edges that the collector lacks."""

import time
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from types import FunctionType
from typing import Any

from gpuleak import _heap
from gpuleak._holders import inspecting
from gpuleak._holders.alone import check_alone
from gpuleak._holders.greenlets import references_of_frames
from gpuleak._holders.owners import Owner, Owners
from gpuleak._holders.readers import Extent, Reader
from gpuleak._holders.results import Block, NativeBlock
from gpuleak._holders.roots import Root, Roots, Tier
from gpuleak._holders.torch_reader import (
    GRAD,
    GRAD_FN,
    HOOKS,
    OWN,
    PYTHON_TARGETS,
    SAVED,
    UNPACK_HOOK,
    WEIGHT,
)

# What a library raises for an object that is half built, freed or of an exotic kind.
UNREADABLE = (RuntimeError, TypeError, ValueError, AttributeError, LookupError, ReferenceError)


def _cells(thing: object) -> set[int]:
    return set(map(id, thing.__closure__ or ())) if type(thing) is FunctionType else set()


def _beside(blocks: Sequence[Block], native: Sequence[NativeBlock]) -> list[NativeBlock]:
    """The native blocks among these, with the others from their stacks, which are evidence too."""
    addresses = {block[0] for block in blocks} if native else set()
    sites = {block.site for block in native if block.address in addresses and not block.is_reserve}
    return [block for block in native if block.site in sites]


class Snapshot:
    def __init__(self, readers: list[Reader], seconds: float, first_age: int) -> None:
        self.first_age = first_age
        self.graph = _heap.Graph()
        self.blocks: Sequence[Block] = ()
        self.devices: list[str] = []  # Of each block, if the readers listed the blocks.
        self.first_block = 0  # The blocks are the last nodes.
        self.starts: list[int] = []  # The roots, with a zero after each tier.
        self.tiers: dict[int, Tier] = {}
        self.owners: dict[int, list[int]] = {}  # For a block's node, the nodes that point into it.
        self.block_readers: dict[int, Reader] = {}  # Of each block's first owner, if it has one.
        self.inferred: dict[int, Owner] = {}  # By block, where no reader knows its owner.
        self.roles: dict[int, str] = {}  # Which nodes are weights, gradients or saved tensors.
        self.graph_heads: set[int] = set()  # The nodes that are some tensor's grad_fn.
        self._readers = readers
        self._reader_by_type: dict[int, Reader | None] = {}
        self._deadline = time.monotonic() + seconds
        self._added: dict[int, Any] = {}  # Roots, and objects that came to be by being asked for.
        self._rooted: set[int] = set()
        self._node_end = 0
        self._pairs: list[int] = []

    def close(self) -> None:
        self._added.clear()
        self.graph.release()

    def check_time(self) -> None:
        """Raises if the search may go on no longer."""
        check_alone()
        if time.monotonic() > self._deadline:
            raise TimeoutError

    def thing(self, node: int) -> Any:
        return self._added[node] if node in self._added else self.graph.object(node)

    def address(self, node: int) -> int:
        return id(self._added[node]) if node in self._added else self.graph.address(node)

    def is_in_use(self, node: int) -> bool:
        """Whether a Python object or a root refers to it."""
        return node in self._rooted or self.graph.is_referred(node)

    def block(self, node: int) -> Block:
        return self.blocks[node - self.first_block]

    def size_of(self, nodes: "set[int] | list[int]") -> int:
        blocks, first = self.blocks, self.first_block
        return sum([blocks[node - first][1] for node in nodes])

    def runs_of(self, nodes: set[int]) -> set[int]:
        blocks, first = self.blocks, self.first_block
        return {blocks[node - first][2] for node in nodes}

    def reader_of(self, thing: object) -> Reader | None:
        cls = type(thing)
        if id(cls) not in self._reader_by_type:
            fitting = (reader for reader in self._readers if issubclass(cls, reader.types))
            self._reader_by_type[id(cls)] = next(fitting, None)
        return self._reader_by_type[id(cls)]

    def take(
        self, blocks: Sequence[Block] | None, memory_limit: int, native: Sequence[NativeBlock] = ()
    ) -> None:
        """Without `blocks`, every allocation that a reader finds is one."""
        native = _beside(blocks or (), native)
        self.graph.suspect(
            [block.address for block in native],
            list({cls for block in native for _, cls in block.selves}),
        )
        self._node_end, running, suspended = self.graph.scan(
            tuple(cls for reader in self._readers for cls in reader.types),
            tuple(cls for reader in self._readers for cls in reader.families),
            inspecting.loaded("numpy", "ndarray"),
            inspecting.loaded("greenlet._greenlet", "greenlet"),
            self._deadline - time.monotonic(),
            memory_limit,
        )
        unexplained = dict(self.graph.roots())
        namespaces = [node for node, count in unexplained.items() if count == 0]
        of_frames = references_of_frames(self.graph, suspended)
        for node in chain.from_iterable(of_frames.values()):
            unexplained[node] = unexplained.get(node, 0) + 1
        watched = self._follow_hidden_references(unexplained)
        unexplained = {node: count for node, count in unexplained.items() if count > 0}
        self._add_roots(namespaces, Roots(self.graph, unexplained, running, suspended).find())
        self.first_block = self._node_end
        if blocks is None:
            self._list_blocks(watched)
        else:
            self._match_blocks(watched, blocks)
            self._infer_owners(native)
        for block, owners in self.owners.items():
            for owner in owners:
                self._pairs += owner, block
        self.graph.link(self.first_block + len(self.blocks), self._pairs, list(self.owners))
        self._pairs.clear()
        for greenlet, nodes in of_frames.items():
            self.graph.cut(greenlet, list(nodes), True)

    def _add(self, thing: object) -> int:
        self._added[self._node_end] = thing
        self._node_end += 1
        return self._node_end - 1

    def _follow_hidden_references(
        self, unexplained: dict[int, int]
    ) -> list[tuple[int, Any, Reader]]:
        """Returns the watched objects, with those that only such a reference leads to."""
        # Only the scan can tell a family's members, and only one reader has families.
        kin = next((reader for reader in self._readers if reader.families), None)
        parameter = inspecting.loaded("torch.nn", "Parameter") or ()
        watched = []
        cls, reader, is_weight = None, None, False
        for node, thing in self.graph.watched():
            if type(thing) is not cls:
                cls = type(thing)
                reader = self._reader_by_type[id(cls)] = self.reader_of(thing) or kin
                is_weight = issubclass(cls, parameter)
            if reader:
                watched.append((node, thing, reader))
            if is_weight:
                self.roles[node] = WEIGHT
        nodes = {id(thing): node for node, thing, _ in watched}
        others: list[tuple[int, str, Any]] = []
        for count, (node, thing, reader) in enumerate(watched):  # It grows meanwhile.
            if count % 1024 == 0:
                self.check_time()
            try:
                if node in unexplained and reader.holds_itself(thing):
                    unexplained[node] -= 1
                for step, target in reader.hidden(thing):
                    if target is None:
                        continue
                    child = nodes.get(id(target))
                    if child is None:
                        if step in PYTHON_TARGETS and self.reader_of(target) is None:
                            others.append((node, step, target))
                            continue
                        child = nodes[id(target)] = self._add(target)
                        self._reader_by_type[id(type(target))] = reader
                        watched.append((child, target, reader))
                    self._pairs += node, child
                    if step in (GRAD, SAVED):
                        self.roles.setdefault(child, step)
                    elif step == OWN and child in unexplained:
                        unexplained[child] -= 1
                    elif step == GRAD_FN:
                        self.graph_heads.add(child)
            except UNREADABLE:
                continue

        if others:
            self._link_python_targets(others, unexplained)
        return watched

    def _link_python_targets(
        self, others: list[tuple[int, str, Any]], unexplained: dict[int, int]
    ) -> None:
        found = dict(self.graph.find([id(target) for _, _, target in others]))
        for node, step, target in others:
            if child := found.get(id(target)):
                self._pairs += node, child
                if child in unexplained:
                    # A tensor's hooks are also known to its node, which they do not outlive.
                    unexplained[child] = 0 if step == HOOKS else unexplained[child] - 1

        # Beside each unpack hook a node keeps a pack hook, which PyTorch does not show. The two
        # give themselves away by sharing a variable.
        users = {
            c: node for node, step, hook in others if step == UNPACK_HOOK for c in _cells(hook)
        }
        for child in unexplained if users else ():
            for cell in _cells(self.thing(child)) & users.keys():
                self._pairs += users[cell], child
                unexplained[child] = 0

    def _add_roots(self, namespaces: list[int], roots: list[Root]) -> None:
        names = {n: inspecting.text_or(self.thing(n).get("__name__"), "?") for n in namespaces}
        for node in sorted(namespaces, key=lambda n: (names[n].count("."), names[n] != "__main__")):
            is_users = inspecting.is_users_module(names[node])
            self.tiers[node] = Tier.USER if is_users else Tier.LIBRARY
        for root in roots:
            node = self._add(root)
            self.tiers[node] = root.tier
            self._rooted.update(root.nodes)
            for child in root.nodes:
                self._pairs += node, child
        for tier in Tier:
            self.starts += [*(node for node in self.tiers if self.tiers[node] is tier), 0]

    def _match_blocks(
        self, watched: list[tuple[int, Any, Reader]], blocks: Sequence[Block]
    ) -> None:
        self.blocks = blocks
        by_start = {block[0]: node for node, block in enumerate(blocks, self.first_block)}
        starts = sorted(by_start)
        for count, (node, thing, reader) in enumerate(watched):
            if count % 1024 == 0:
                self.check_time()
            try:
                addresses = reader.addresses(thing)
            except UNREADABLE:
                continue
            for address in addresses:
                block = by_start.get(address)
                if block is None:
                    at = bisect_right(starts, address) - 1
                    if at < 0 or address >= starts[at] + self.block(by_start[starts[at]]).size:
                        continue
                    block = by_start[starts[at]]
                self.owners.setdefault(block, []).append(node)
                self.block_readers.setdefault(block, reader)

    def _infer_owners(self, native: Sequence[NativeBlock]) -> None:
        found = Owners(self.graph, self.check_time).find(native) if native else {}
        for node, block in enumerate(self.blocks if found else (), self.first_block):
            if block.address in found and node not in self.owners:
                self.inferred[node] = found[block.address]
                self.owners[node] = [self.inferred[node].node]

    def _list_blocks(self, watched: list[tuple[int, Any, Reader]]) -> None:
        extents: list[tuple[Extent, int, Reader]] = []
        for node, thing, reader in watched:
            self.check_time()
            with suppress(*UNREADABLE):
                extents += [
                    (e, node, reader) for e in reader.extents(thing) if e.address and e.size
                ]
        blocks: list[Block] = []
        end = 0
        # One library may lend another a part of its allocation.
        for extent, node, reader in sorted(extents, key=lambda row: (row[0].address, -row[0].size)):
            if extent.address >= end:
                blocks.append(Block(extent.address, extent.size, 0))
                self.devices.append(extent.device)
                end = extent.address + extent.size
            block = self.first_block + len(blocks) - 1
            self.owners.setdefault(block, []).append(node)
            self.block_readers.setdefault(block, reader)
        self.blocks = blocks
