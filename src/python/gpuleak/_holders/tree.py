"""One shortest path to each block, and what lies beneath each object on the way."""

from itertools import chain

from gpuleak._holders.paths import Hop, Path, Paths, Sort
from gpuleak._holders.steps import ITEM, Kind
from gpuleak._holders.torch_reader import BUFFERS, GRAD, GRAD_FN, MODULE_TABLES, SUBMODULES, WEIGHT

# Runs are counted as bits of a mask. Only small counts need be exact.
_RUN_BITS = 61
_LONGEST_TAIL = 12
# A path goes on past a tensor if this much of the memory lies beyond it.
MAJOR_SHARE = 0.25


class Tree:
    def __init__(self, paths: Paths, starts: list[int]) -> None:
        self._paths = paths
        snapshot = self._snapshot = paths.snapshot
        snapshot.check_time()
        self.starts = starts
        nodes, parents = self.nodes, self.parents = snapshot.graph.tree(starts)
        self.roots: list[int] = []
        self.children: dict[int, list[int]] = {}
        self.size: dict[int, int] = {}  # These three leave out the blocks themselves.
        self.runs: dict[int, int] = {}
        self.growing: set[int] = set()  # What leads to a block that may be, other than a weight.
        self._hops: dict[int, list[Hop]] = {}

        blocks, first = snapshot.blocks, snapshot.first_block
        children, size, runs = self.children, self.size, self.runs
        growing, first_age, roles = self.growing, snapshot.first_age, snapshot.roles
        for node, parent in zip(reversed(nodes), reversed(parents), strict=True):
            if node >= first:
                _, own, run = blocks[node - first]
                mask, grows = 1 << run % _RUN_BITS, run >= first_age
            else:
                own, mask, grows = size[node], runs[node], node in growing
            if grows and roles.get(parent) not in (WEIGHT, GRAD):
                growing.add(parent)
            if parent == node:
                self.roots.append(node)
            elif parent in children:
                children[parent].append(node)
                size[parent] += own
                runs[parent] |= mask
            else:
                children[parent] = [node]
                size[parent] = own
                runs[parent] = mask
        self.roots.reverse()

    def run_count(self, node: int) -> int:
        return self.runs[node].bit_count()

    def may_have_fewer_runs(self, node: int, parent: int) -> bool:
        return self.runs[node] != self.runs[parent] or self.run_count(node) == _RUN_BITS

    def blocks_under(self, root: int) -> set[int]:
        beneath = [root]
        for node in beneath:
            beneath += self.children.get(node, ())
        return {node for node in beneath if node >= self._snapshot.first_block}

    def hops(self, owner: int) -> list[Hop]:
        """To its children, looking through plumbing."""
        if owner not in self._hops:
            self._hops[owner] = self._find_hops(owner)
        return self._hops[owner].copy()

    def first_hop(self, owner: int) -> Hop | None:
        if self.has_only_items(owner):
            return Hop(ITEM, owner, owner, self.children[owner][-1])
        return next(iter(self.hops(owner)), None)

    def is_plain_array(self, node: int) -> bool:
        """Whether it leads to nothing but its own memory."""
        is_leaf = min(self.children[node]) >= self._snapshot.first_block
        return is_leaf and self._paths.sort(node) is Sort.ARRAY

    def has_only_items(self, node: int) -> bool:
        """Whether it is a built-in collection, and all its children are items that are objects."""
        children = self.children[node]
        is_items = max(children) < self._snapshot.first_block
        return is_items and self._paths.names(node).has_only_items

    def has_only_plain_arrays(self, node: int) -> bool:
        """Among its children. There may be millions, so the loops are left to C."""
        items = self.children[node]
        if not self._snapshot.arrays.issuperset(items):
            return False
        below = chain.from_iterable(map(self.children.__getitem__, items))
        return min(below) >= self._snapshot.first_block

    def _find_hops(self, owner: int) -> list[Hop]:
        if self.has_only_items(owner):
            return [Hop(ITEM, owner, owner, item) for item in reversed(self.children[owner])]
        hops = []
        sources = [owner]
        for source in sources:
            self._snapshot.check_time()
            for child in reversed(self.children[source]):
                if child >= self._snapshot.first_block:
                    continue
                step = self._paths.step(owner, source, child)
                if step.kind is Kind.PLUMBING:
                    sources.append(child)
                else:
                    hops.append(Hop(step, owner, source, child))
        return hops

    def tail(self, node: int, is_chain: bool) -> Path:
        """The way from a node to most of its memory, as far as the model or tensor.

        In a chain, to the nearest run's.
        """
        tail: list[Hop] = []
        while len(tail) < _LONGEST_TAIL:
            sort = self._paths.sort(node)
            hops = [] if sort in (Sort.MODEL, Sort.OPTIMIZER) else self.hops(node)
            if is_chain:
                hops = [hop for hop in hops if self.run_count(hop.target) == 1] or hops
            if not hops:
                break
            hop = max(hops, key=lambda hop: (self.size[hop.target], hop.step.text))
            if sort is Sort.ARRAY:
                is_major = self.size[hop.target] >= MAJOR_SHARE * self.size[node]
                if hop.step.text == GRAD or not is_major:
                    break
            tail.append(hop)
            if hop.step.text == GRAD_FN:
                break
            node = hop.target
        return tuple(tail)

    def into_model(self, node: int) -> Path:
        """The way on, if most of a model's memory is in an attribute or in one buffer."""
        hops: list[Hop] = []
        whole = self.size[node]
        while len(hops) < 2 * _LONGEST_TAIL:
            is_table = bool(hops) and hops[-1].step.text == SUBMODULES
            if not is_table and self._paths.sort(node) is not Sort.MODEL:
                break
            if not (below := self.hops(node)):
                return ()
            hops.append(max(below, key=lambda hop: (self.size[hop.target], hop.step.text)))
            node = hops[-1].target
        if hops and hops[-1].step.text == BUFFERS:
            hops += [hop for hop in self.hops(node) if 2 * self.size[hop.target] > whole]
        if not hops or hops[-1].step.text in MODULE_TABLES:
            return ()
        hops += self.tail(hops[-1].target, is_chain=False)
        end = hops[-1].target
        is_array = self._paths.sort(end) is Sort.ARRAY or hops[-1].step.text == GRAD_FN
        return tuple(hops) if is_array and self._snapshot.roles.get(end) != WEIGHT else ()
