"""One shortest path to each block, and what lies beneath each object on the way."""

from gpuleak._holders.paths import Hop, Path, Paths, Sort
from gpuleak._holders.steps import Kind
from gpuleak._holders.torch_reader import GRAD_FN

# Runs are counted as bits of a mask. Only small counts need be exact.
_RUN_BITS = 61
_LONGEST_TAIL = 12


class Tree:
    def __init__(self, paths: Paths, starts: list[int]) -> None:
        self._paths = paths
        snapshot = self._snapshot = paths.snapshot
        snapshot.check_time()
        self.nodes, self.parents = snapshot.graph.tree(starts)
        self.roots: list[int] = []
        self.children: dict[int, list[int]] = {}
        self.size: dict[int, int] = {}
        self.runs: dict[int, int] = {}

        blocks, first = snapshot.blocks, snapshot.first_block
        children, size, runs = self.children, self.size, self.runs
        for node, parent in zip(reversed(self.nodes), reversed(self.parents), strict=True):
            if node >= first:
                _, size[node], run = blocks[node - first]
                runs[node] = 1 << run % _RUN_BITS
            if parent == node:
                self.roots.append(node)
            elif parent in children:
                children[parent].append(node)
                size[parent] += size[node]
                runs[parent] |= runs[node]
            else:
                children[parent] = [node]
                size[parent] = size[node]
                runs[parent] = runs[node]
        self.roots.reverse()

    def run_count(self, node: int) -> int:
        return self.runs[node].bit_count()

    def blocks_under(self, root: int) -> set[int]:
        beneath = [root]
        for node in beneath:
            beneath += self.children.get(node, ())
        return {node for node in beneath if node >= self._snapshot.first_block}

    def hops(self, owner: int) -> list[Hop]:
        """To its children, looking through plumbing."""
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

    def heaviest(self, hops: list[Hop]) -> Hop:
        return max(hops, key=lambda hop: self.size[hop.target])

    def tail(self, node: int) -> Path:
        """The way from a node to most of its memory, as far as the model or tensor."""
        tail: list[Hop] = []
        while len(tail) < _LONGEST_TAIL:
            sort = self._paths.sort(node)
            hops = [] if sort in (Sort.MODEL, Sort.OPTIMIZER) else self.hops(node)
            if not hops:
                break
            hop = self.heaviest(hops)
            if sort is Sort.ARRAY and 2 * self.size[hop.target] <= self.size[node]:
                break
            tail.append(hop)
            if hop.step.text == GRAD_FN:
                break
            node = hop.target
        return tuple(tail)
