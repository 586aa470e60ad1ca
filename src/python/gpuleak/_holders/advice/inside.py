"""Finds the statement of a library that makes a link, as `stores` finds the user's."""

import ast
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from gpuleak._holders.advice.case import VARIABLES, Case, Route
from gpuleak._holders.advice.installed import Installed, file_of, package_of
from gpuleak._holders.advice.program import (
    Function,
    Program,
    first_line_of,
    name_of,
    parameters,
)
from gpuleak._holders.advice.stores import (
    Fit,
    Store,
    Stores,
    can_repeat,
    carrying,
    is_in_place,
    is_number,
    reads_itself,
    stores_of,
    variable_of,
)
from gpuleak._holders.steps import Kind, attribute

Node = ast.stmt | ast.expr

# A word that more of a package has than this is too common to go by.
_MOST_WIDE_CHARACTERS = 400_000
_MOST_GUESSES = 2  # Functions that store to an attribute of that name, on no known object.
_DROPS_GRAPH = ("detach", "data", "numpy")
_NO_GRAPH = ("no_grad", "inference_mode")


class Inside(NamedTuple):
    program: Installed
    node: Node
    store: Store | None = None
    stores: Stores = Stores()
    others: tuple[Node, ...] = ()  # The source does not show that it is not one of these.
    is_carried: bool = False  # It makes each value from the last.


def as_written(route: Route) -> Route:
    """Without the table inside a mapping, such as the `data` of a WeakKeyDictionary."""
    if len(route) > 2 and route[-1].step.is_folded and route[-2].step.kind is Kind.ATTRIBUTE:
        wrapper = route[-2]
        is_general = wrapper.library in (*sys.stdlib_module_names, "cachetools")
        is_general |= any(name.startswith("collections.User") for name in wrapper.classes)
        if is_general and any(".Mutable" in name or "WeakSet" in name for name in wrapper.classes):
            return (*route[:-2], route[-1]._replace(classes=wrapper.classes))
    return route


def last_named(route: Route) -> int:
    kinds = (*VARIABLES, Kind.ATTRIBUTE)
    return max((at for at, place in enumerate(route) if place.step.kind in kinds), default=-1)


def _files(route: Route) -> list[str]:
    modules = (name.rpartition(".")[0] for place in reversed(route) for name in place.classes)
    return [*(place.file for place in reversed(route)), *map(file_of, modules)]


def _views(users: Program, case: Case, word: str, is_wide: bool) -> Iterator[Installed]:
    """The files that the path and the stack name, then the rest of the likely packages.

    PyTorch is on every stack and under every model, so it comes last, and only for its own link.
    """
    installed, route = Installed.beside(users), as_written(case.growing)
    link = route[max(last_named(route), 0) :][:1]
    near = [*_files(link), case.code.file, *_files(route), *(file for file, _ in case.stack)]
    near = [path for path in near if package_of(path) != "torch"]
    installed.look_at(installed.having(near, word))
    yield installed
    lines = (re.findall(r"(?m)^\s*(?:from|import) .*", each.text) for each in users.sources())
    imported = sorted({name for each in lines for name in re.findall(r"\w+", " ".join(each))})
    for packages in (list(map(package_of, near)), imported) if is_wide else ():
        names = (name for name in dict.fromkeys(packages) if name not in ("", "torch"))
        sources = installed.having(installed.files_of(names), word)
        if 0 < sum(len(each.text) for each in sources) <= _MOST_WIDE_CHARACTERS:
            installed.look_at(sources)
            yield installed
    own = [*(_files(link) if link[0].library == "torch" else ()), case.code.file]
    installed.look_at(installed.having((each for each in own if package_of(each) == "torch"), word))
    yield installed


def locate(
    users: Program, case: Case, word: str, find: Callable[[Program], Sequence[Node]]
) -> Inside | None:
    """What `find` gives, in files that have the word."""
    for installed in _views(users, case, word, True):
        found = list(find(installed))
        if package_of(case.code.file) != "torch":  # PyTorch's own uses of its API are not meant.
            found = [node for node in found if package_of(installed.source(node).path) != "torch"]
        found = [node for node in found if is_on_stack(installed, case, node)] or found
        if found:
            return Inside(installed, found[0], others=tuple(found[1:]))
    return None


def as_decorated(route: Route) -> Route:
    """Without the variable in which a decorator's wrapper keeps its cache: that serves anyone."""
    kinds = [place.step.kind for place in route[-3:]]
    is_wrapped = kinds[1:] == [Kind.CLOSURE, Kind.CACHED] and kinds[0] is not Kind.CLOSURE
    return (*route[:-2], route[-1]) if is_wrapped and not route[-3].is_users else route


