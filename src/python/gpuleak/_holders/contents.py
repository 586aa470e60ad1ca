"""Says what held memory is: which model's weights, gradients, optimizer state and so on."""

import gc
from collections import Counter, defaultdict

from gpuleak._holders import inspecting, models
from gpuleak._holders.paths import Paths, Sort
from gpuleak._holders.readers import PoolReader, Reader
from gpuleak._holders.results import Content
from gpuleak._holders.snapshot import UNREADABLE
from gpuleak._holders.tensorflow_reader import TensorFlowReader
from gpuleak._holders.torch_reader import GRAD, SAVED, STATE, WEIGHT, TorchReader
from gpuleak._holders.tree import Tree

VIEWED = "storage behind a small view"
ACTIVATIONS = "saved activations"

# A view is small if it shows less than this share of a block of at least this size.
_SMALL_SHARE = 0.25
_NOTABLE_BYTES = 4096
_MOST_PARTS = 8
_STATE_KEYS = {"exp_avg", "exp_avg_sq", "momentum_buffer", "square_avg"}
_MOST_STATE_KEYS = 8


class Contents:
    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        self._snapshot = paths.snapshot
        self._roles: dict[str, set[int]] = {WEIGHT: set(), GRAD: set(), SAVED: set()}
        roles = self._snapshot.roles
        for block, owners in self._snapshot.owners.items() if roles else ():
            for owner in owners:
                if owner in roles:
                    self._roles[roles[owner]].add(block)
        self._has_models = bool(models.model_classes())
        # For a block, the outermost model or optimizer that some path to it goes through.
        self._models: dict[int, str] = {}
        self._optimizers: dict[int, str] = {}
        self.optimizers: set[int] = set()  # Their nodes.
        self._knows_garbage = False
        self._viewed: set[int] = set()
        self._unread = {b for b, size in self._snapshot.sizes.items() if size >= _NOTABLE_BYTES}

    def learn(self, tree: Tree) -> None:
        self._learn(tree.starts, tree.nodes, tree.parents)

    def learn_garbage(self, anchors: list[int]) -> None:
        """From these members of cycles. Only the first call counts."""
        if not self._knows_garbage:
            self._knows_garbage = True
            self._learn(anchors, *self._snapshot.graph.tree(anchors))

    def _learn(self, starts: list[int], nodes: list[int], parents: list[int]) -> None:
        if not self._has_models:
            return
        optimizers = self._learn_names(nodes, parents)
        if not optimizers:
            return
        self.optimizers.update(optimizers)
        # The shortest way to a weight is through the optimizer, which does not know the model.
        graph = self._snapshot.graph
        for node in optimizers:
            graph.cut(node, [], True)
        self._learn_names(*graph.tree(starts))
        for node in optimizers:
            graph.cut(node, [], False)

    def _learn_names(self, nodes: list[int], parents: list[int]) -> list[int]:
        """Returns the optimizers that it met."""
        optimizers = []
        first_block, arrays = self._snapshot.first_block, self._snapshot.arrays
        inside: dict[int, tuple[dict[int, str], str]] = {}
        for node, parent in zip(nodes, parents, strict=True):
            if parent in inside:
                label = inside[parent]
                if label[0] is self._optimizers and self._snapshot.roles.get(node) == WEIGHT:
                    continue  # What has been put on a weight is no part of the state.
                if node < first_block:
                    may_be = label[0] is self._models and node not in arrays
                    is_state = may_be and self._is_optimizer_state(node)
                    inside[node] = (self._optimizers, "") if is_state else label
                else:
                    label[0].setdefault(node, label[1])
            elif node < first_block and node not in arrays:
                sort = self._paths.sort(node)
                if sort is Sort.MODEL or sort is Sort.OPTIMIZER:
                    name = inspecting.class_name(type(self._snapshot.thing(node)))
                    name = "" if name.endswith("Optimizer") else name  # Often only a wrapper.
                    inside[node] = self._models if sort is Sort.MODEL else self._optimizers, name
                    optimizers += [node] * (sort is Sort.OPTIMIZER)
                elif sort is Sort.OTHER and self._is_optimizer_state(node):
                    inside[node] = self._optimizers, ""
        return optimizers

    def _is_optimizer_state(self, node: int) -> bool:
        """An optimizer, or what its state_dict() has for one parameter."""
        thing = self._snapshot.thing(node)
        if type(thing) is dict and len(thing) <= _MOST_STATE_KEYS:
            return any(type(key) is str and key in _STATE_KEYS for key in list(thing))
        return self._paths.sort(node) is Sort.OPTIMIZER

    def of(self, blocks: set[int]) -> list[Content]:
        snapshot = self._snapshot
        sizes: Counter[str] = Counter()

        def take(what: str, part: set[int], names: dict[int, str]) -> None:
            by_name = defaultdict(list)
            for block in names.keys() & part:
                by_name[names[block]].append(block)
            if unnamed := part.difference(names):
                by_name[""] += unnamed
            for name, named in by_name.items():
                sizes[f"{name} {what}" if name else what] += snapshot.size_of(named)
            rest.difference_update(part)

        rest = set(blocks)
        take("gradients", rest & self._roles[GRAD], self._models)
        take("weights", rest & self._roles[WEIGHT], self._models)
        take(STATE, self._optimizers.keys() & rest, self._optimizers)
        take(ACTIVATIONS, rest & self._roles[SAVED], {})
        take(VIEWED, self.behind_small_views(rest), {})
        tensors = self._read_by((TorchReader, TensorFlowReader), rest)
        take("buffers and other tensors", self._models.keys() & tensors, self._models)
        take("variables (weights or optimizer state)", self._variables(rest), {})
        take("tensors", tensors & rest, {})
        take("private pools", self.private_pools(rest), {})
        take("arrays", set(rest), self._models)
        snapshot.check_time()
        parts = sorted(sizes.items(), key=lambda part: (-part[1], part[0]))
        if len(parts) > _MOST_PARTS:
            parts[_MOST_PARTS:] = [("the rest", sum(size for _, size in parts[_MOST_PARTS:]))]
        return [{"what": what, "bytes": size} for what, size in parts]

    def kinds(self) -> dict[int, str]:
        """The blocks that are weights, gradients or optimizer state, or that only a graph keeps."""
        saved = self._roles[SAVED]
        saved = saved - self.without_graphs(self._snapshot.starts) if saved else saved
        found = dict.fromkeys(saved, SAVED) | dict.fromkeys(self._optimizers, STATE)
        for role in (WEIGHT, GRAD):
            found |= dict.fromkeys(self._roles[role] | self._wrapped(role), role)
        return found

    def _wrapped(self, role: str) -> set[int]:
        """The blocks of tensors inside a subclass that has this role, such as a DTensor."""
        snapshot, tensor = self._snapshot, inspecting.loaded("torch", "Tensor")
        inner = []
        for node in snapshot.subclassed:
            thing = snapshot.thing(node)
            table = inspecting.attributes(thing)
            if role == (WEIGHT if table.get("_is_param") is True else snapshot.roles.get(node)):
                parts = (*gc.get_referents(thing), *dict.values(table))
                inner += [id(part) for part in parts if type(part) is tensor]
        nodes = {node for _, node in snapshot.graph.find(inner)} if inner else set()
        owners = snapshot.owners.items() if nodes else ()
        return {block for block, own in owners if not nodes.isdisjoint(own)}

    def weights(self, blocks: set[int]) -> set[int]:
        return blocks & self._roles[WEIGHT]

    def gradients(self, blocks: set[int]) -> set[int]:
        return blocks & self._roles[GRAD]

    def optimizer_state(self, blocks: set[int]) -> set[int]:
        """With copies of it."""
        return (self._optimizers.keys() & blocks) - self._roles[WEIGHT] - self._roles[GRAD]

    def activations(self, blocks: set[int]) -> set[int]:
        return blocks & self._roles[SAVED]

    def behind_small_views(self, blocks: set[int]) -> set[int]:
        unread = blocks & self._unread
        self._viewed.update(filter(self._is_behind_small_views, unread))
        self._unread -= unread
        return blocks & self._viewed

    def without_graphs(self, starts: list[int]) -> set[int]:
        """The blocks that the starts lead to by any other way than through autograd's graphs."""
        with self._snapshot.graphs_cut():
            return set(self._snapshot.graph.reach(starts))

    def private_pools(self, blocks: set[int]) -> set[int]:
        return self._read_by((PoolReader,), blocks)

    def _variables(self, blocks: set[int]) -> set[int]:
        snapshot, found = self._snapshot, set()
        for block in self._read_by((TensorFlowReader,), blocks):
            for thing in map(snapshot.thing, snapshot.owners[block]):
                reader = snapshot.reader_of(thing)
                if isinstance(reader, TensorFlowReader) and reader.is_variable(thing):
                    found.add(block)
        return found

    def _read_by(self, kind: tuple[type[Reader], ...], blocks: set[int]) -> set[int]:
        read = self._snapshot.blocks_read
        return set().union(*(blocks & read[each] for each in read if isinstance(each, kind)))

    def _is_behind_small_views(self, block: int) -> bool:
        snapshot = self._snapshot
        size = snapshot.sizes[block]
        used = []
        for owner in snapshot.owners[block]:
            # A view's base is whole, but only the view refers to it.
            if snapshot.is_in_use(owner):
                thing = snapshot.thing(owner)
                reader = snapshot.reader_of(thing)
                try:
                    shown = reader.used_bytes(thing) if reader else None
                except UNREADABLE:
                    shown = None
                used.append(size if shown is None else shown)
        return bool(used) and sum(used) < size * _SMALL_SHARE
