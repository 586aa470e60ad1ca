"""Asks the source about a holder's path, and remembers the answers from search to search."""

import ast
from collections.abc import Callable
from typing import NamedTuple

from gpuleak._holders import inspecting
from gpuleak._holders.advice.case import VARIABLES, Place, Route
from gpuleak._holders.advice.cells import NOTEBOOK
from gpuleak._holders.advice.program import UnsureError, first_line_of, name_of
from gpuleak._holders.advice.stores import Fit, variable_of
from gpuleak._holders.results import Stack
from gpuleak._holders.steps import Kind
from gpuleak._holders.usage.flow import Flow, Keys, Reads, Value, Wildcard
from gpuleak._holders.usage.items import Items
from gpuleak._holders.usage.mentions import Owner, fit_of
from gpuleak._holders.usage.regrowth import is_regrown, is_set_from_itself
from gpuleak._holders.usage.sources import Sources

_COLLECTING = ("list", "tuple", "sorted", "dict", "set", "deque")
_MOST_REMEMBERED = 4096


class Usage(NamedTuple):
    reads: Reads = Reads.UNKNOWN
    is_regrown: bool = False


# With the number of the user's modules at the time, since one more may have a reader.
_remembered: dict[tuple[object, ...], tuple[Usage, int]] = {}


def _keys(places: Route) -> Keys | None:
    keys: list[object] = []
    for place in places:
        if place.step.kind is Kind.FIELD:
            keys.append(place.step.name or int(place.step.text[1:-1]))
        elif place.step.kind is Kind.ITEM:
            keys.append(Wildcard.VALUE if "builtins.dict" in place.classes else Wildcard.ITEM)
        else:
            return None
    return tuple(keys)


def _class_files(place: Place) -> list[str]:
    modules = (name.rpartition(".")[0] for name in place.classes)
    return [inspecting.text_or(inspecting.loaded(module, "__file__"), "") for module in modules]


class Questions:
    """For one search: it keeps syntax trees."""

    def __init__(self) -> None:
        self._sources = Sources()
        self._nearest = Sources(has_users_files=False)

    def usage(self, route: Route, items: Items, stack: Callable[[], Stack]) -> Usage:
        """Of the route's end. `stack` gives where some of its memory was allocated."""
        is_collection = route[-1].step.kind is Kind.ITEM
        places = route[:-1] if is_collection else route
        named = [at for at, p in enumerate(places) if p.step.kind in (*VARIABLES, Kind.ATTRIBUTE)]
        keys = _keys(places[named[-1] + 1 if named else 1 :])
        if keys is None or not (named or is_collection):
            return Usage()
        question = (route, items, *(() if named else stack()))
        count = self._sources.users_file_count
        usage, earlier = _remembered.get(question, (None, 0))
        if usage and (earlier == count or usage.reads is Reads.ALL):
            return usage
        had_room = self._sources.is_unused
        start = places[: named[-1] + 1] if named else places[:1]
        usage = _answer(self._sources, start, keys, route, items, stack())
        if usage.reads is Reads.UNKNOWN and self._sources.ran_out:
            # In a large program, the holder's own files can still show a reader.
            nearest = _answer(self._nearest, start, keys, route, items, stack())
            if nearest.reads is Reads.ALL:
                usage = nearest
            elif not had_room:  # Other holders' files took it, and will not in the next search.
                return usage
        if not self._sources.is_notebook:  # Its next cell may have a reader.
            if len(_remembered) >= _MOST_REMEMBERED:
                _remembered.clear()
            _remembered[question] = usage, count
        return usage

    def calls_on_owner(self, route: Route, methods: tuple[str, ...]) -> list[ast.Call] | None:
        """Their calls on the owner of the route's last attribute. None if the source cannot say."""
        sources = self._sources
        try:
            owner = _owner(sources, route)
            return [
                call
                for name in methods
                for call in sources.calls(name)
                if isinstance(call.func, ast.Attribute)
                and fit_of(sources, call.func.value, owner) is Fit.EXACT
            ]
        except (UnsureError, RecursionError):
            return None


