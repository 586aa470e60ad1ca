"""Says where the references that no object explains come from: frames, the interpreter, or C."""

import atexit
import contextvars
import enum
import os
import signal
import struct
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CellType, CodeType, FunctionType
from typing import Any

from gpuleak import _heap
from gpuleak._holders import inspecting
from gpuleak._holders.steps import PLUMBING, Kind, Step, variable_steps

RunningFrame = tuple[int, CodeType, list[int], list[int]]

# The interpreter's state keeps its exit handlers within this many bytes of its start.
_STATE_BYTES = 1 << 16
EXIT_ARGUMENTS = "a handler's arguments"


class Origin(enum.Enum):
    FRAME = enum.auto()
    THREAD = enum.auto()  # A frame of a thread that is neither the main one nor this one.
    GREENLET = enum.auto()  # A frame of one that has switched to another.
    EXIT_HANDLER = enum.auto()
    SIGNAL_HANDLER = enum.auto()
    CONTEXT = enum.auto()
    HANDLED_EXCEPTION = enum.auto()
    PYTEST = enum.auto()
    NATIVE = enum.auto()


class Tier(enum.IntEnum):
    """Paths from an earlier tier are preferred."""

    USER = 0
    LIBRARY = 1
    INCIDENTAL = 2  # Temporaries, and gpuleak's own frames.
    NATIVE = 3


@dataclass
class Root:
    origin: Origin
    tier: Tier
    title: str
    note: str = ""
    nodes: list[int] = field(default_factory=list)
    steps: list[tuple[int, Step]] = field(default_factory=list)  # To these addresses.
    code: CodeType | None = None  # Of a frame.
    in_pass: bool = False  # That runs within a call of a model.
    may_be_stale: bool = False  # A slot outlives its value, whose address another object may get.


def root_of(code: CodeType) -> Root:
    """For a frame that runs it."""
    path = code.co_filename
    tier = Tier.USER if inspecting.is_users_file(path) else Tier.LIBRARY
    tier = Tier.INCIDENTAL if inspecting.is_own_file(path) else tier
    title = f"{inspecting.code_name(code)}()"
    return Root(Origin.FRAME, tier, title, os.path.basename(path), code=code)


