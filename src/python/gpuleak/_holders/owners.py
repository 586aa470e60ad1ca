"""Infers which Python object owns a block that native code took from the driver.

An object that holds the block's address is a candidate. Logs and views hold addresses too, so it
takes two of three signs: it is the `self` that asked for the block, it has a way to release things,
and the address is an attribute of its own rather than an item in one of its collections.

Where only an opaque handle is held, the owner is the `self` of the allocating call, provided that
the blocks of that call's stack have come, and stayed, with their own such objects.
"""

import collections
import enum
import itertools
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from gpuleak import _heap
from gpuleak._holders import inspecting
from gpuleak._holders.inspecting import is_a
from gpuleak._holders.results import NativeBlock

_RELEASE_METHODS = ("close", "destroy", "free", "release", "dispose", "deallocate")
_COLLECTIONS = (list, tuple, dict, set, frozenset, collections.deque)
# Classes whose instances stand for a pointer, and those that wrap a C++ object.
_POINTERS = {"_CData", "PyCapsule", "_CDataBase"}
_WRAPPERS = {"pybind11_object", "nb_type", "nb_type_0", "SwigPyObject"}
_ENOUGH_SIGNS = 2
_DEEPEST = 3
# A value that more objects refer to is no one's own.
_MOST_REFERRERS = 64


class Evidence(enum.Enum):
    """The values are those of a finding's `inferred_from`."""

    ADDRESS = "address"
    SELF = "self"
    IPC = "ipc"


class Owner(NamedTuple):
    node: int
    evidence: Evidence
    name: str  # Of its class.
    method: str  # That releases what it has, or empty.
    has_finalizer: bool


def _class_names(cls: type) -> set[str]:
    return {inspecting.class_name(base) for base in (*inspecting.mro(cls), type(cls))}


def _release_method(cls: type) -> str:
    found = ((name, inspecting.class_attribute(cls, name)) for name in _RELEASE_METHODS)
    return next((name for name, method in found if callable(method)), "")


def _finalized() -> set[int]:
    """The objects that were given to weakref.finalize."""
    finalize = inspecting.loaded("weakref", "finalize")
    registry = inspecting.class_attribute(finalize, "_registry") if finalize else {}
    return {id(info.weakref()) for _, info in inspecting.entries(registry)}