def find_store(users: Program, case: Case) -> Inside | None:
    route = as_written(case.back or case.growing)
    routes = dict.fromkeys((as_written(case.inner), as_decorated(route), route))
    return next(filter(None, (_store_for(users, case, each) for each in routes)), None)


def _store_for(users: Program, case: Case, route: Route) -> Inside | None:
    if last_named(route) < 0:
        return None
    piles_up = bool(case.cycle or case.is_chain or case.waste or route[-1].step.is_folded)
    place = route[last_named(route)]
    # Every job has such variables, and they are not worth reading a library for.
    if not piles_up and (place.step.kind is Kind.LOCAL or (case.is_weight and route[0].is_users)):
        return None
    if place.step.name == "grad" or (place.step.kind in VARIABLES and place.is_users):
        return None
    for each in _readings(route):
        name = each[last_named(each)].step.name
        is_wide = piles_up and place.step.kind in (Kind.ATTRIBUTE, Kind.GLOBAL)
        words = [(name, is_wide)] if name.isidentifier() else []
        words += [("setattr", False)] * (piles_up and place.step.kind is Kind.ATTRIBUTE)
        for word, wide in words:
            for installed in _views(users, replace(case, growing=route), word, wide):
                if found := _likeliest(installed, replace(case, growing=each)):
                    return found
    return None


def _readings(route: Route) -> Iterator[Route]:
    """As the library's own source would have it, to which no attribute is foreign."""
    at = last_named(route)
    place = route[at]._replace(library="")
    names = (name.rpartition(".")[2].lstrip("_") for name in place.classes)
    if mangled := next((name for name in names if place.step.name.startswith(f"_{name}__")), ""):
        place = place._replace(step=attribute(place.step.name[len(mangled) + 1 :]))
    yield (*route[:at], place, *route[at + 1 :])
    # The dict may be the attributes of an object, or of all the objects of a class.
    if len(route) > at + 1 and (field := route[at + 1].step).kind is Kind.FIELD and field.name:
        yield (*route[:at], place._replace(step=attribute(field.name)), *route[at + 2 :])


def _likeliest(installed: Installed, case: Case) -> Inside | None:
    route = case.growing
    if route[-1].step.kind is Kind.CACHED:
        return _cache(installed, route)
    stores = stores_of(installed, case)
    carried = carrying(installed, stores)
    is_attribute = route[-1].step.kind is Kind.ATTRIBUTE and not case.cycle and not case.is_chain

    def is_possible(store: Store) -> bool:
        if is_attribute and not can_repeat(installed, store.node):
            return False  # It only makes what something else fills.
        if store.fit is Fit.GUESS and package_of(installed.source(store.node).path) == "torch":
            return False
        if (
            case.waste == "graph"
            and not case.cycle
            and drops_graph(installed, store.node, store.value)
        ):
            return False
        return isinstance(installed.scope(store.node), Function)

    def rank(store: Store) -> tuple[object, ...]:
        function = installed.scope(store.node)
        is_given = isinstance(function, Function) and len(
            parameters(function)
        ) > installed.is_method(function)
        parts = list(ast.walk(store.value)) if store.value else []
        whole = [n for n in parts if not isinstance(installed.parent(n), ast.Attribute)]
        return (
            store.fit > Fit.GUESS,
            not _only_converts(store),
            store in carried,
            not (case.cycle and drops_graph(installed, store.node, store.value)),
            (case.code.name.rpartition(".")[2] or "?") in map(name_of, whole),
            is_on_stack(installed, case, store.node),
            # A constructor runs once for each object, so it does not make one grow.
            bool(case.cycle) or not is_in_constructor(installed, store),
            can_repeat(installed, store.node),
            is_given,
            bool(case.cycle) and any(map(installed.class_of_self, whole)),  # type: ignore[arg-type]
            store.fit,
        )

    found = list(filter(is_possible, stores.found))
    if not found:
        return _binding(installed, route) if case.cycle else None
    best = max(found, key=rank)
    is_vague = best.fit is Fit.GUESS and not is_on_stack(installed, case, best.node)
    if is_vague and len({installed.scope(store.node) for store in found}) > _MOST_GUESSES:
        return None
    others = (
        each.node for each in found if rank(each) == rank(best) and each.node is not best.node
    )
    return Inside(installed, best.node, best, stores, tuple(dict.fromkeys(others)), best in carried)


