"""Gathers from the heap what advice needs to know of a holder."""

import collections
import functools
import os
import re
import sys
import types
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from gpuleak._holders import inspecting, kv_caches, models
from gpuleak._holders.advice.case import VARIABLES, Case, Code, Place, Route
from gpuleak._holders.advice.cells import NOTEBOOK
from gpuleak._holders.advice.libraries import TRACES, recognise, recognise_object
from gpuleak._holders.contents import Contents
from gpuleak._holders.cycles import find_cycles
from gpuleak._holders.inspecting import is_a
from gpuleak._holders.links import MANY_RUNS
from gpuleak._holders.names import COLLECTIONS, GENERATORS, title_of
from gpuleak._holders.paths import Cycle, Hop, Link, Path, Paths, Sort, joined
from gpuleak._holders.readers import TORCH_TO_HOST
from gpuleak._holders.results import Stack
from gpuleak._holders.roots import Origin, Root, Tier
from gpuleak._holders.shapes import Shapes, has_plain_keys, plain_parts
from gpuleak._holders.snapshot import UNREADABLE
from gpuleak._holders.steps import ITEM, Kind, attribute
from gpuleak._holders.torch_reader import GRAD, GRAD_FN, MODULE_TABLES
from gpuleak._holders.usage import Items, Questions, Reads, Usage
from gpuleak._holders.vetoes import Sample, has_run_backward

# Their attributes are whoever's put them there.
_CONTAINERS = ("builtins", "types", "collections", "argparse", "_thread", "functools")
_IN_FUNCTIONS = (Kind.LOCAL, Kind.CLOSURE, Kind.DEFAULT, Kind.TEMPORARY)
_NAMESPACES = (types.ModuleType, type)
_LONG_CHAIN = 6
_LONGEST_HANDLE = 3
_MAJOR_SHARE = 0.25
_MOST_MEMBERS = 64
_TOLERANCE = 1 << 20


def _package(module: str) -> str:
    return "" if inspecting.is_users_module(module) else module.partition(".")[0]


def _code_of(owner: Any) -> types.CodeType | None:
    if type(owner) is Root:
        return owner.code
    if type(owner) is types.FrameType:
        return owner.f_code
    if id(type(owner)) in GENERATORS:
        return getattr(owner, GENERATORS[id(type(owner))] + "_code")  # type: ignore[no-any-return]
    function = inspecting.function_of(owner)
    return function.__code__ if function else None


def _kind_of(thing: object) -> str:
    if id(type(thing)) in GENERATORS:
        return "generator"
    if kind := models.kind_of(thing):
        return kind
    is_function = type(thing) is types.FunctionType
    return "function" if is_function else "method" if type(thing) is types.MethodType else ""


def _head_of_chain(route: Route) -> Route:
    """Up to an attribute that comes again and again, as where each wrapper has the last one."""
    links = [(p.owner, p.step.text) if p.step.kind is Kind.ATTRIBUTE else None for p in route]
    starts = (at for at, link in enumerate(links) if link and links.count(link) >= _LONG_CHAIN)
    return route[: next(starts, 0)]


def _highest(blocks: set[int], first: dict[int, int], second: dict[int, int]) -> int:
    """The second figure decides between those that are level in the first."""
    most = max(map(first.__getitem__, blocks))
    return max([block for block in blocks if first[block] == most], key=second.__getitem__)