class Owners:
    """Use it after the graph's scan, and before it is linked."""

    def __init__(self, graph: _heap.Graph, check_time: Callable[[], None]) -> None:
        self._graph = graph
        self._check_time = check_time
        self._finalized = _finalized()
        self._holding: dict[int, list[int]] = {}  # For an address, the nodes that hold it.
        self._nodes: dict[tuple[int, int], int] = {}  # By the addresses of object and type.
        self._compiled: set[int] = set()  # The nodes that are compiled objects with an address.
        self._methods: dict[int, str] = {}
        for node, addresses in graph.suspects():
            thing = graph.object(node)
            self._nodes[id(thing), id(type(thing))] = node
            for address in addresses:
                self._holding.setdefault(address, []).append(node)
            if addresses and not self._is_pointer(thing):
                self._compiled.add(node)

    def find(self, blocks: Sequence[NativeBlock]) -> dict[int, Owner]:
        """By the blocks' addresses."""
        owners: dict[int, Owner] = {}
        by_site: dict[int, list[NativeBlock]] = {}
        disputed = set()
        for block in blocks:
            self._check_time()
            by_site.setdefault(block.site, []).append(block)
            best = self._best_holders(block)
            if len(best) == 1:
                owners[block.address] = self._owner(best[0], Evidence.ADDRESS)
            elif best:
                disputed.add(block.address)
        for alike in by_site.values():
            self._check_time()
            for block, node in self._lasting_selves(alike):
                if block.address not in owners and block.address not in disputed:
                    owners[block.address] = self._owner(node, Evidence.SELF)
        return owners

    def _owner(self, node: int, evidence: Evidence) -> Owner:
        cls = type(self._graph.object(node))
        name = inspecting.class_name(cls)
        return Owner(node, evidence, name, self._method(cls), self._has_finalizer(node))

    def _method(self, cls: type) -> str:
        if id(cls) not in self._methods:
            self._methods[id(cls)] = _release_method(cls)
        return self._methods[id(cls)]

    def _has_finalizer(self, node: int) -> bool:
        thing = self._graph.object(node)
        return (
            node in self._compiled
            or id(thing) in self._finalized
            or inspecting.class_attribute(type(thing), "__del__") is not None
        )

    def _can_release(self, node: int) -> bool:
        return bool(self._method(type(self._graph.object(node)))) or self._has_finalizer(node)

    def _is_pointer(self, thing: object) -> bool:
        """Whether it is a mere number, which leaves the owning to whoever has it."""
        cls = type(thing)
        if self._method(cls) or inspecting.class_attribute(cls, "__del__") is not None:
            return False
        is_number = inspecting.class_attribute(cls, "__int__") is not None
        return is_number or not _POINTERS.isdisjoint(_class_names(cls))

    def _objects_above(self, start: int) -> Iterator[tuple[int, bool]]:
        """Those that have it in an attribute, each with whether it is the attribute itself."""
        graph = self._graph
        level = [start]
        for depth in range(_DEEPEST + 1):
            above = []
            for node in level[:_MOST_REFERRERS]:
                for referrer in graph.referrers(node, _MOST_REFERRERS):
                    thing, inner = graph.object(referrer), graph.object(node)
                    if is_a(thing, _COLLECTIONS):
                        above.append(referrer)
                    elif self._is_instance(thing):
                        is_table = depth == 1 and type(inner) is dict
                        is_table = is_table and inspecting.attributes(thing) is inner
                        yield referrer, depth == 0 or is_table
            level = above

    def _is_instance(self, thing: Any) -> bool:
        if thing is None or is_a(thing, (type, types.ModuleType)):
            return False
        return inspecting.class_module(type(thing)) != "builtins"

    def _best_holders(self, block: NativeBlock) -> list[int]:
        is_direct: dict[int, bool] = {}
        for node in self._holding.get(block.address, ()):
            above = [(node, True)] if node in self._compiled else self._objects_above(node)
            for holder, directly in above:
                is_direct[holder] = directly or is_direct.get(holder, False)
        asker = self._nodes.get(block.selves[0]) if block.selves else None
        signs = {
            node: directly + (node == asker) + self._can_release(node)
            for node, directly in is_direct.items()
            # One that has freed its block may still have the address, which was given out again.
            if node == asker or self._graph.address(node) != block.former_self
        }
        most = max([_ENOUGH_SIGNS, *signs.values()])
        best = [node for node in signs if signs[node] == most]
        if len(best) < 2:
            return best
        # One that refers to another is a wrapper or a view of it, and no rival.
        outer = {above for node in best for above, _ in self._objects_above(node) if above != node}
        return [node for node in best if node not in outer] or best

    def _lasting_selves(self, blocks: list[NativeBlock]) -> list[tuple[NativeBlock, int]]:
        """For the blocks of one stack, the innermost `self` that fits them all."""
        blocks = sorted(blocks, key=lambda block: block.order)
        for depth in range(min(len(block.selves) for block in blocks)):
            nodes = [self._nodes.get(block.selves[depth], 0) for block in blocks]
            # A dead object's address may have gone to a later one. Then that seems to have come
            # back for more in another run, or after others, as does one that only passes by.
            turns = itertools.groupby(zip(nodes, (block.run for block in blocks), strict=True))
            distinct = set(nodes)
            have_lasted = all(nodes) and 1 < len(distinct) == len(list(turns))
            if have_lasted and all(self._can_release(n) or self._has_handle(n) for n in distinct):
                return list(zip(blocks, nodes, strict=True))
        return []

    def _has_handle(self, node: int) -> bool:
        thing = self._graph.object(node)
        values = [thing, *(value for _, value in inspecting.entries(inspecting.attributes(thing)))]
        return any((_POINTERS | _WRAPPERS) & _class_names(type(value)) for value in values)
