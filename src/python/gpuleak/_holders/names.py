"""Names the references that one object has to others."""

import collections
import functools
import gc
import re
import sys
import types
from _queue import SimpleQueue
from _thread import _local
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from gpuleak import _heap
from gpuleak._holders import inspecting
from gpuleak._holders.inspecting import entries, is_a
from gpuleak._holders.readers import address_of
from gpuleak._holders.roots import Origin, Root
from gpuleak._holders.snapshot import UNREADABLE, Snapshot
from gpuleak._holders.steps import ITEM, NATIVE, PLUMBING, Kind, Step, attribute, variable_steps
from gpuleak._holders.torch_reader import GRAD, OWN

CACHE: type = type(functools.lru_cache(len))
COLLECTIONS = (list, dict, set, frozenset, tuple, collections.deque, SimpleQueue)
GENERATORS = {
    id(types.GeneratorType): "gi",
    id(types.CoroutineType): "cr",
    id(types.AsyncGeneratorType): "ag",
}
HOOK_TABLE = "a table of hooks"

# A larger dict or tuple is a collection, whatever its keys.
_MOST_FIELDS = 24
_FIELD_NAME = re.compile(r"[A-Za-z_][A-Za-z_/ .]{0,39}")
_PLAIN_COLLECTIONS = {id(cls) for cls in COLLECTIONS if cls is not SimpleQueue}
_PLUMBING_TYPES = {id(t) for t in (dict, tuple, types.CellType, types.TracebackType, type(None))}
# Built-in properties that only return a stored reference.
_PROPERTIES = (
    (BaseException, ("__traceback__", "__cause__", "__context__", "args")),
    (types.BuiltinFunctionType, ("__self__",)),
    (type, ("__mro__", "__bases__")),
)

Named = Iterator[tuple[int, Step]]


def title_of(thing: Any) -> str:
    """What to call an object that no variable names."""
    if function := inspecting.function_of(thing):
        # Not its __qualname__ alone, which functools.wraps copies from another function.
        code = function.__code__
        is_own = function.__name__ == code.co_name
        return function.__qualname__ if is_own else inspecting.code_name(code)
    if type(thing) is types.FrameType:
        return f"{inspecting.code_name(thing.f_code)}()"
    if id(type(thing)) in GENERATORS:
        return f"{thing.__qualname__}()"
    if type(thing) is Root:
        return thing.title
    if is_a(thing, type):
        return f"class {inspecting.class_name(thing)}"
    return "tuple" if thing is None else inspecting.class_name(type(thing))


def title_step(thing: Any) -> Step:
    """A step that only names the object."""
    if type(thing) is Root and thing.origin is Origin.NATIVE:
        return NATIVE
    is_frame = type(thing) is types.FrameType or id(type(thing)) in GENERATORS
    if is_frame or (type(thing) is Root and thing.code):
        return Step(title_of(thing), Kind.FRAME)
    return Step(title_of(thing), Kind.CLASS if is_a(thing, type) else Kind.UNNAMED)


def _members(thing: Any) -> Named:
    for base in inspecting.mro(type(thing)):
        for name, member in list(inspecting.class_dict(base).items()):
            if type(member) is types.MemberDescriptorType and name != "__dict__":
                with suppress(AttributeError, TypeError):
                    yield id(member.__get__(thing)), attribute(member.__name__)
    for cls, names in _PROPERTIES:
        for name in names if is_a(thing, cls) else ():
            yield id(vars(cls)[name].__get__(thing)), attribute(name)


def _attributes(table: dict[Any, Any]) -> Named:
    for name, value in entries(table):
        yield id(value), attribute(name) if type(name) is str else ITEM


def _globals(namespace: dict[Any, Any]) -> Named:
    module = inspecting.text_or(namespace.get("__name__"), "?")
    # Of two names for one object, the public one.
    named = [(name, id(value)) for name, value in entries(namespace) if type(name) is str]
    for name, address in sorted(named, key=lambda pair: pair[0].startswith("_")):
        yield address, Step(f"{module}.{name}", Kind.GLOBAL, name)


def _function(function: types.FunctionType) -> Named:
    code = function.__code__
    yield id(function.__closure__), PLUMBING
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=False):
        with suppress(ValueError):
            yield id(cell.cell_contents), Step(f"closure variable {name}", Kind.CLOSURE, name)
    arguments = reversed(code.co_varnames[: code.co_argcount])
    defaults = list(zip(arguments, reversed(function.__defaults__ or ()), strict=False))
    for name, value in defaults + entries(function.__kwdefaults__ or {}):
        yield id(value), Step(f"default argument {name}", Kind.DEFAULT, name)


def _variables(frame: types.FrameType, owner: object) -> Named:
    cells = {
        id(cell): cell for cell in gc.get_referents(frame, owner) if is_a(cell, types.CellType)
    }
    yield from variable_steps(frame.f_code, _heap.variables(frame), cells)