def _cache(installed: Installed, route: Route) -> Inside | None:
    """The decorator, or else the statement that wraps the function."""
    name = next((p.step.name for p in reversed(route) if p.step.name not in ("", "fget")), "")
    classes = {each.rpartition(".")[2] for place in route for each in place.classes}
    for node in installed.mentions(name):
        scope = installed.scope(node)
        if isinstance(scope, ast.ClassDef) and scope.name not in classes:
            continue
        caches = [d for d in getattr(node, "decorator_list", ()) if "cache" in ast.unparse(d)]
        if caches or isinstance(getattr(node, "ctx", None), ast.Store):
            return Inside(installed, caches[0] if caches else installed.statement(node))
    return None


def _binding(installed: Installed, route: Route) -> Inside | None:
    """For a variable that nothing assigns: a nested function's own name, or a parameter."""
    variable = variable_of(installed, route[-1]) if route[-1].step.kind in VARIABLES else None
    bound = installed.bound_in_scope(variable) if variable else []
    return Inside(installed, installed.statement(bound[0])) if bound else None


def is_on_stack(program: Program, case: Case, node: Node) -> bool:
    """Whether its function allocated the memory, or called what did."""
    function, path = program.scope(node), program.source(node).path
    if not isinstance(function, Function):
        return False
    lines = range(first_line_of(function), (function.end_lineno or 0) + 1)
    return any(file == path and line in lines for file, line in case.stack)


def is_in_constructor(program: Program, store: Store) -> bool:
    return name_of(program.scope(store.node)) == "__init__"


def _only_converts(store: Store) -> bool:
    """As `self.mean = self.mean.to(device)` does."""
    value = store.value
    while isinstance(value, ast.Call) and name_of(value.func) in ("to", "type", "type_as", "cuda"):
        value = getattr(value.func, "value", None)
    return value is not None and ast.unparse(value) == ast.unparse(store.target)


def drops_graph(program: Program, node: Node, value: ast.expr | None) -> bool:
    if name_of(getattr(value, "func", value or node)) in _DROPS_GRAPH:
        return True
    heads = [
        getattr(head, "context_expr", head)
        for above in program.within_scope(node)
        for head in (*getattr(above, "items", ()), *getattr(above, "decorator_list", ()))
    ]
    return any(name_of(getattr(head, "func", head)) in _NO_GRAPH for head in heads)


def emptying_method(inside: Inside) -> str:
    """A public method of the collection's owner that empties it, and only resets attributes."""
    program = inside.program
    for mention in filter(lambda each: _empties(program, each), inside.stores.mentions):
        method, owner = program.scope(mention), getattr(mention, "value", mention)
        if isinstance(method, ast.FunctionDef) and program.class_of_self(owner):
            is_plain = len(parameters(method)) == 1 and not method.decorator_list
            calls = [node for node in ast.walk(method) if isinstance(node, ast.Call)]
            only_resets = all(name_of(c.func) in ("clear", "list", "dict", "set") for c in calls)
            if is_plain and only_resets and not method.name.startswith("_"):
                return method.name
    return ""


def _empties(program: Program, mention: ast.expr) -> bool:
    above = program.parent(mention)
    if isinstance(above, ast.Assign) and mention in above.targets:
        return ast.unparse(above.value) in ("[]", "{}", "list()", "dict()", "set()")
    return name_of(above) == "clear"


def readers(inside: Inside) -> list[ast.expr]:
    """The library's mentions of a collection, other than those that fill, empty or name it."""
    program = inside.program
    filling = {program.statement(store.node) for store in inside.stores.found}
    return [
        each
        for each in inside.stores.mentions
        if isinstance(getattr(each, "ctx", None), ast.Load) and not _empties(program, each)
        if program.statement(each) not in filling
        and not isinstance(program.parent(each), ast.Assign)
    ]


def _changes(node: ast.AST) -> bool:
    if isinstance(node, ast.AugAssign):
        return not is_number(node.value)
    name = node.attr if isinstance(node, ast.Attribute) else ""
    return is_in_place(name) or name in ("append", "extend")


def is_memo(inside: Inside) -> bool:
    """Whether the function that fills it first looks whether it has the entry, is the only one to
    read it, and changes no entry, as one that keeps a sum for each key does."""
    program, function = inside.program, inside.program.scope(inside.node)
    stores = [each for each in inside.stores.found if program.scope(each.node) is function]
    if len(stores) > 1 or any(map(reads_itself, stores)) or any(map(_changes, ast.walk(function))):
        return False
    uses = readers(inside)
    parents = [program.parent(each) for each in uses]
    looks = any(isinstance(each, ast.Compare) or name_of(each) == "get" for each in parents)
    looks |= any(
        isinstance(above, ast.Try) for each in uses for above in program.within_scope(each)
    )
    return looks and all(program.scope(each) is function for each in uses)
