"""Says what held memory is: which model's weights, gradients, optimizer state and so on."""

from collections import Counter
from contextlib import suppress

from gpuleak._holders import inspecting
from gpuleak._holders.paths import Paths, Sort
from gpuleak._holders.results import Content
from gpuleak._holders.snapshot import UNREADABLE
from gpuleak._holders.torch_reader import GRAD, SAVED
from gpuleak._holders.tree import Tree

VIEWED = "storage behind a small view"
ACTIVATIONS = "saved activations"

# A view is small if it shows less than this share of a block of at least this size.
_SMALL_SHARE = 0.25
_NOTABLE_BYTES = 4096
_MOST_PARTS = 8


class Contents:
    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        self._snapshot = paths.snapshot
        self._parameter = inspecting.loaded("torch.nn", "Parameter") or ()
        self._tensor = inspecting.loaded("torch", "Tensor") or ()
        # For a block, the outermost model or optimizer that some path to it goes through.
        self._models: dict[int, str] = {}
        self._optimizers: dict[int, str] = {}
        self._anchors: list[int] = []

    def learn(self, tree: Tree) -> None:
        optimizers = self._learn_names(tree) if self._tensor else []
        if not optimizers:
            return
        # The shortest way to a weight is through the optimizer, which does not know the model.
        for node in optimizers:
            self._snapshot.graph.cut(node, [], True)
        self._learn_names(Tree(self._paths, tree.starts))
        for node in optimizers:
            self._snapshot.graph.cut(node, [], False)

    def _learn_names(self, tree: Tree) -> list[int]:
        """Returns the optimizers that it had not met."""
        optimizers = []
        pending = list(tree.roots)
        for node in pending:
            if node >= self._snapshot.first_block:
                continue
            sort = self._paths.sort(node)
            if sort is Sort.MODEL or sort is Sort.OPTIMIZER:
                names = self._models if sort is Sort.MODEL else self._optimizers
                name = inspecting.class_name(type(self._snapshot.thing(node)))
                blocks = tree.blocks_under(node).difference(names)
                names.update(dict.fromkeys(blocks, name))
                if blocks and sort is Sort.OPTIMIZER:
                    optimizers.append(node)
            elif sort is not Sort.ARRAY:
                pending += tree.children[node]
        return optimizers

    def learn_later(self, anchors: list[int]) -> None:
        """From these members of cycles, once."""
        if not self._anchors:
            self._anchors = anchors
            self.learn(Tree(self._paths, anchors))

    def of(self, blocks: set[int]) -> list[Content]:
        sizes: Counter[str] = Counter()
        for block in blocks:
            sizes[self._what(block)] += self._snapshot.block(block).size
        self._snapshot.check_time()
        parts = sorted(sizes.items(), key=lambda part: (-part[1], part[0]))
        if len(parts) > _MOST_PARTS:
            parts[_MOST_PARTS:] = [("the rest", sum(size for _, size in parts[_MOST_PARTS:]))]
        return [{"what": what, "bytes": size} for what, size in parts]

    def _what(self, block: int) -> str:
        snapshot = self._snapshot
        owners = snapshot.owners[block]
        model = f"{self._models[block]} " if block in self._models else ""
        roles = [snapshot.hidden_roles.get(owner) for owner in owners]
        if GRAD in roles:
            return f"{model}gradients"
        things = [snapshot.thing(owner) for owner in owners]
        if any(issubclass(type(thing), self._parameter) for thing in things):
            return f"{model}weights"
        if block in self._optimizers:
            return f"{self._optimizers[block]} optimizer state"
        if SAVED in roles:
            return ACTIVATIONS
        if self._is_behind_small_views(block):
            return VIEWED
        if model:
            return f"{model}buffers and other tensors"
        return "tensors" if inspecting.is_a(things[0], self._tensor) else "arrays"

    def _is_behind_small_views(self, block: int) -> bool:
        snapshot = self._snapshot
        size = snapshot.block(block).size
        if size < _NOTABLE_BYTES:
            return False
        used = []
        for owner in snapshot.owners[block]:
            # A view's base is whole, but only the view refers to it.
            if snapshot.is_in_use(owner):
                thing = snapshot.thing(owner)
                reader = snapshot.reader_of(thing)
                shown = None
                with suppress(*UNREADABLE):
                    shown = reader.used_bytes(thing) if reader else None
                used.append(size if shown is None else shown)
        return bool(used) and sum(used) < size * _SMALL_SHARE