class Roots:
    """`unexplained` counts references by node. Each is taken by the first root that explains it."""

    def __init__(
        self,
        graph: _heap.Graph,
        unexplained: dict[int, int],
        running: list[RunningFrame],
        suspended: list[RunningFrame],
    ) -> None:
        self._frames = running + suspended
        self._oldest_thread = running[-1][0]
        self._greenlets = {frame[0] for frame in suspended}
        self._in_pass = {
            id(frame)
            for at, outer in enumerate(self._frames)
            if inspecting.calls_module(outer[1])
            for frame in self._frames[: at + 1]
            if frame[0] == outer[0]
        }
        self._graph = graph
        self._unexplained = unexplained
        self._by_address = {graph.address(node): node for node in unexplained}

    def find(self, namespaces: list[int]) -> list[Root]:
        """The last is the native one. It also has what only a slot that may be stale explains."""
        found = [
            *self._variables(self._frames),
            self._exit_handlers(),
            *self._signal_handlers(),
            self._handled_exceptions(),
            self._contexts(),
            self._pytest(namespaces),
        ]
        native = Root(Origin.NATIVE, Tier.NATIVE, "native", nodes=self._remaining())
        found += self._temporaries(self._frames)
        return [*(root for root in found if root.nodes), native]

    def _remaining(self) -> list[int]:
        return [node for node, count in self._unexplained.items() if count > 0]

    def _take(self, root: Root, address: int) -> int:
        node = self._by_address.get(address, 0)
        if not node or self._unexplained[node] <= 0:
            return 0
        self._unexplained[node] -= 1
        root.nodes.append(node)
        return node

    def _variables(self, frames: list[RunningFrame]) -> Iterator[Root]:
        nodes = dict(self._graph.find([address for frame in frames for address in frame[2]]))
        for frame in frames:
            _, code, addresses, _ = frame
            held = {address: nodes[address] for address in addresses if address in nodes}
            if not held:
                continue
            root = self._frame_root(frame)
            root.nodes = list(held.values())
            for address in addresses:
                if held.get(address) in self._unexplained:
                    self._unexplained[held[address]] -= 1
            things = {address: self._graph.object(node) for address, node in held.items()}
            cells = {address: cell for address, cell in things.items() if type(cell) is CellType}
            root.steps += variable_steps(code, addresses, cells)
            yield root

    def _temporaries(self, frames: list[RunningFrame]) -> Iterator[Root]:
        # A slot may be stale. So where native code holds others of its class, it has this one too.
        slots = {address for frame in frames for address in frame[3]}
        classes = [
            type(self._graph.object(node))
            for node in self._remaining()
            if self._graph.address(node) not in slots
        ]
        native = {id(cls) for cls in classes if inspecting.class_module(cls) != "builtins"}
        for frame in frames:
            nodes = {a: self._by_address[a] for a in frame[3] if a in self._by_address}
            addresses = [a for a in nodes if id(type(self._graph.object(nodes[a]))) not in native]
            if not addresses:
                continue
            root = self._frame_root(frame)
            root.tier, root.may_be_stale = Tier.INCIDENTAL, True
            for address in addresses:
                if self._take(root, address):
                    root.steps.append((address, Step("a temporary value", Kind.TEMPORARY)))
            yield root

    def _exit_handlers(self) -> Root:
        root = Root(Origin.EXIT_HANDLER, Tier.LIBRARY, "atexit")
        if sys.version_info < (3, 14):
            names: dict[int, str] = {}
            for function, *arguments in _exit_handler_addresses():
                self._take(root, function)
                for address in arguments:
                    if self._take(root, address):
                        names = names or _function_names()
                        step = Step(EXIT_ARGUMENTS, Kind.ENTRY, names.get(function, ""))
                        root.steps.append((address, step))
            return root
        for node in self._remaining():
            handlers = self._graph.object(node)
            if _is_exit_handler_list(handlers):
                self._take(root, id(handlers))
                for handler, *parts in handlers:
                    function = inspecting.function_of(handler)
                    step = Step(
                        EXIT_ARGUMENTS, Kind.ENTRY, function.__qualname__ if function else ""
                    )
                    root.steps += [(id(part), step) for part in parts]
                root.steps.append((id(handlers), PLUMBING))
        return root

    def _signal_handlers(self) -> Iterator[Root]:
        for number in signal.Signals:
            address = _heap.signal_handler(number)
            if address in self._by_address:
                root = Root(Origin.SIGNAL_HANDLER, Tier.LIBRARY, f"the handler of {number.name}")
                self._take(root, address)
                yield root

    def _handled_exceptions(self) -> Root:
        root = Root(Origin.HANDLED_EXCEPTION, Tier.LIBRARY, "the exception being handled")
        by_thread: dict[int, Any] = sys._current_exceptions()  # Tuples before Python 3.12.
        for handled in by_thread.values():
            for part in handled[1:] if type(handled) is tuple else (handled,):
                self._take(root, id(part))
        return root

    def _contexts(self) -> Root:
        root = Root(Origin.CONTEXT, Tier.LIBRARY, "contextvars")
        for node in self._remaining():
            context = self._graph.object(node)
            if type(context) is contextvars.Context:
                self._take(root, id(context))
                root.steps.append((id(context), PLUMBING))
                for variable, value in context.items():
                    name = inspecting.text_or(variable.name, "?")
                    root.steps.append((id(value), Step(f"ContextVar({name!r})", Kind.ENTRY, name)))
        return root

    def _pytest(self, namespaces: list[int]) -> Root:
        """It lives as long as a module that it has imported, by way of that one's __loader__."""
        root = Root(Origin.PYTEST, Tier.LIBRARY, "pytest")
        hook = inspecting.loaded("_pytest.assertion.rewrite", "AssertionRewritingHook")
        loaders = (self._graph.object(node).get("__loader__") for node in namespaces if hook)
        if found := next((loader for loader in loaders if type(loader) is hook), None):
            config = inspecting.attributes(found).get("config")
            manager = inspecting.attributes(config).get("pluginmanager")
            session = inspecting.attributes(manager).get("_name2plugin", {}).get("session")
            root.nodes = [node for _, node in self._graph.find([id(session), id(config)])]
        return root

    def _frame_root(self, frame: RunningFrame) -> Root:
        runner, code, _, _ = frame
        root = root_of(code)
        root.in_pass = id(frame) in self._in_pass
        if runner in self._greenlets:
            root.origin = Origin.GREENLET
            root.note += ", waiting in a greenlet"
        elif name := self._name_of_other_thread(runner):
            root.origin = Origin.THREAD
            root.note += f", running in thread {name}"
        return root

    def _name_of_other_thread(self, ident: int) -> str | None:
        """None for the main thread and this one."""
        threads = inspecting.loaded("threading", "_active")
        if not threads or ident == _heap.thread_id():
            return None
        if ident not in threads:  # Under gevent none is, as they are listed by their greenlets.
            return None if ident == self._oldest_thread else "?"
        if threads[ident] is inspecting.loaded("threading", "_main_thread"):
            return None
        return inspecting.text_or(inspecting.attributes(threads[ident]).get("_name"), "?") or "?"


def _function_names() -> dict[int, str]:
    """By address, of the functions that modules and the user's classes have."""
    tables = [inspecting.attributes(module) for module in list(sys.modules.values())]
    names = {}
    for table in tables:
        for _, value in inspecting.entries(table):
            if type(value) is FunctionType:
                names[id(value)] = value.__qualname__
            elif type(value) is type and inspecting.is_users_module(inspecting.class_module(value)):
                members = inspecting.class_dict(value).values()
                names |= {id(f): f.__qualname__ for f in list(members) if type(f) is FunctionType}
    return names


def _is_exit_handler_list(thing: object) -> bool:
    return (
        type(thing) is list
        and len(thing) == atexit._ncallbacks()
        and all(type(h) is tuple and len(h) == 3 and type(h[1]) is tuple for h in thing)
    )


def _exit_handler_addresses() -> Iterator[tuple[int, ...]]:
    """Function, arguments and keywords of each handler, before Python 3.14.

    No API lists them, and their place in the interpreter's state varies. So this looks for the
    array's address, length and capacity side by side. What it finds is only ever compared with the
    addresses of known objects, so a false match does no harm.
    """
    count = atexit._ncallbacks()
    state = _heap.peek(_heap.interpreter_address(), _STATE_BYTES) if count else b""
    at = 0
    while 0 < (at := state.find(struct.pack("i", count), at + 1)) <= len(state) - 8:
        if at % 8:
            continue
        array, _, capacity = struct.unpack_from("Pii", state, at - 8)
        slots = _heap.peek(array, 8 * count) if count <= capacity and capacity % 16 == 0 else b""
        for (slot,) in struct.iter_unpack("P", slots if len(slots) == 8 * count else b""):
            if len(handler := _heap.peek(slot, 24)) == 24:
                yield struct.unpack("3P", handler)