def _fields(thing: Any) -> Named:
    if is_a(thing, dict) and dict.__len__(thing) <= _MOST_FIELDS:
        pairs = entries(thing)
        if all(type(key) is str and _FIELD_NAME.fullmatch(key) for key, _ in pairs):
            yield from ((id(value), Step(f"[{key!r}]", Kind.FIELD, key)) for key, value in pairs)
    elif is_a(thing, tuple) and tuple.__len__(thing) <= _MOST_FIELDS:
        names = inspecting.field_names(thing)
        for at, value in enumerate(tuple.__iter__(thing)):
            if type(names) is tuple and at < len(names) and type(names[at]) is str:
                yield id(value), attribute(names[at])
            else:
                yield id(value), Step(f"[{at}]", Kind.FIELD)


def _thread_local(thing: Any) -> Named:
    for by_thread in gc.get_referents(thing):
        for _, table in entries(by_thread) if type(by_thread) is dict else ():
            if type(table) is dict:
                yield from _attributes(table)


def _own_steps(snapshot: Snapshot, node: int, thing: Any) -> Named:
    if type(thing) is Root:
        yield from thing.steps
    elif node in snapshot.tiers or inspecting.is_namespace(thing):
        yield from _globals(thing)
    elif type(thing) is types.FunctionType:
        yield from _function(thing)
    elif type(thing) is types.FrameType:
        yield from _variables(thing, None)
    elif id(type(thing)) in GENERATORS:
        if frame := getattr(thing, GENERATORS[id(type(thing))] + "_frame"):
            yield id(frame), PLUMBING
            yield from _variables(frame, thing)
    elif is_a(thing, _local):
        yield from _thread_local(thing)
    elif is_a(thing, array := inspecting.loaded("numpy", "ndarray") or ()):
        yield id(vars(array)["base"].__get__(thing)), attribute("base")
    elif type(thing) is not types.TracebackType:  # Its frames name themselves.
        yield from _fields(thing)
        yield from _members(thing)
        if reader := snapshot.reader_of(thing):
            with suppress(*UNREADABLE):
                for text, target in reader.hidden(thing):
                    if text != OWN:  # Named as any object's attributes are.
                        yield address_of(target), _hidden_step(text)
            yield from ((at, _hidden_step(text)) for text, at in snapshot.pointers.get(node, ()))


def _hidden_step(text: str) -> Step:
    kind = Kind.INTERNAL if text.startswith(".") else Kind.UNNAMED
    return attribute("grad") if text == GRAD else Step(text, kind)


def _is_hook_table(thing: Any) -> bool:
    """As torch.utils.hooks.RemovableHandle fills one."""
    if not is_a(thing, dict) or dict.__len__(thing) > _MOST_FIELDS:
        return False
    return all(type(key) is int and callable(hook) for key, hook in entries(thing))


class Names:
    """The steps from one object to its children, and to theirs where the child is plumbing."""

    def __init__(self, snapshot: Snapshot, node: int) -> None:
        self._snapshot = snapshot
        self._node = node
        self._thing = snapshot.thing(node)
        self._steps: dict[int, Step] = {}
        self.aliases: dict[int, Step] = {}  # A second name for an address. Both are one edge.
        self._learn(_own_steps(snapshot, node, self._thing))
        self._has_read_attributes = type(self._thing) is Root
        # Every step from it is ITEM.
        self.has_only_items = id(type(self._thing)) in _PLAIN_COLLECTIONS and not self._steps

    def _learn(self, named: Named) -> None:
        for address, step in named:
            first = self._steps.setdefault(address, step)
            if first.kind is step.kind and first.text != step.text and step.name:
                self.aliases.setdefault(address, step)

    def step(self, source: int, child: int) -> Step:
        address = self._snapshot.address(child)
        if address not in self._steps and not self._has_read_attributes:
            # Only when needed, since asking for a __dict__ may create it.
            self._has_read_attributes = True
            table = inspecting.attributes(self._thing)
            self._learn(_attributes(table))
            self._steps.setdefault(id(type(self._thing)), attribute("__class__"))
            if table:
                self._steps.setdefault(id(table), PLUMBING)
        return self._steps.get(address) or self._unnamed(source, self._snapshot.thing(child))

    def _unnamed(self, source: int, child: Any) -> Step:
        owner = self._thing
        if is_a(owner, SimpleQueue) and source == self._node and sys.version_info < (3, 13):
            return PLUMBING  # Its list.
        if is_a(owner, COLLECTIONS) or is_a(owner, inspecting.loaded("numpy", "ndarray") or ()):
            return ITEM
        if type(owner) is CACHE:
            is_table = source == self._node and type(child) is dict
            return PLUMBING if is_table else Step("cache[*]", Kind.CACHED)
        if type(owner) is Root and owner.origin is Origin.NATIVE and child is not None:
            return Step(HOOK_TABLE, Kind.UNNAMED) if _is_hook_table(child) else title_step(child)
        if id(type(child)) in _PLUMBING_TYPES and not inspecting.is_namespace(child):
            return PLUMBING
        if inspecting.class_name(type(child)).startswith(("hamt", "_lru_list")):
            return PLUMBING
        return title_step(child)
