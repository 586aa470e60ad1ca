"""Finds where to cut the paths from the roots to the blocks.

The place is where runs part ways: `state` and `state.results` hold memory of many runs, and each
`state.results[*]` that of one. All that lies beyond it is one cause.
"""

import re
import types
from _thread import _local
from collections import defaultdict, deque
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from gpuleak._holders import inspecting
from gpuleak._holders.contents import Contents
from gpuleak._holders.inspecting import is_a
from gpuleak._holders.names import CACHE, HOOK_TABLE, title_of
from gpuleak._holders.origins import Origins
from gpuleak._holders.paths import Hop, Link, Path, Paths, Sort, joined
from gpuleak._holders.roots import EXIT_ARGUMENTS, Origin, Root, Tier
from gpuleak._holders.steps import ITEM, Kind, Step
from gpuleak._holders.torch_reader import (
    BUFFERS,
    GRAD,
    GRAD_HOOKS,
    HOOKS,
    MODULE_TABLES,
    SUBMODULES,
    WEIGHT,
)
from gpuleak._holders.tree import MAJOR_SHARE, Tree

MANY_RUNS = 3

# Each round cuts what it found, which lays bare one more holder of each block.
_ROUNDS = 8
_LONGEST_PATH = 32
_CHAIN_PERIOD = 6
_MOST_PARTS = 24
_STATE_DEPTH = 3  # From an optimizer: .state[*]['name']
# So many attributes of one type, each from another run, were not named by hand.
_MANY_ATTRIBUTES = 5
_PYTESTS_RECORDS = ("_pytest.python", "_pytest.unittest", "_pytest.doctest", "_pytest.reports")
_NAMED = (Kind.LOCAL, Kind.ATTRIBUTE, Kind.CLOSURE, Kind.DEFAULT)
_IMPORTERS = ("__loader__", "__spec__")
_NUMBER = re.compile(r"\d+")


class _End(NamedTuple):
    """Where a descent stops."""

    path: Path
    is_chain: bool = False
    # It stands for each item of a built-in collection, and ends at the largest.
    is_for_all: bool = False


_Links = dict[tuple[tuple[str, ...], str], Link]  # By the texts of the path, and the origin.


def find_links(paths: Paths, contents: Contents, origins: Origins) -> list[Link]:
    """Leaves them cut."""
    links = _search(paths, contents, origins)
    strays = [link for link in links if link.path[0].step.name in _IMPORTERS]
    return _search_again(paths, contents, origins, links, strays) if strays else links


def _search_again(
    paths: Paths, contents: Contents, origins: Origins, first: list[Link], strays: list[Link]
) -> list[Link]:
    """Without what imported each module. Under pytest that is pytest, and no global of the user's.

    The first search is still needed, for the keys that suppressions know such holders by.
    """
    snapshot = paths.snapshot
    for link in first:
        paths.set_cut(link, False)
    modules = [(node, snapshot.thing(node)) for node in snapshot.tiers]
    pairs = [
        (n, id(names.get(i))) for n, names in modules if type(names) is dict for i in _IMPORTERS
    ]
    nodes = dict(snapshot.graph.find([address for _, address in pairs]))
    for module, address in pairs:
        if address in nodes:
            snapshot.graph.cut(module, [nodes[address]], True)
    links = _search(paths, contents, origins)
    for stray in strays:
        heirs = [link for link in links if 2 * len(link.blocks & stray.blocks) > len(stray.blocks)]
        for heir in heirs:
            heir.earlier.append(stray)
        if not any(link.blocks & stray.blocks for link in links):  # It is the importer's own.
            snapshot.graph.cut(stray.path[0].source, [stray.path[0].target], False)
            paths.set_cut(stray, True)
            links.append(stray)
    return links


def _search(paths: Paths, contents: Contents, origins: Origins) -> list[Link]:
    links: _Links = {}
    for _ in range(_ROUNDS):
        tree = Tree(paths, paths.snapshot.starts)
        if not tree.roots:
            break
        contents.learn(tree)
        _Round(paths, contents, tree, links, origins).run()
        for link in links.values():
            paths.set_cut(link, True)
    for link in links.values():
        paths.snapshot.check_time()
        link.blocks = set(paths.snapshot.graph.reach(link.targets))
        if link.onward and not _leads_to_much(paths, link):
            link.onward = ()
        link.earlier = origins.as_native(link)
    return list(links.values())


