"""The heap as a graph that runs from roots to blocks, with the edges that the collector lacks."""

import time
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import chain, compress, repeat
from operator import itemgetter, not_
from typing import Any

from gpuleak import _heap
from gpuleak._holders import inspecting, models
from gpuleak._holders.alone import check_alone
from gpuleak._holders.greenlets import references_of_frames
from gpuleak._holders.inspecting import is_a
from gpuleak._holders.owners import Owner, Owners
from gpuleak._holders.readers import Extent, Reader, address_of
from gpuleak._holders.results import Block, NativeBlock
from gpuleak._holders.roots import Root, Roots, Tier
from gpuleak._holders.torch_reader import (
    COMM_HOOK,
    COMM_STATE,
    GRAD,
    GRAD_FN,
    GRAD_HOOKS,
    HOOKS,
    NODE_HOOKS,
    OPAQUE,
    OWN,
    PACK_HOOK,
    PACKED,
    PYTHON_TARGETS,
    SAVED,
    UNPACK_HOOK,
    WEIGHT,
)

# What a library raises for an object that is half built, freed or of an exotic kind.
UNREADABLE = (RuntimeError, TypeError, ValueError, AttributeError, LookupError, ReferenceError)
_MOST_REFERRERS = 64
_READ_AT_ONCE = 1024
# After so many objects of one type in a row have explained nothing, the rest are passed over.
_MOST_FRUITLESS = 128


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
        # Each block is under the reader of its first owner, if that has one.
        self.blocks_read: dict[Reader, set[int]] = {reader: set() for reader in readers}
        self.inferred: dict[int, Owner] = {}  # By block, where no reader knows its owner.
        self.roles: dict[int, str] = {}  # Which nodes are weights, gradients or saved tensors.
        self.arrays: set[int] = set()  # The scanned nodes that a reader calls arrays.
        self.subclassed: list[int] = []  # The tensors of other classes than Tensor and Parameter.
        self.graph_heads: set[int] = set()  # The nodes that are some tensor's grad_fn.
        self.native_root = 0
        self.pointers: dict[int, list[tuple[str, int]]] = {}  # The steps that `pointers` gave.
        self.pointed_at: set[int] = set()  # The blocks that only those explain.
        self.cyclic_tables: set[int] = set()  # Of hooks that lead back to their node or tensor.
        self._opaque: set[int] = set()
        self._hook_tables: set[int] = set()  # Those whose node or tensor is known.
        self._copies: list[tuple[int, int]] = []  # Edges that only repeat another.
        self.readers = readers
        self._reader_by_type: dict[int, Reader | None] = {}
        self._deadline = time.monotonic() + seconds
        self._added: dict[int, Any] = {}  # Roots, and objects that came to be by being asked for.
        self._rooted: set[int] = set()
        self._slots: list[int] = []  # The roots that may be stale.
        self._node_end = 0
        self._pairs: list[int] = []
        self._plain: list[int] = []  # What `plain_addresses` gave for the first watched objects.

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

    @cached_property
    def sizes(self) -> dict[int, int]:
        """By block. Unlike `block`, a look-up in this or in `runs` enters no Python function."""
        return dict(enumerate(map(itemgetter(1), self.blocks), self.first_block))

    @cached_property
    def runs(self) -> dict[int, int]:
        return dict(enumerate(map(itemgetter(2), self.blocks), self.first_block))

    def size_of(self, nodes: "set[int] | list[int]") -> int:
        return sum(map(self.sizes.__getitem__, nodes))

    def runs_of(self, nodes: set[int]) -> set[int]:
        return set(map(self.runs.__getitem__, nodes))

    def runs_without_ages(self, nodes: set[int]) -> set[int]:
        return {run % self.first_age for run in self.runs_of(nodes)}

    def largest(self, nodes: set[int]) -> int:
        """Zero if there are none."""
        return max(nodes, key=self.sizes.__getitem__, default=0)

    @cached_property
    def weights_and_gradients(self) -> set[int]:
        tensors = {node for node, role in self.roles.items() if role != SAVED}
        return {block for block, owners in self.owners.items() if not tensors.isdisjoint(owners)}

    @contextmanager
    def graphs_cut(self) -> Iterator[None]:
        """Meanwhile no walk goes through autograd's graphs."""
        for node in self.graph_heads:
            self.graph.cut(node, [], True)
        yield
        for node in self.graph_heads:
            self.graph.cut(node, [], False)

    def reader_of(self, thing: object) -> Reader | None:
        cls = type(thing)
        if id(cls) not in self._reader_by_type:
            fitting = (reader for reader in self.readers if issubclass(cls, reader.types))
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
            tuple(cls for reader in self.readers for cls in reader.types),
            tuple(cls for reader in self.readers for cls in reader.families),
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
        roots = Roots(self.graph, unexplained, running, suspended).find(namespaces)
        self._add_roots(namespaces, roots)
        self.first_block = self._node_end
        if blocks is None:
            self._list_blocks(watched)
        else:
            self._match_blocks(watched, blocks)
            self._infer_owners(native)
        self._follow_pointers(watched, unexplained)
        pairs = self._pairs
        for block, owners in self.owners.items():
            for owner in owners:
                pairs += owner, block
        # A loss leads to the weights too, and often in fewer steps than their model does.
        end = self.first_block + len(self.blocks)
        self.graph.link(end, self._pairs, list(self.owners), list(self.graph_heads))
        self._pairs.clear()
        self._cut_explained(unexplained)
        for greenlet, nodes in of_frames.items():
            self.graph.cut(greenlet, list(nodes), True)

    def add(self, thing: object) -> int:
        self._added[self._node_end] = thing
        self._node_end += 1
        return self._node_end - 1

    def _list_watched(self) -> list[tuple[int, Any, Reader]]:
        """There may be millions, so each class is looked at once, and the loops are left to C."""
        nodes, things = self.graph.watched()
        kinds = list(map(id, map(type, things)))
        samples = dict(zip(kinds, things, strict=True))
        # Only the scan can tell a family's members, and only one reader has families.
        kin = next((reader for reader in self.readers if reader.families), None)
        readers = {kind: self.reader_of(thing) or kin for kind, thing in samples.items()}
        self._reader_by_type |= readers

        def where(fits: Callable[[Any], object]) -> list[int]:
            fitting = {kind for kind, thing in samples.items() if fits(thing)}
            return list(compress(nodes, map(fitting.__contains__, kinds))) if fitting else []

        parameter = inspecting.loaded("torch.nn", "Parameter") or ()
        tensor = inspecting.loaded("torch", "Tensor") or ()
        variable = models.variable_classes()
        self.arrays.update(where(lambda t: (own := self.reader_of(t)) and own.is_array(t)))
        self.subclassed = where(
            lambda t: is_a(t, tensor) and type(t) is not tensor and type(t) is not parameter
        )
        self.roles = dict.fromkeys(where(lambda t: is_a(t, parameter)), WEIGHT)
        for node in where(lambda t: is_a(t, variable)):
            if models.is_trainable(self.graph.object(node)):
                self.roles[node] = WEIGHT
        if weights := list(map(id, models.jax_weights(self.graph.instances))):
            self.roles |= {node: WEIGHT for _, node in self.graph.find(weights)}
        rows: Any = zip(nodes, things, map(readers.__getitem__, kinds), strict=True)
        return list(filter(itemgetter(2), rows))

    def _follow_hidden_references(
        self, unexplained: dict[int, int]
    ) -> list[tuple[int, Any, Reader]]:
        """Returns the watched objects, with those that only such a reference leads to."""
        watched = self._list_watched()
        nodes = {id(thing): node for node, thing, _ in watched}
        others: list[tuple[int, str, Any]] = []
        self._plain = self._read_plain(watched)
        rows = compress(watched, chain(map(not_, self._plain), repeat(True)))  # It grows meanwhile.
        plain_roots = [row for row in compress(watched, self._plain) if row[0] in unexplained]
        for count, (node, thing, reader) in enumerate(chain(plain_roots, rows)):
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
                        child = nodes[id(target)] = self.add(target)
                        self._reader_by_type[id(type(target))] = reader
                        watched.append((child, target, reader))
                    self._pairs += node, child
                    if step == GRAD_FN:
                        self.graph_heads.add(child)
                    elif step in (GRAD, SAVED, PACKED):
                        self.roles.setdefault(child, GRAD if step == GRAD else SAVED)
                    if step in (OWN, PACKED) and child in unexplained:  # To its Python object.
                        unexplained[child] -= 1
            except UNREADABLE:
                continue

        if others:
            self._link_python_targets(others, unexplained)
        return watched

    def _read_plain(self, watched: list[tuple[int, Any, Reader]]) -> list[int]:
        found: list[int] = []
        for start in range(0, len(watched), _READ_AT_ONCE):
            self.check_time()
            things = list(map(itemgetter(1), watched[start : start + _READ_AT_ONCE]))
            try:
                found += watched[start][2].plain_addresses(things)
            except UNREADABLE:
                found += [0] * len(things)
        return found

    def _link_python_targets(
        self, others: list[tuple[int, str, Any]], unexplained: dict[int, int]
    ) -> None:
        found = dict(self.graph.find([address_of(target) for _, _, target in others]))
        for node, step, target in others:
            if step == OPAQUE:
                self._opaque.add(node)
            elif child := found.get(address_of(target)):
                self._pairs += node, child
                if step == GRAD_HOOKS:
                    self._hook_tables.add(child)
                elif child in unexplained:
                    # Hooks are also known to nodes that cannot be seen, and are there for a graph.
                    is_hook = step in (HOOKS, PACK_HOOK, UNPACK_HOOK)
                    unexplained[child] = 0 if is_hook else unexplained[child] - 1

    def _follow_pointers(
        self, watched: list[tuple[int, Any, Reader]], unexplained: dict[int, int]
    ) -> None:
        """Looks in native memory for the holders of what is still unexplained."""
        graph = self.graph
        natives = {graph.address(node): node for node in self.thing(self.native_root).nodes}
        # Any node may have a dict of hooks or of metadata, to which no Python object refers. One
        # that a slot explains is too often a call's keywords to be worth reading every node for.
        has_table = any(
            unexplained[node] > 0 and is_a(graph.object(node), dict) and not graph.is_referred(node)
            for node in natives.values()
        )
        if not has_table and not self._opaque:
            return
        unheld = self._unheld_blocks() if self._opaque else {}
        sources = watched if has_table else [row for row in watched if row[0] in self._opaque]
        fruitless: Counter[int] = Counter()
        for node, thing, reader in sources if natives or unheld else ():
            if fruitless[id(type(thing))] > _MOST_FRUITLESS:
                continue
            self.check_time()
            found = [row for row in reader.pointers(thing) if row[1] in natives or row[1] in unheld]
            if not has_table:
                fruitless[id(type(thing))] = 0 if found else fruitless[id(type(thing))] + 1
            for step, address in found:
                if child := natives.get(address):
                    self._point(node, step, child)
                    unexplained[child] -= 1
                    if step == NODE_HOOKS:
                        self._hook_tables.add(child)
                else:
                    block, tensors = unheld[address]
                    self.pointed_at.add(block)
                    for tensor in tensors:
                        self._point(node, step, tensor)
                    if not tensors:
                        self._add_owner(block, node, reader)
                        if step == SAVED:
                            self.roles[node] = SAVED

    def _unheld_blocks(self) -> dict[int, tuple[int, list[int]]]:
        """By address, those that nothing refers to, each with the tensors that only C++ keeps."""
        blocks = {owner: block for block, owners in self.owners.items() for owner in owners}
        edges = zip(self._pairs[::2], self._pairs[1::2], strict=True)
        # It says nothing that a view refers to its base.
        referred = {end for start, end in edges if blocks.get(start) != blocks.get(end)}
        found = {}
        for node, block in enumerate(self.blocks, self.first_block):
            owners = self.owners.get(node, [])
            if referred.isdisjoint(owners) and not any(map(self.graph.is_referred, owners)):
                found[block[0]] = node, owners.copy()
        return found

    def _point(self, node: int, step: str, child: int) -> None:
        self._pairs += node, child
        self.pointers.setdefault(node, []).append((step, self.address(child)))
        if step in (COMM_STATE, COMM_HOOK):
            self._copies += [
                (pair, child)
                for pair in self.graph.referrers(child, _MOST_REFERRERS)
                if self._is_comm_hooks_item(pair)
            ]

    def _is_comm_hooks_item(self, node: int) -> bool:
        """DistributedDataParallel lists what its reducer was given. One change cuts both."""
        wrapper = inspecting.loaded("torch.nn.parallel", "DistributedDataParallel") or ()
        level = [node] if type(self.graph.object(node)) is tuple else []
        for _ in range(3):  # The list, the wrapper's __dict__ if it has been made, the wrapper.
            level = [up for each in level for up in self.graph.referrers(each, 1)]
            if any(is_a(self.graph.object(each), wrapper) for each in level):
                return True
        return False

    def _cut_explained(self, unexplained: dict[int, int]) -> None:
        """Takes from the native root what has since been explained, and from slots what C++ holds.

        A table of hooks that is in a dead cycle stays, since it is the hook that has to go.
        """
        graph, root, tables = self.graph, self.native_root, self._hook_tables
        for source, target in self._copies:
            graph.cut(source, [target], True)
        for frame in self._slots:
            if stale := [n for n in self.thing(frame).nodes if unexplained[n] < 0 or n in tables]:
                graph.cut(frame, stale, True)
        explained = [n for n in self.thing(root).nodes if unexplained[n] <= 0 or n in tables]
        if explained:
            graph.cut(root, explained, True)
        if not tables.isdisjoint(explained):
            graph.mark_live(self.starts)
            if stuck := [n for members, _ in graph.cycles() for n in members if n in tables]:
                graph.cut(root, stuck, False)
                self.cyclic_tables.update(stuck)

    def _add_roots(self, namespaces: list[int], roots: list[Root]) -> None:
        names = {n: inspecting.text_or(self.thing(n).get("__name__"), "?") for n in namespaces}
        for node in sorted(namespaces, key=lambda n: (names[n].count("."), names[n] != "__main__")):
            is_users = inspecting.is_users_module(names[node])
            self.tiers[node] = Tier.USER if is_users else Tier.LIBRARY
        for root in roots:
            node = self.add(root)
            self.tiers[node] = root.tier
            self._rooted.update(root.nodes)
            self._slots += [node] * root.may_be_stale
            for child in root.nodes:
                self._pairs += node, child
        self.native_root = self._node_end - 1
        for tier in Tier:
            self.starts += [*(node for node in self.tiers if self.tiers[node] is tier), 0]

    def _match_blocks(
        self, watched: list[tuple[int, Any, Reader]], blocks: Sequence[Block]
    ) -> None:
        self.blocks = blocks
        by_start = {block[0]: node for node, block in enumerate(blocks, self.first_block)}
        starts: list[int] = []
        rows = zip(watched, chain(self._plain, repeat(0)), strict=False)
        for count, ((node, thing, reader), plain) in enumerate(rows):
            if count % 1024 == 0:
                self.check_time()
            if plain and plain in by_start:
                self._add_owner(by_start[plain], node, reader)
                continue
            try:
                addresses = reader.addresses(thing)
            except UNREADABLE:
                continue
            for address in addresses:
                block = by_start.get(address)
                if block is None:
                    starts = starts or sorted(by_start)
                    at = bisect_right(starts, address) - 1
                    if at < 0 or address >= starts[at] + self.block(by_start[starts[at]]).size:
                        continue
                    block = by_start[starts[at]]
                self._add_owner(block, node, reader)

    def _add_owner(self, block: int, node: int, reader: Reader) -> None:
        if block in self.owners:
            self.owners[block].append(node)
        else:
            self.owners[block] = [node]
            self.blocks_read[reader].add(block)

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
            self._add_owner(self.first_block + len(blocks) - 1, node, reader)
        self.blocks = blocks
