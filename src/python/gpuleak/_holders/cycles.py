"""Finds the reference cycles that no root leads to, and the link to cut in each."""

import types

from gpuleak import _heap
from gpuleak._holders import inspecting
from gpuleak._holders.contents import Contents
from gpuleak._holders.inspecting import is_a
from gpuleak._holders.names import COLLECTIONS, title_of, title_step
from gpuleak._holders.origins import Origins
from gpuleak._holders.paths import Cycle, Hop, Link, Path, Paths, Sort, joined
from gpuleak._holders.steps import Kind
from gpuleak._holders.torch_reader import COMM_HOOK, COMM_STATE, PACKED, SAVED
from gpuleak._holders.tree import Tree

_EDITABLE = (Kind.ATTRIBUTE, Kind.FIELD, Kind.ITEM, Kind.LOCAL, Kind.GLOBAL, Kind.CACHED)
_PAYLOADS = (Sort.MODEL, Sort.OPTIMIZER, Sort.ARRAY)
# What the program gave to PyTorch's C++. A cycle through one of these is cut there.
_HANDED_OVER = (PACKED, COMM_STATE, COMM_HOOK)
BACK_REFERENCES = ("parent", "owner", "trainer", "runner", "engine")
# Of a longer cycle, only the two ends are named.
_LONGEST = 64
# Ranks from this one on are of functions and plain containers.
_ANONYMOUS = 5


def find_cycles(paths: Paths, contents: Contents, origins: Origins | None = None) -> list[Link]:
    """Those left by the cuts made so far. Each block goes to the outermost that leads to it.

    Without `origins`, all cycles of plain containers have one key.
    """
    graph = paths.snapshot.graph
    graph.mark_live(paths.snapshot.starts)
    components = graph.cycles()[::-1]
    # What the collector would spare comes first, since collecting the rest will not free it.
    components.sort(key=lambda component: not component[1])
    if not components:
        return []
    by_start = {members[0]: (members, traits) for members, traits in components}
    tree = Tree(paths, [node for start in by_start for node in (start, 0)])

    links: dict[tuple[str, Cycle], Link] = {}
    anchors = []
    for root in sorted(tree.roots, key=lambda root: -tree.size[root]):
        paths.snapshot.check_time()
        members, traits = by_start[root]
        anchor = min(members, key=lambda node: _anchor_rank(paths, node))
        anchors.append(anchor)
        plain = _cut_last(paths, _around(paths, anchor))
        ends = [at for at, hop in enumerate(plain, 1) if hop.step.text in _HANDED_OVER]
        path = plain[ends[0] :] + plain[: ends[0]] if ends else plain
        kind = Cycle.HIDDEN if traits & _heap.CYCLE_SPARED else Cycle.COLLECTABLE
        kind = Cycle.FROZEN if traits & _heap.CYCLE_FROZEN else kind
        key = _key(paths, path)
        is_named = any(_is_named(paths, hop) for hop in path)
        key += origins.of(tree, root) if origins and not is_named else ""
        # It reads best from an object that has a class of its own.
        if start := _traced_model(paths, path):
            link = Link(key, path[start:], path[:start], cycle=kind)
        elif 0 < _anchor_rank(paths, path[-1].target)[0] < _ANONYMOUS:
            link = Link(key, path, cycle=kind)
        else:
            link = Link(key, path[-1:], path[:-1], cycle=kind)
        if ends:
            link.earlier_keys.append(_key(paths, plain).replace(PACKED, SAVED))
        link = links.setdefault((key, kind), link)
        paths.add_edge(link, path[-1])
        link.blocks |= tree.blocks_under(root)
    contents.learn_garbage(anchors)
    for link in links.values():
        link.earlier = origins.as_native(link) if origins else []
    return list(links.values())


def _anchor_rank(paths: Paths, node: int) -> tuple[int, str]:
    """Picks the same member in every run, so that the same cycle is shown."""
    thing, sort = paths.snapshot.thing(node), paths.sort(node)
    module = inspecting.class_module(type(thing))
    if is_a(thing, BaseException):
        return 0, ""
    if is_a(thing, type):
        rank = 4
    elif module not in ("builtins", "collections", "functools"):
        rank = 3 if sort in _PAYLOADS else 1 if inspecting.is_users_module(module) else 2
    else:
        is_code = is_a(thing, (types.FunctionType, types.FrameType, types.GeneratorType))
        rank = _ANONYMOUS if is_code else _ANONYMOUS + 1
        rank += is_a(thing, (tuple, types.CellType))
    return rank, title_of(thing)


def _traced_model(paths: Paths, hops: Path) -> int:
    """Where the model is, if the cut is in a tf.function, which would read like another holder."""
    owner = paths.snapshot.thing(hops[-1].owner)
    if not inspecting.class_module(type(owner)).startswith("tensorflow."):
        return 0
    return next((at for at, hop in enumerate(hops) if paths.sort(hop.owner) is Sort.MODEL), 0)


def _around(paths: Paths, anchor: int) -> Path:
    nodes = paths.snapshot.graph.cycle_through(anchor)
    hops: list[Hop] = []
    owner = source = anchor
    for at, target in enumerate(nodes):
        if _LONGEST <= at < len(nodes) - _LONGEST:
            owner = source = target
            continue
        step = paths.step(owner, source, target)
        if step.kind is Kind.PLUMBING and target == anchor:
            step = title_step(paths.snapshot.thing(anchor))
        if step.kind is not Kind.PLUMBING:
            hops.append(Hop(step, owner, source, target))
            owner = target
        source = target
    return tuple(hops)


def _cut_last(paths: Paths, hops: Path) -> Path:
    """Turns the cycle so that it ends with the link most like a back reference."""

    def reluctance(at: int) -> tuple[object, ...]:
        hop = hops[at]
        owner = paths.snapshot.thing(hop.owner)
        is_fixed = hop.step.name.startswith("__") or is_a(owner, tuple)
        is_fixed |= inspecting.class_module(type(owner)) == "functools"
        return (
            hop.step.kind not in _EDITABLE or is_fixed,
            paths.sort(hop.target) in _PAYLOADS,
            hop.step.name.strip("_") not in BACK_REFERENCES,
            paths.sort(hops[(at + 1) % len(hops)].target) not in _PAYLOADS,
            hop.step.kind is not Kind.ATTRIBUTE,
            hop.step.text,
        )

    end = min(range(len(hops)), key=reluctance) + 1
    return hops[end:] + hops[:end]


def _is_named(paths: Paths, hop: Hop) -> bool:
    """Whether it says more than that some list or dict has an item."""
    owner = paths.snapshot.thing(hop.owner)
    is_plain = inspecting.class_module(type(owner)) in ("builtins", "collections")
    return bool(hop.step.name) or not (is_plain and is_a(owner, COLLECTIONS))


def _key(paths: Paths, hops: Path) -> str:
    """`hops` end with the cut."""
    named = [at for at, hop in enumerate(hops) if _is_named(paths, hop)]
    hops = hops[named[-1] if named else -1 :]
    first = hops[0].owner
    # A sweep may try a different class of model or optimizer in each run.
    sort = paths.sort(first)
    owner = title_of(paths.snapshot.thing(first)) if sort is Sort.OTHER else sort.name.lower()
    return "cycle " + joined([owner, *(hop.step.text for hop in hops)])