def _leads_to_much(paths: Paths, link: Link) -> bool:
    """Whether what has been put into the model may be growing, or is much beside its weights."""
    snapshot = paths.snapshot
    inner = (hop for hop in link.onward if hop.step.text not in MODULE_TABLES)
    part = next(hop.target for hop in inner if paths.sort(hop.target) is not Sort.MODEL)
    own = set(snapshot.graph.reach([part])) - snapshot.weights_and_gradients
    is_growing = max(snapshot.runs_of(own), default=0) >= snapshot.first_age
    return is_growing or snapshot.size_of(own) >= MAJOR_SHARE * snapshot.size_of(link.blocks)


def _is_put_on(hop: Hop) -> bool:
    """For a hop from a tensor: whether it is an attribute that PyTorch did not give it."""
    return hop.step.kind is Kind.ATTRIBUTE and hop.step.text != GRAD


class _Round:
    def __init__(
        self, paths: Paths, contents: Contents, tree: Tree, links: _Links, origins: Origins
    ) -> None:
        self._paths = paths
        self._contents = contents
        self._origins = origins
        self._thing = paths.snapshot.thing
        self._tree = tree
        self._links = links
        self._earlier = {identity for identity, _ in links}
        self._largest: dict[Link, int] = {}

    def run(self) -> None:
        for root in self._tree.roots:
            for end in self._descend(root):
                self._record(root, *end)
        for (_, origin), link in self._links.items():
            if link not in self._largest:
                continue
            link.tail = self._tree.tail(link.path[-1].target, link.is_chain)
            link.onward = self._tree.into_model(link.hops[-1].target)
            link.key = joined(self._identity(link.path)) + origin
            if origin:  # Its earlier key was also that of unrelated holders.
                continue
            link.earlier_keys = [
                joined(self._identity(link.path[:end]))
                for end, hop in enumerate(link.path[:-1], 1)
                if self._is_pytests(hop) or self._was_whole(hop, link.path[end:])
            ]
            if self._ends_at_state(link.path):
                parts = self._tree.hops(link.path[-1].target)
                keys = (joined(self._identity((*link.path, hop))) for hop in parts[:_MOST_PARTS])
                link.earlier_keys += dict.fromkeys(keys)

    def _was_whole(self, hop: Hop, rest: Path) -> bool:
        """Earlier releases cut at a model and not at its buffer, and likewise with hooks."""
        is_model = self._paths.sort(hop.target) is Sort.MODEL
        texts = [each.step.text for each in rest]
        if self._paths.snapshot.roles.get(hop.target) == WEIGHT and _is_put_on(rest[0]):
            return True
        return BUFFERS in texts if is_model else texts[0] == GRAD_HOOKS

    def _identity(self, path: Path) -> tuple[str, ...]:
        root = self._thing(path[0].owner)
        texts = tuple([hop.step.text for hop in path])
        if texts[0] == HOOK_TABLE:  # All such tables look alike, but their hooks do not.
            texts += (title_of(self._thing(path[-1].target)),)
        return (root.title, *texts) if type(root) is Root else texts

    def _origin(self, path: Path) -> str:
        """What tells it from unrelated holders, if the path has no name of the program's."""
        root, first = self._thing(path[0].owner), path[0].step
        if type(root) is not Root or any(hop.step.kind in _NAMED for hop in path):
            return ""
        if first.text == EXIT_ARGUMENTS and first.name:
            return f" of {first.name}"
        is_being_built = first.kind is Kind.TEMPORARY and path[-1].step.is_folded
        is_native = root.origin is Origin.NATIVE and first.text != HOOK_TABLE
        return self._origins.of(self._tree, path[0].target) if is_native or is_being_built else ""

    def _record(self, root: int, path: Path, is_chain: bool, is_for_all: bool) -> None:
        identity = self._identity(path)
        last = path[-1]
        origin = self._origin(path)
        link = self._links.get((identity, origin))
        if link is None:
            link = self._links[identity, origin] = Link("", path, tier=self._tier(root, path))
        if is_for_all:
            link.edges.setdefault(last.source, []).extend(
                reversed(self._tree.children[last.source])
            )
        else:
            self._paths.add_edge(link, last)
        size = self._tree.size[last.target]
        if (identity not in self._earlier or not link.key) and size >= self._largest.get(link, 0):
            self._largest[link] = size
            link.path, link.is_chain = path, is_chain

    def _tier(self, root: int, path: Path) -> Tier:
        """A path from the user's variable into a library's object ends in the library's link."""
        tier = self._paths.snapshot.tiers[root]
        if path[0].step.kind is Kind.GLOBAL:
            module = path[0].step.text.removesuffix(f".{path[0].step.name}")
            tier = Tier.USER if inspecting.is_users_module(module) else Tier.LIBRARY
        for hop in path[1:]:
            if hop.step.kind is Kind.ATTRIBUTE and hop.step.name.startswith("_"):
                owner = self._thing(hop.owner)
                module = inspecting.class_module(owner if is_a(owner, type) else type(owner))
                if module != "builtins" and not inspecting.is_users_module(module):
                    return max(tier, Tier.LIBRARY)
        return tier

    def _descend(self, root: int) -> Iterator[_End]:
        pending: list[tuple[Path, int]] = [((), root)]
        for above, node in pending:
            if self._has_alike_items(above) and self._ends_at_each_item(above):
                yield self._for_all_items(above)
                continue
            for hop in self._folded(self._tree.hops(node)):
                if hop.step is ITEM and self._tree.is_plain_array(hop.target):
                    yield _End((*above, hop))  # As below, but there may be millions.
                    continue
                path = self._extended(above, hop)
                if self._identity(path) in self._earlier or len(path) >= _LONGEST_PATH:
                    yield _End(path)
                elif (
                    self._is_permanent(hop)
                    or self._leads_to_adapters(path)
                    or self._leads_to_growth_in_model(path)
                    or self._leads_to_history(path)
                ):
                    pending.append((path, hop.target))
                elif not self._mixes_runs(hop):
                    if hop.step.is_folded and self._tree.run_count(node) > 1:
                        yield _End(path)
                    else:
                        yield from self._look_ahead(path)
                elif self._ends_at_state(path):
                    yield _End(path)
                elif self._starts_chain(hop.target) or self._starts_plain_chain(hop.target):
                    yield _End(path, is_chain=True)
                else:
                    pending.append((path, hop.target))

    def _has_alike_items(self, path: Path) -> bool:
        """Whether it ends at a collection, and the paths on to all its items have one identity."""
        if not path or path[0].step.text == HOOK_TABLE:
            return False
        return self._tree.has_only_items(path[-1].target)

    def _ends_at_each_item(self, path: Path) -> bool:
        """Whether `_descend` would stop at each: all are plain arrays, or one run's records."""
        tree, node = self._tree, path[-1].target
        if tree.has_only_plain_arrays(node):
            return True
        sorts = [self._paths.sort(hop.target) for hop in path]
        if tree.run_count(node) < 2 or Sort.OPTIMIZER in sorts:
            return False
        items = tree.children[node]
        masks = set(map(tree.runs.__getitem__, items))
        return all(mask.bit_count() == 1 for mask in masks) and all(
            type(item) is tuple or (type(item) is dict and not inspecting.is_namespace(item))
            for item in map(self._thing, items)
        )

    def _for_all_items(self, path: Path) -> _End:
        node = path[-1].target
        largest = max(self._tree.children[node], key=self._tree.size.__getitem__)
        return _End((*path, Hop(ITEM, node, node, largest)), is_for_all=True)

    def _extended(self, path: Path, hop: Hop) -> Path:
        """A global or a class reads the same however it was reached."""
        thing = self._thing(hop.target)
        if is_a(thing, type) and "<locals>" not in (name := inspecting.class_qualname(thing)):
            module = inspecting.class_module(thing)
            if inspecting.loaded(module, name) is thing:
                return (hop._replace(step=Step(f"{module}.{name}", Kind.GLOBAL, name)),)
        return (hop,) if hop.step.kind is Kind.GLOBAL else (*path, hop)

    def _is_permanent(self, hop: Hop) -> bool:
        """Whether nobody would drop the target to free what it holds."""
        thing = self._thing(hop.target)
        if inspecting.is_namespace(thing) or is_a(thing, (types.ModuleType, _local)):
            return True
        if hop.step.text == HOOK_TABLE or self._is_pytests(hop):
            return True
        if hop.step.kind not in (Kind.GLOBAL, Kind.ATTRIBUTE):
            return False
        if type(thing) is types.FunctionType:
            return thing.__name__ == hop.step.name and not thing.__closure__
        if is_a(thing, type):
            return "<locals>" not in inspecting.class_qualname(thing)
        return type(thing) is CACHE

    def _leads_to_adapters(self, path: Path) -> bool:
        """Each of PEFT's adapters is one run's, whether or not runs were seen."""
        layer = inspecting.loaded("peft.tuners.tuners_utils", "BaseTunerLayer")
        last = path[-1]
        model = last.owner if last.step.text == SUBMODULES else last.target
        if layer is None or self._paths.sort(model) is not Sort.MODEL:
            return False
        # The way in starts at a variable, and goes only through submodules.
        if any(hop.step.text != SUBMODULES for hop in path[1::2]):
            return False
        models = (self._thing(hop.owner) for hop in path[1::2])
        pending = [(self._thing(model), any(is_a(each, layer) for each in models))]
        seen = set()
        for module, is_inside in pending:
            table = inspecting.attributes(module).get("_modules", {})
            if id(module) in seen or not is_a(table, dict):
                continue
            seen.add(id(module))
            children = [child for _, child in inspecting.entries(table)]
            is_dict = inspecting.class_name(type(module)) == "ModuleDict"
            if is_inside and is_dict and len(children) >= MANY_RUNS:
                return True
            pending += [(child, is_inside or is_a(module, layer)) for child in children]
        return False

    def _leads_to_growth_in_model(self, path: Path) -> bool:
        """An attribute that grows has the same path before it has items of many ages as after."""
        last, tree = path[-1], self._tree
        model = last.owner if last.step.text in (SUBMODULES, BUFFERS) else last.target
        if last.target not in tree.growing or self._paths.sort(model) is not Sort.MODEL:
            return False
        if any(b.step.is_folded and a.step.text != SUBMODULES for a, b in pairwise(path)):
            return False
        pending = [last]
        for above in pending:  # It grows meanwhile.
            if above.step.text == BUFFERS:
                # Those that came with the weights are as young as they, and no more growing.
                buffers = self._paths.snapshot.runs_of(tree.blocks_under(above.target))
                if max(buffers) > self._newest_weight:
                    return True
                continue
            for hop in tree.hops(above.target):
                if hop.target not in tree.growing:
                    continue
                if SUBMODULES in (hop.step.text, above.step.text) or hop.step.text == BUFFERS:
                    pending.append(hop)
                elif hop.step.text not in MODULE_TABLES:
                    return True
        return False

    @cached_property
    def _newest_weight(self) -> int:
        snapshot = self._paths.snapshot
        return max(snapshot.runs_of(self._contents.weights(set(snapshot.owners))), default=0)

    def _leads_to_history(self, path: Path) -> bool:
        """The same for an optimizer that has a list in its state for a parameter."""
        tree = self._tree
        if path[-1].target not in tree.growing:
            return False
        sorts = [self._paths.sort(hop.target) for hop in path]
        if Sort.OPTIMIZER not in sorts[-_STATE_DEPTH:]:
            return False
        start = sorts.index(Sort.OPTIMIZER) + 1
        if any(hop.step.is_folded for hop in path[:start]):
            return False
        hops = [path[-1]]
        for _ in range(start + _STATE_DEPTH - len(path)):
            hops = [h for hop in hops for h in tree.hops(hop.target) if h.target in tree.growing]
        return any(
            is_a(self._thing(hop.target), (list, deque))
            for hop in hops
            if hop.step.kind is Kind.FIELD and hop.step.name != "params"
        )

    def _is_pytests(self, hop: Hop) -> bool:
        """Its tests and reports, and its lists of them, lead to unrelated leaks."""
        thing = self._thing(hop.target)
        if type(thing) is list and (item := self._tree.first_hop(hop.target)):
            thing = self._thing(item.target)
        return inspecting.class_module(type(thing)) in _PYTESTS_RECORDS

    def _mixes_runs(self, hop: Hop) -> bool:
        count = self._tree.run_count(hop.target)
        if count < 2:
            return False
        sort = self._paths.sort(hop.target)
        # A C++ object may have the memory of many runs itself, with nothing further in to cut.
        if sort is Sort.EXCEPTION or not self._tree.first_hop(hop.target):
            return False
        if sort is Sort.ARRAY:  # Nobody can cut inside an autograd graph.
            hops = self._tree.hops(hop.target)
            if self._paths.snapshot.roles.get(hop.target) == WEIGHT and any(
                _is_put_on(each) and self._tree.run_count(each.target) >= MANY_RUNS for each in hops
            ):
                return True
            return [each.step.text for each in hops] in ([HOOKS], [GRAD_HOOKS])
        # A run's object may well refer to one thing that an earlier run made.
        return count >= MANY_RUNS or (sort is Sort.OTHER and not hop.step.is_folded)

    def _ends_at_state(self, path: Path) -> bool:
        """A tuple of tensors with old graphs, as an LSTM's state is.

        Many frames are given it, and a cut inside it for one would hide it from the others.
        """
        node = path[-1].target
        if not self._paths.is_tuple(node) or any(hop.step.is_folded for hop in path):
            return False
        hops = self._tree.hops(node)
        is_old = any(self._tree.run_count(hop.target) > 1 for hop in hops)
        # The scan cannot number the items of a tuple that only a frame refers to.
        is_whole = is_old or self._thing(node) is None
        return is_whole and all(self._paths.sort(hop.target) is Sort.ARRAY for hop in hops)

    def _look_ahead(self, path: Path) -> list[_End]:
        """With one run to go by, the likeliest place: the last collection before paths branch."""
        best = path
        while len(path) < _LONGEST_PATH and self._paths.sort(path[-1].target) is Sort.OTHER:
            if len(self._tree.children[path[-1].target]) > 1 and self._has_alike_items(path):
                return [_End(best) if best[-1].step.is_folded else self._for_all_items(path)]
            hops = self._tree.hops(path[-1].target)
            if len(hops) != 1:
                if hops and not best[-1].step.is_folded and all(h.step.is_folded for h in hops):
                    return [_End((*path, hop)) for hop in hops]
                break
            path = self._extended(path, hops[0])
            if self._identity(path) in self._earlier:
                return [_End(path)]
            is_exception = self._paths.sort(hops[0].target) is Sort.EXCEPTION
            is_first = is_exception and not best[-1].step.is_folded
            if hops[0].step.is_folded or len(path) == 1 or is_first:
                best = path
        return [_End(best)]

    def _main(self, hops: list[Hop]) -> Hop:
        return max(hops, key=lambda hop: self._tree.run_count(hop.target))

    def _starts_chain(self, node: int) -> bool:
        """Whether it holds one run, and through an object like itself the others."""
        tree = self._tree
        hops = [] if tree.has_only_items(node) else tree.hops(node)
        if len(hops) < 2:
            return False
        first = hop = self._main(hops)
        if first.step.is_folded or not tree.may_have_fewer_runs(first.target, node):
            return False
        for _ in range(_CHAIN_PERIOD):
            below = hop.target
            if self._paths.sort(below) is Sort.ARRAY or not (hops := tree.hops(below)):
                break
            if type(self._thing(below)) is type(self._thing(node)) and len(hops) > 1:
                again = (h.target for h in hops if h.step == first.step)
                return any(tree.may_have_fewer_runs(target, below) for target in again)
            hop = self._main(hops)
        return False

    def _starts_plain_chain(self, node: int) -> bool:
        """Whether one step, again and again, passes by all the runs but one.

        Within a run, many links of a chain have the same age.
        """
        tree = self._tree
        if tree.has_only_items(node):
            return False

        def is_alike(hop: Hop) -> bool:
            is_same = type(self._thing(hop.target)) is type(self._thing(node))
            return is_same or (self._paths.is_tuple(hop.target) and self._paths.is_tuple(node))

        hops = [hop for hop in tree.hops(node) if is_alike(hop) and not hop.step.is_folded]
        if len(hops) != 1:
            return False
        step, length, end = hops[0].step, 1, node
        while hops:
            end, length = hops[0].target, length + 1
            hops = [hop for hop in tree.hops(end) if hop.step == step and is_alike(hop)]
        return length >= MANY_RUNS and tree.run_count(end) == 1

    def _folded(self, hops: list[Hop]) -> list[Hop]:
        """Treats names that the program made up, one for each run, like indices."""
        if len(hops) < MANY_RUNS or hops[0].step.is_folded:
            return hops
        alike = defaultdict(list)
        for at, hop in enumerate(hops):
            step, cls = hop.step, id(type(self._thing(hop.target)))
            if step.kind is Kind.FIELD:
                alike[ITEM, MANY_RUNS, cls].append(at)
            elif step.kind in (Kind.GLOBAL, Kind.ATTRIBUTE) and _NUMBER.search(step.name):
                name = _NUMBER.sub("*", step.name)
                text = step.text.removesuffix(step.name) + name
                alike[Step(text, step.kind, name), MANY_RUNS, 0].append(at)
            elif step.kind is Kind.ATTRIBUTE:
                alike[Step(".*", step.kind, "*"), _MANY_ATTRIBUTES, cls].append(at)
        for (step, fewest, _), members in alike.items():
            masks = {self._tree.runs[hops[at].target] for at in members}
            if len(masks) >= fewest:
                for at in members:
                    hops[at] = hops[at]._replace(step=step)
        return hops