class Evidence:
    def __init__(
        self, paths: Paths, contents: Contents, stack_of: Callable[[int], Stack] | None
    ) -> None:
        self._paths = paths
        self._snapshot = paths.snapshot
        self._thing = paths.snapshot.thing
        self._contents = contents
        self._stack_of = stack_of
        self.samples: list[Sample] = []  # Of what the latest `full` case and its rivals store.

    def brief(self, link: Link) -> Case:
        """What the path alone shows."""
        paths, hops, growing = self._paths, link.hops + link.onward, self._growing(link)
        root, end = self._thing(link.path[0].owner), growing[-1].target
        known = recognise(paths.signature(link.hops), is_cycle=bool(link.cycle))
        known = known or (None if link.cycle else recognise_object(paths.signature(growing)))
        has_graph = any(hop.step.text == GRAD_FN for hop in hops[len(link.path) :])
        route = self._route(growing)
        head = () if link.cycle else _head_of_chain(route)
        return Case(
            path=self._route(link.path),
            growing=head or route,
            text=joined([step.text for step in paths.render(growing, 0)[0]]),
            signature=paths.signature(hops if link.cycle else growing),
            known=known.key if known else "",
            origin=root.origin if type(root) is Root else None,
            cycle=link.cycle,
            is_chain=link.is_chain or bool(head),
            is_exception=any(paths.sort(hop.target) is Sort.EXCEPTION for hop in link.hops),
            is_hook_cycle=link.path[0].target in self._snapshot.cyclic_tables,
            has_class=any(is_a(self._thing(hop.target), type) for hop in link.hops),
            target="array" if paths.sort(end) is Sort.ARRAY else _kind_of(self._thing(end)),
            function=self._function(hops[len(link.path) - 1 :]),
            code=self._code(hops[len(link.path) - 1 :]),
            back=self._back(link),
            inner=self._inner(link) if link.cycle else (),
            is_weight=paths.sort(end) in (Sort.MODEL, Sort.OPTIMIZER)
            or is_a(self._thing(end), inspecting.loaded("torch.nn", "Parameter") or ()),
            has_stale_state=len(growing) > 1 and self._has_stale_state(growing[-2].owner),
            waste="graph" if has_graph else "",
            to_host=self._to_host(link.blocks),
        )

    def full(self, links: list[Link], blocks: set[int], rivals: list[Link], frees: int) -> Case:
        """Of the first link, which speaks for the others."""
        self.samples = []
        case, size_of = self._with_values(links[0], blocks), self._snapshot.size_of
        size = size_of(blocks)
        others = [
            replace(
                self._with_values(rival, rival.blocks & blocks),
                is_lasting=self._is_lasting(rival, blocks),
                outer=self._variables_before(rival),
            )
            for rival in rivals
            if rival.tier is not Tier.INCIDENTAL
        ]
        if case.cycle is Cycle.HIDDEN or case.origin is Origin.NATIVE:
            case = self._with_alike(case, links[0], blocks)
            case = replace(case, made_at=self._made_at(links[0].path[-1].target, blocks))
        return replace(
            case,
            siblings=frozenset(hop.step.name for link in links for hop in link.path),
            stack=self._stack(blocks, is_graph=case.waste == "graph"),
            is_pools=2 * size_of(self._contents.private_pools(blocks)) > size,
            has_gradients=GRAD in self._snapshot.roles.values() or has_run_backward(),
            has_weights=bool(self._contents.weights(blocks)) and case.waste != "graph",
            outer=self._outer(links[0], blocks, rivals),
            frees_all=frees == size,
            rivals=tuple(others),
        )

    def usage(self, link: Link, blocks: set[int], questions: Questions) -> Usage:
        """What the program does with the collection or variable that grows."""
        paths, growing = self._paths, self._on_to_tensor(link, blocks)
        last, beyond = growing[-1], (link.hops + link.onward)[len(growing) - 1 :]
        if link.cycle or any(paths.sort(hop.target) is Sort.EXCEPTION for hop in link.hops):
            return Usage()
        if last.step.kind is Kind.CACHED or re.search(TRACES, paths.signature(growing)):
            return Usage(Reads.ITEMS)
        frames = sum(type(self._thing(source)) is Root for source in link.edges)
        if frames >= MANY_RUNS and not last.step.is_folded:
            return Usage(Reads.ITEMS)  # It is the threads that pile up, and each reads its own.
        # What a collection has, and all after it, is only an item.
        around = growing[:-1] if last.step.is_folded else growing
        for cache in filter(kv_caches.is_cache, (self._thing(hop.target) for hop in around[::-1])):
            run = max(self._snapshot.runs_without_ages(blocks))
            route = self._route(link.hops + link.onward)
            return Usage(Reads.ALL, kv_caches.is_carried_on(cache, run, route, questions))
        is_table = len(growing) > 1 and growing[-2].step.text in MODULE_TABLES
        sort = Sort.OTHER if last.step.is_folded else paths.sort(last.target)
        is_numbered = sort is Sort.MODEL and "*" in last.step.text  # As in NNX's lists.
        if is_numbered or (is_table and last.step.is_folded):
            return Usage(Reads.ITEMS)  # One of ever more modules need not be in each pass.
        if sort is Sort.MODEL or (is_table and sort is not Sort.ARRAY):
            return Usage(Reads.ALL)
        if sort is Sort.ARRAY and last.target in link.targets:
            own, size_of = self._contents.without_graphs(link.targets), self._snapshot.size_of
            behind = blocks.intersection(self._snapshot.graph.reach(link.targets)) - own
            if 2 * size_of(behind) > size_of(blocks):
                return Usage()  # To read a loss is not to read what its graph leads to.
        is_plain = sort is Sort.ARRAY or is_a(self._thing(last.target), (*COLLECTIONS, type(None)))
        if not (last.step.is_folded or link.is_chain or is_plain):
            return Usage()  # The source does not show which of an object's methods read what.
        collection = self._thing(last.owner) if last.step.is_folded else None
        items = Items(has_plain_keys(collection), plain_parts(collection))
        usage = questions.usage(self._route(growing), items, lambda: self._newest_stack(blocks))
        if is_table and not usage.is_regrown:
            return Usage(Reads.ALL)
        # To call each hook is not to read what it has captured.
        is_code = any(_code_of(self._thing(hop.target)) for hop in beyond)
        known = recognise(paths.signature(link.hops), is_cycle=False)
        return usage._replace(reads=min(usage.reads, Reads.UNKNOWN)) if is_code or known else usage

    def _on_to_tensor(self, link: Link, blocks: set[int]) -> Path:
        """What grows, or the one tensor inside it that has most of the memory."""
        growing, hops, snapshot = self._growing(link), link.hops + link.onward, self._snapshot
        if growing[-1].step.is_folded or link.is_chain or len(hops) == len(growing):
            return growing
        sort, end = self._paths.sort, hops[-1].target
        if sort(end) is not Sort.ARRAY or sort(growing[-1].target) is Sort.ARRAY:
            return growing
        own = blocks.intersection(snapshot.graph.reach([end]))
        return hops if 2 * snapshot.size_of(own) > snapshot.size_of(blocks) else growing

    def _newest_stack(self, blocks: set[int]) -> Stack:
        snapshot = self._snapshot
        block = _highest(blocks, snapshot.runs, snapshot.sizes)
        return self._stack_of(block - snapshot.first_block) if self._stack_of else ()

    def _to_host(self, blocks: set[int]) -> str:
        snapshot = self._snapshot
        for owner in map(self._thing, snapshot.owners.get(snapshot.largest(blocks), ())):
            if reader := snapshot.reader_of(owner):
                with suppress(*UNREADABLE):
                    is_there = any(extent.device == "cpu" for extent in reader.extents(owner))
                    return "" if is_there else reader.to_host
        return TORCH_TO_HOST

    def _variables_before(self, link: Link) -> tuple[tuple[Route, bool], ...]:
        ends = [at for at, hop in enumerate(link.path[:-1], 1) if hop.step.kind in VARIABLES]
        return tuple((self._route(link.path[:end]), False) for end in ends[-1:])

    def _outer(
        self, link: Link, blocks: set[int], rivals: list[Link]
    ) -> tuple[tuple[Route, bool], ...]:
        """Tries dropping the last attribute, and the last variable, that lead to the link."""
        snapshot, graph = self._snapshot, self._snapshot.graph
        if link.cycle or len(snapshot.runs_of(blocks)) >= MANY_RUNS or not self._stack_of:
            return ()
        ends = {
            hop.step.kind is Kind.ATTRIBUTE: at
            for at, hop in enumerate(link.path[:-1], 1)
            if hop.step.kind in (*VARIABLES, Kind.ATTRIBUTE)
        }
        found, others = [], [rival for rival in rivals if not rival.cycle]
        for end in sorted(ends.values(), reverse=True):
            snapshot.check_time()
            hop = link.path[end - 1]
            cuts = [*others, Link("", (), edges={hop.source: [hop.target]})]
            for each in cuts:
                self._paths.set_cut(each, True)
            if not self._paths.alias(hop) and blocks.isdisjoint(graph.reach(snapshot.starts)):
                cycles = find_cycles(self._paths, self._contents)
                in_cycle = any(cycle.blocks & blocks for cycle in cycles)
                found.append((self._route(link.path[:end]), in_cycle))
            for each in cuts:
                self._paths.set_cut(each, False)
        return tuple(found)

    def _is_lasting(self, rival: Link, blocks: set[int]) -> bool:
        snapshot, shared = self._snapshot, rival.blocks & blocks
        is_variable = not any(hop.step.is_folded for hop in rival.path)
        if is_variable and self._paths.sort(rival.path[-1].target) in (Sort.MODEL, Sort.OPTIMIZER):
            return False
        if not is_variable and len(snapshot.runs_of(blocks)) >= MANY_RUNS:
            return len(snapshot.runs_of(shared)) >= MANY_RUNS
        return 2 * snapshot.size_of(shared) > snapshot.size_of(blocks)

    def _with_values(self, link: Link, blocks: set[int]) -> Case:
        self._snapshot.check_time()
        case = self.brief(link)
        if link.cycle:
            return case
        snapshot, last = self._snapshot, self._growing(link)[-1]
        edges = link.edges if last is link.path[-1] else {last.source: [last.target]}
        has_graph = case.waste or self._contents.activations(blocks)
        own = blocks & self._contents.without_graphs(link.targets) if has_graph else blocks
        viewed = self._contents.behind_small_views(own)
        total = snapshot.size_of(blocks)
        behind = snapshot.size_of(blocks - own) if has_graph else 0
        rest = total - behind - snapshot.size_of(viewed)
        waste = "view" if snapshot.size_of(viewed) >= _MAJOR_SHARE * total else ""
        waste = "graph" if behind >= _MAJOR_SHARE * total else waste
        shapes = Shapes(snapshot, viewed)
        values = shapes.stored(edges, last.step.kind is Kind.ITEM) if waste else frozenset()
        self.samples += shapes.samples
        # One variable's own tensor does not grow, unless it is a large part of the whole.
        can_grow = last.step.is_folded or 50 * rest > total
        return replace(
            case,
            shapes=values,
            waste=waste,
            needs_more=can_grow and rest + shapes.viewed_bytes >= _TOLERANCE,
            members=self._members(link, blocks),
        )

    def _growing(self, link: Link) -> Path:
        """With no runs to tell, a link may stop short of the collection or tensor that grows."""
        hops = link.hops + link.onward
        if link.cycle or link.is_chain or link.path[-1].step.is_folded:
            return link.path
        for at in range(len(link.path), len(hops)):
            hop, owner = hops[at], self._thing(hops[at].owner)
            if self._paths.sort(hop.owner) is Sort.EXCEPTION:
                break
            is_named = hops[at - 1].step.kind in (Kind.ATTRIBUTE, Kind.FIELD)
            is_attached = hop.step.kind is Kind.ATTRIBUTE and hop.step.text != GRAD
            if self._paths.sort(hop.owner) is Sort.ARRAY and is_named and not is_attached:
                return hops[:at]
            if self._paths.is_tuple(hop.owner) and self._paths.sort(hop.target) is Sort.ARRAY:
                return hops[: at + 1]
            is_table = hops[at - 1].step.text in MODULE_TABLES
            if hop.step.kind is Kind.ITEM and not is_table:
                sized = (c for c in (list, dict, set, collections.deque) if is_a(owner, c))
                if any(cls.__len__(owner) > 1 for cls in sized):
                    return hops[: at + 1]
        return link.path

    def _members(self, link: Link, blocks: set[int]) -> tuple[Route, ...]:
        node, graph = link.path[-1].target, self._snapshot.graph
        if link.path[-1].step.is_folded or self._paths.sort(node) is not Sort.OTHER:
            return ()
        if not link.tail or link.tail[0].step.kind is not Kind.ATTRIBUTE:
            return ()
        return tuple(
            self._route((*link.path, hop))
            for hop in self._attributes(node)
            if not blocks.isdisjoint(graph.reach([hop.target]))
        )

    def _attributes(self, node: int) -> list[Hop]:
        """Those that lead to any memory."""
        table = inspecting.entries(inspecting.attributes(self._thing(node)))[:_MOST_MEMBERS]
        nodes = dict(self._snapshot.graph.find([id(value) for _, value in table]))
        return [
            Hop(attribute(name), node, node, nodes[id(value)])
            for name, value in table
            if type(name) is str and id(value) in nodes
        ]

    def _is_librarys(self, node: int) -> bool:
        """Whether it is an object of a library's class, and no model, tensor or container."""
        package = _package(inspecting.class_module(type(self._thing(node))))
        is_plain = self._paths.sort(node) is Sort.OTHER and package not in _CONTAINERS
        return is_plain and package not in ("", "torch", "gpuleak")

    def _with_alike(self, case: Case, link: Link, blocks: set[int]) -> Case:
        """Each object that is lost now was once within reach, as the latest one still may be."""
        hops = (hop for hop in link.hops[len(link.path) - 1 :] if hop.step.kind is Kind.ATTRIBUTE)
        lost = next((hop.owner for hop in hops if self._is_librarys(hop.owner)), 0)
        if not lost:
            return case
        alike: dict[int, list[Route]] = {}
        pending: list[Path] = [(hop,) for hop in self._users_variables()]
        for path in pending:
            self._snapshot.check_time()
            node = path[-1].target
            if type(self._thing(node)) is type(self._thing(lost)):
                alike.setdefault(node, []).append(self._route(path))
            elif len(path) < _LONGEST_HANDLE and not is_a(self._thing(node), _NAMESPACES):
                pending += [(*path, hop) for hop in self._attributes(node)]
        holding = (
            hop.step.name
            for hop in self._attributes(lost)
            if self._paths.sort(hop.target) not in (Sort.MODEL, Sort.OPTIMIZER)
            and not blocks.isdisjoint(self._snapshot.graph.reach([hop.target]))
        )
        return replace(case, alike=tuple(map(tuple, alike.values())), holding=tuple(holding))

    def _users_variables(self) -> Iterator[Hop]:
        snapshot = self._snapshot
        for start in (each for each, tier in snapshot.tiers.items() if tier is Tier.USER):
            root = self._thing(start)
            nodes = root.nodes if type(root) is Root else []
            if type(root) is dict:
                values = [id(value) for _, value in inspecting.entries(root)]
                nodes = [node for _, node in snapshot.graph.find(values)]
            hops = (Hop(self._paths.step(start, start, each), start, start, each) for each in nodes)
            yield from (hop for hop in hops if hop.step.kind in VARIABLES)

    def _made_at(self, tensor: int, blocks: set[int]) -> tuple[tuple[str, int], ...]:
        snapshot = self._snapshot
        block = next((each for each in blocks if tensor in snapshot.owners.get(each, ())), 0)
        return (
            tuple(self._stack_of(block - snapshot.first_block)) if block and self._stack_of else ()
        )

    def _inner(self, link: Link) -> Route:
        is_named = any(hop.step.kind in (*VARIABLES, Kind.ATTRIBUTE) for hop in link.path)
        hops = list(link.path if is_named else link.tail + link.path)
        for hop in link.tail if is_named else ():
            if hop.step.kind not in (Kind.ITEM, Kind.FIELD) or self._paths.is_tuple(hop.owner):
                break
            hops.append(hop)
        return self._route(tuple(hops)) if len(hops) > len(link.path) else ()

    def _function(self, hops: Path) -> str:
        if hops[0].step.kind is Kind.ENTRY and hops[0].step.name:
            return hops[0].step.name
        functions = (self._thing(hop.target) for hop in hops[:2])
        return next((title_of(f) for f in functions if inspecting.function_of(f)), "")

    def _code(self, hops: Path) -> Code:
        things = [self._thing(hop.target) for hop in hops[:2]]
        if (
            hops[0].step.kind is Kind.ENTRY
            and hops[0].step.name
            and not any(map(inspecting.function_of, things))
        ):
            return Code(hops[0].step.name)
        for thing in things:
            function = inspecting.function_of(
                thing.func if type(thing) is functools.partial else thing
            )
            if function:
                code = function.__code__
                return Code(function.__qualname__, code.co_filename, code.co_firstlineno)
            if inspecting.function_of(inspecting.class_attribute(type(thing), "__call__")):
                file = inspecting.loaded(inspecting.class_module(type(thing)), "__file__")
                return Code(inspecting.class_name(type(thing)), inspecting.text_or(file, ""))
        return Code()

    def _back(self, link: Link) -> Route:
        node = link.path[-1].target
        head = self._thing(node)
        for name, value in inspecting.entries(inspecting.attributes(head)) if link.is_chain else ():
            if type(value) is type(head) and type(name) is str and not _kind_of(head):
                return self._route((*link.path, Hop(attribute(name), node, node, node)))
        return ()

    def _has_stale_state(self, node: int) -> bool:
        if self._paths.sort(node) is not Sort.OPTIMIZER:
            return False
        table = inspecting.attributes(self._thing(node))
        with suppress(TypeError, KeyError):  # A subclass may have other containers.
            groups = (dict.__getitem__(each, "params") for each in list.copy(table["param_groups"]))
            used = {id(parameter) for group in groups for parameter in list.copy(group)}
            keys = (key for key, _ in inspecting.entries(table["state"]))
            return any(self._snapshot.reader_of(key) and id(key) not in used for key in keys)
        return False

    def _stack(self, blocks: set[int], is_graph: bool) -> tuple[tuple[str, int], ...]:
        """Of the largest activation of a graph. Otherwise of a weight, made once in each run."""
        if self._stack_of is None:
            return ()
        snapshot = self._snapshot
        typical = (self._contents.activations if is_graph else self._contents.weights)(blocks)
        block = _highest(typical or blocks, snapshot.sizes, snapshot.runs)
        return tuple(self._stack_of(block - snapshot.first_block))

    def _route(self, hops: Path) -> Route:
        """As the program writes it: without the tables of a module, or the inside of a queue."""
        places: list[Place] = []
        for at, hop in enumerate(hops):
            if self._thing(hop.owner) is None:  # A tuple that only a frame refers to.
                hop = hop._replace(step=ITEM)
            place = self._place(hop, places[-1] if places else None)
            table = places[-1] if places and hop.step.kind in (Kind.ITEM, Kind.FIELD) else None
            is_module = table is not None and self._paths.sort(hops[at - 1].owner) is Sort.MODEL
            if table and is_module and table.step.text in MODULE_TABLES:
                step = attribute(hop.step.name) if hop.step.name else hop.step
                places[-1] = self._place(hops[at - 1]._replace(step=step), None)
            elif table and table.step.name == "queue" and "queue.Queue" in table.classes:
                places[-1] = place
            else:
                places.append(place)
        return tuple(places)

    def _place(self, hop: Hop, before: Place | None) -> Place:
        step, owner = hop.step, self._thing(hop.owner)
        if step.kind is Kind.GLOBAL:
            module = step.text.removesuffix(f".{step.name}")
            is_here = type(owner) is dict and step.name in owner
            namespace = owner if is_here else inspecting.attributes(sys.modules.get(module))
            file = inspecting.file_of(namespace) or (NOTEBOOK if module == "__main__" else "")
            return Place(
                step, "" if inspecting.is_users_file(file) and file else _package(module), file
            )
        if step.kind in _IN_FUNCTIONS and (code := _code_of(owner)):
            file = code.co_filename
            library = file.rpartition("-packages/")[2].partition("/")[0] or os.path.basename(file)
            library = "" if inspecting.is_users_file(file) else library.removesuffix(".py")
            return Place(step, library, file, code.co_firstlineno, title_of(owner))
        classes = inspecting.mro(owner if is_a(owner, type) else type(owner))[:-1]
        modules = [inspecting.class_module(cls) for cls in classes]
        libraries = [_package(module) for module in modules if module not in _CONTAINERS]
        # A private attribute of the user's subclass is likely its base's.
        libraries = (
            list(filter(None, libraries)) or libraries if step.name[:1] == "_" else libraries
        )
        library = libraries[0] if libraries else before.library if before else ""
        # So are those of a tensor, and of a Function's ctx.
        is_array = self._paths.sort(hop.owner) is Sort.ARRAY and step.kind is Kind.ATTRIBUTE
        library = "" if is_array and step.name in inspecting.attributes(owner) else library
        names = (f"{m}.{inspecting.class_name(c)}" for m, c in zip(modules, classes, strict=True))
        return Place(step, library, owner=title_of(owner), classes=tuple(names))