def _owner(sources: Sources, route: Route) -> Owner:
    """Of the attribute at its end."""
    before = route[-2] if len(route) > 1 else None
    is_variable = before is not None and before.step.kind in VARIABLES and before.is_users
    return Owner(
        frozenset(name.rpartition(".")[2] for name in route[-1].classes),
        before.step.name if before else "",
        variable_of(sources, before) if before and is_variable else None,
    )


def _answer(
    sources: Sources, start: Route, keys: Keys, route: Route, items: Items, stack: Stack
) -> Usage:
    last = start[-1]
    is_attribute = last.step.kind is Kind.ATTRIBUTE
    try:
        if is_attribute:
            sources.include(file for place in start for file in (place.file, *_class_files(place)))
            sources.include(file for file, _ in stack)
        else:
            sources.include([last.file])
        flow = _follow(sources, start, keys, route, items, stack)
        reads = flow.conclude()
        regrown = is_regrown(sources, flow.targets) or (
            is_attribute and is_set_from_itself(sources, last.step.name)
        )
    except (UnsureError, RecursionError):
        return Usage()
    libraries = [f for f in flow.exposed_in if f != NOTEBOOK and not inspecting.is_users_file(f)]
    if reads < Reads.UNKNOWN and libraries:
        try:
            wider = sources.with_packages_of(libraries)
            reads = _follow(wider, start, keys, route, items, stack).conclude()
        except (UnsureError, RecursionError):
            reads = Reads.UNKNOWN
    return Usage(reads, regrown)


def _follow(
    sources: Sources, start: Route, keys: Keys, route: Route, items: Items, stack: Stack
) -> Flow:
    last, value = start[-1], Value(keys)
    key = next((key for key in reversed(keys) if isinstance(key, str)), "")
    flow = Flow(sources, items, is_shared=route[-1].step.kind is Kind.ITEM, key=key)
    if last.step.kind is Kind.ATTRIBUTE:
        if last.step.name.isidentifier():
            flow.follow_attribute(_as_written(last), _owner(sources, start), value)
    elif last.step.kind not in VARIABLES:
        for node in _builders(sources, last, stack)[:1]:
            flow.follow_expression(node, value)
    elif variable := variable_of(sources, last):
        flow.follow_variable(variable, value, is_own=last.step.kind is Kind.DEFAULT)
    return flow


def _as_written(place: Place) -> str:
    """Python puts the class's name before one that starts with two underscores."""
    name = place.step.name
    for cls in place.classes:
        prefix = "_" + cls.rpartition(".")[2].lstrip("_")
        if name.startswith(prefix + "__"):
            return name.removeprefix(prefix)
    return name


def _builders(sources: Sources, place: Place, stack: Stack) -> list[ast.expr]:
    """The expressions on the stack that may be building a collection with no name, outermost first.

    A comprehension's is a temporary of its frame. Only native code refers to that of list().
    """
    is_temporary = place.step.kind is Kind.TEMPORARY
    found: list[ast.expr] = []
    for file, line in stack:
        if file != place.file if is_temporary else "/torch/" in file:
            continue
        statement = sources.statement_at(file, line)
        line += sources.offset_of(file)
        here = []
        for node in ast.walk(statement) if statement else ():
            if is_temporary:
                builds = isinstance(node, ast.ListComp | ast.DictComp | ast.SetComp)
            else:
                builds = isinstance(node, ast.Call) and name_of(node.func) in _COLLECTING
            if (
                builds
                and isinstance(node, ast.expr)
                and node.lineno <= line <= (node.end_lineno or 0)
            ):
                here.append(node)
        found += [node for node in here if not is_temporary or _is_in_frame(sources, node, place)][
            :1
        ]
    # Of several on one stack, nothing says which has this collection.
    return found if len(set(found)) == 1 else []


def _is_in_frame(sources: Sources, node: ast.expr, place: Place) -> bool:
    line, scope = place.line + sources.offset_of(place.file), sources.scope(node)
    if place.owner.endswith("comp>()"):  # Before Python 3.12, it has a frame of its own.
        return node.lineno == line
    return not isinstance(scope, ast.stmt | ast.expr) or first_line_of(scope) == line
