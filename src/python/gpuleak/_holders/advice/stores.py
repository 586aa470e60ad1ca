"""Finds the statements that make a link, by following its last variable or attribute through the
source: into aliases, into helpers that it is passed to, and out of functions that return it."""

import ast
import enum
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpuleak._holders.advice.case import VARIABLES, Case, Place, Route
from gpuleak._holders.advice.program import (
    Function,
    Program,
    UnsureError,
    Variable,
    is_written,
    name_of,
)
from gpuleak._holders.steps import Kind

# Methods of collections, with the position of the argument that they store.
ADDS_ONE = {"append": 0, "appendleft": 0, "add": 0, "put": 0, "put_nowait": 0}
ADDS_ONE |= {"insert": 1, "setdefault": 1}
ADDS_MANY = ("extend", "extendleft", "update")

_NUMBER_FUNCTIONS = ("float", "int", "len", "str", "repr", "bool")
_NUMBER_METHODS = ("item", "tolist", "size", "numel")
_REDUCES = ("sum", "mean", "stack", "cat")
_MOST_EXPRESSIONS = 5000


class Fit(enum.IntEnum):
    """How surely an expression stands for the object on the path."""

    NONE = 0
    GUESS = 1  # Only the attribute's name agrees.
    SHARED = 2  # It does, but at other times for other objects.
    EXACT = 3


class Store(NamedTuple):
    node: ast.stmt | ast.expr  # The assignment or call.
    target: ast.expr  # The variable, attribute or collection, as it is written there.
    value: ast.expr | None  # None for a loop's variable, or one part of an unpacked value.
    fit: Fit
    is_many: bool = False  # The value is a collection of what is stored.
    written: ast.expr | None = None  # What is assigned to, if that makes the link by itself.
    is_in_place: bool = False  # It writes into the tensor that the link holds.


class Stores(NamedTuple):
    found: tuple[Store, ...] = ()
    mentions: tuple[ast.expr, ...] = ()  # All that stands for the collection or variable.
    ends: tuple[tuple[ast.expr, Fit], ...] = ()  # All that stands for what the link holds.


def is_number(node: ast.AST) -> bool:
    """Whether it plainly is no tensor, and holds none."""
    if isinstance(node, ast.BinOp):
        return is_number(node.left) and is_number(node.right)
    if isinstance(node, ast.UnaryOp):
        return is_number(node.operand)
    if isinstance(node, ast.Call):
        is_rounded = name_of(node.func) == "round" and bool(node.args) and is_number(node.args[0])
        names = _NUMBER_FUNCTIONS if isinstance(node.func, ast.Name) else _NUMBER_METHODS
        return is_rounded or name_of(node.func) in names
    if isinstance(node, ast.Subscript):
        return name_of(node.value) == "shape"
    if isinstance(node, ast.List | ast.Tuple | ast.Set):
        return all(map(is_number, node.elts))
    if isinstance(node, ast.Dict):
        return all(map(is_number, node.values))
    return isinstance(node, ast.Constant | ast.JoinedStr)


def _is_none(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and node.value is None


def variable_of(program: Program, place: Place) -> Variable | None:
    scope = program.function_at(place.file, place.line) if place.line else program.tree(place.file)
    return program.resolve(scope, place.step.name) if scope else None


def assigned(program: Program, target: ast.AST) -> ast.expr | None:
    """The value that an assignment gives this target, where it is written out."""
    above = program.parent(target)
    if isinstance(above, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.NamedExpr):
        return above.value
    if isinstance(above, ast.Tuple | ast.List):
        values = assigned(program, above)
        if isinstance(values, ast.Tuple | ast.List) and len(values.elts) == len(above.elts):
            is_spread = any(isinstance(e, ast.Starred) for e in (*values.elts, *above.elts))
            return None if is_spread else values.elts[above.elts.index(target)]  # type: ignore[arg-type]
    return None


def returns(program: Program, function: Function) -> list[ast.expr]:
    found = (node for node in ast.walk(function) if isinstance(node, ast.Return))
    return [node.value for node in found if node.value and program.scope(node) is function]


def find_stores(program: Program, route: Route, has_numbers: bool = False) -> Stores:
    named = [at for at, p in enumerate(route) if p.step.kind in (*VARIABLES, Kind.ATTRIBUTE)]
    if not named or not route[named[-1]].step.name.replace("*", "_").isidentifier():
        return Stores()
    if any(p.step.kind not in (Kind.ITEM, Kind.FIELD) for p in route[named[-1] + 1 :]):
        return Stores()
    return _Follower(program, route).run(named[-1], has_numbers)


def stores_of(program: Program, case: Case) -> Stores:
    """With those that keep adding to a tensor's graph, as `losses[step] = loss` does."""
    stores = find_stores(program, case.growing, case.has_numbers)
    if case.waste != "graph" or case.target != "array":
        return stores
    known = {store.node for store in stores.found}
    writes = [
        store._replace(target=end)
        for end, fit in stores.ends
        for name in (end, *_other_names(program, end))
        for store in _writes_into(program, name, fit)
        if store.node not in known
    ]
    gathering = carrying(program, Stores((*stores.found, *writes)))
    return stores._replace(found=(*stores.found, *(s for s in gathering if s.is_in_place)))


def writes_into_result(program: Program, statement: ast.stmt | None) -> list[Store]:
    """The in-place writes to the tensor that this statement makes, also in a helper."""
    targets = [each for each in getattr(statement, "targets", ()) if isinstance(each, ast.Name)]
    uses = [use for each in targets for use in program.uses(program.variable(each))]
    names = [name for use in uses for name in (use, *_other_names(program, use))]
    return [store for name in names for store in _writes_into(program, name, Fit.EXACT)]


def _other_names(program: Program, tensor: ast.expr) -> list[ast.expr]:
    """The mentions of a variable that is given it and nothing else, or of a helper's parameter."""
    above, names = program.parent(tensor), list[ast.AST | None]()
    if isinstance(above, ast.Assign) and above.value is tensor:
        names += above.targets
    elif isinstance(above, ast.Call) and tensor in above.args:
        names += [program.arguments(above, each).get(tensor) for each in program.callees(above)]
    variables = [program.variable(each) for each in names if isinstance(each, ast.Name | ast.arg)]
    return [
        use
        for variable in variables
        if sum(not _adds_to(program, each) for each in program.bindings(variable)) == 1
        for use in program.uses(variable)
    ]


def _adds_to(program: Program, node: ast.AST) -> bool:
    return is_written(node) and isinstance(program.parent(node), ast.AugAssign)


def _writes_into(program: Program, tensor: ast.expr, fit: Fit) -> Iterator[Store]:
    node, above = tensor, program.parent(tensor)
    if isinstance(above, ast.AugAssign) and above.target is tensor and not is_number(above.value):
        yield Store(above, tensor, above.value, fit, is_in_place=True)
    if isinstance(above, ast.Subscript) and above.value is tensor and is_written(above):
        value = assigned(program, above)
        if not (value and is_number(value)):
            yield Store(program.statement(above), tensor, value, fit, is_in_place=True)
    while isinstance(above, ast.Attribute) and is_in_place(above.attr):
        call = program.parent(above)
        if not isinstance(call, ast.Call) or above.value is not node:
            break
        if not all(map(is_number, call.args)):
            value = call.args[0] if len(call.args) == 1 else None
            yield Store(call, tensor, value, fit, is_in_place=True)
        node, above = call, program.parent(call)


def is_in_place(method: str) -> bool:
    return method.endswith("_") and not method.endswith("__")


class _Follower:
    """An expression at depth N stands for what the first N places of the route lead to."""

    def __init__(self, program: Program, route: Route) -> None:
        self._program = program
        self._route = route
        self._fits: dict[tuple[ast.expr, int], Fit] = {}
        self._pending: list[tuple[ast.expr, int, Fit]] = []
        self._stores: dict[tuple[ast.AST, ast.AST | None], Store] = {}

    def run(self, anchor: int, has_numbers: bool) -> Stores:
        place = self._route[anchor]
        if place.step.kind is Kind.ATTRIBUTE:
            for each in self._program.attributes(place.step.name):
                self._add([each], anchor + 1, self._owner_fit(each.value, anchor))
            self._by_name(anchor)
        elif variable := variable_of(self._program, place):
            self._add(self._program.uses(variable), anchor + 1, Fit.EXACT)
        for node, depth, fit in self._pending:
            if len(self._pending) > _MOST_EXPRESSIONS:
                raise UnsureError
            if is_written(node):
                self._written(node, depth, fit)
            if depth < len(self._route):
                self._read(node, depth, fit)
        is_empty = _is_none if has_numbers else is_number
        found = [s for s in self._stores.values() if not (s.value and is_empty(s.value))]
        found = [store for store in found if store.fit > Fit.GUESS] or found
        found.sort(key=lambda store: store.node.lineno)
        ends = [(node, fit) for (node, at), fit in self._fits.items() if at == len(self._route)]
        mentions = dict.fromkeys(node for node, _ in self._fits)
        return Stores(tuple(found), tuple(mentions), tuple(ends))

    def _by_name(self, anchor: int) -> None:
        """Calls that are given the attribute's name, or work it out."""
        program, name = self._program, self._route[anchor].step.name
        for function in ("setattr", "getattr", "register_buffer"):
            for mention in program.seen(function):
                call = program.parent(mention)
                if not isinstance(call, ast.Call) or call.func is not mention:
                    continue
                given = (
                    [mention.value, *call.args] if isinstance(mention, ast.Attribute) else call.args
                )
                if len(given) < 2 + (function != "getattr"):
                    continue
                fit = min(self._owner_fit(given[0], anchor), _name_fit(given[1], name))
                if fit and function == "getattr":
                    self._add([call], anchor + 1, fit)
                elif fit and anchor + 1 == len(self._route) and can_repeat(program, call):
                    target = ast.copy_location(ast.Attribute(given[0], name, ast.Load()), call)
                    self._store(Store(call, target, given[2], fit))

    def _add(self, nodes: Sequence[ast.expr], depth: int, fit: Fit) -> None:
        for node in nodes:
            if fit > self._fits.get((node, depth), Fit.NONE):
                self._fits[node, depth] = fit
                self._pending.append((node, depth, fit))

    def _store(self, store: Store) -> None:
        earlier = self._stores.get((store.node, store.value))
        if earlier is None or earlier.fit < store.fit:
            self._stores[store.node, store.value] = store

    def _owner_fit(self, owner: ast.expr, at: int) -> Fit:
        place = self._route[at]
        classes = [name.rpartition(".")[2] for name in place.classes]
        if cls := self._program.class_of_self(owner):
            return Fit.EXACT if cls.name in classes else Fit.NONE
        before = self._route[at - 1].step if at else None
        if name_of(owner) in classes or (before and before.name and name_of(owner) == before.name):
            return Fit.EXACT
        if isinstance(owner, ast.Name) and before and before.kind is Kind.GLOBAL:
            if isinstance(self._program.variable(owner).scope, ast.Module):
                return Fit.NONE  # Another global.
            return Fit.GUESS
        return Fit.GUESS if place.is_users else Fit.NONE

    def _alias(self, node: ast.AST, depth: int, fit: Fit) -> None:
        """Another name for the same object."""
        if isinstance(node, ast.Name | ast.arg):
            variable = self._program.variable(node)
            if len(self._program.bindings(variable)) > 1:
                fit = min(fit, Fit.SHARED)
            self._add(self._program.uses(variable), depth, fit)
        elif isinstance(node, ast.Attribute):
            cls = self._program.class_of_self(node.value)
            for other in self._program.attributes(node.attr):
                others = self._program.class_of_self(other.value)
                is_same = others is cls and (cls or name_of(other.value) == name_of(node.value))
                self._add([other], depth, min(fit, Fit.SHARED if is_same else Fit.GUESS))

    def _written(self, target: ast.expr, depth: int, fit: Fit) -> None:
        program, left = self._program, len(self._route) - depth
        statement, value = program.statement(target), assigned(program, target)
        if isinstance(statement, ast.Delete) or self._rebinds_parameter(target, depth):
            return
        if left == 0:
            is_bare = isinstance(statement, ast.AnnAssign) and not statement.value
            if not is_bare:
                shown = target.value if isinstance(target, ast.Subscript) else target
                self._store(Store(statement, shown, value, fit, written=target))
        elif self._route[depth].is_in_tuple and _is_opaque(program, value):
            self._store(Store(statement, target, None, fit, left == 1, target))
        elif value is None:
            return
        elif left == 1 and (parts := list(_additions(statement, target, value))):
            for part, is_many in parts:
                self._store(Store(statement, target, part, fit, is_many))
        elif isinstance(value, ast.Call):
            for function in program.callees(value):
                for result in returns(program, function):
                    self._alias(result, depth, min(fit, Fit.SHARED))
        elif isinstance(value, ast.Name) and fit > Fit.GUESS:
            self._alias(value, depth, min(fit, Fit.SHARED))

    def _rebinds_parameter(self, target: ast.expr, depth: int) -> bool:
        """That leaves what the helper was given as it is."""
        program, step = self._program, self._route[depth - 1].step
        if not isinstance(target, ast.Name) or _adds_to(program, target):
            return False
        is_link = step.kind in VARIABLES and step.name == target.id
        bound = program.bound_in_scope(program.variable(target))
        return not is_link and any(isinstance(each, ast.arg) for each in bound)

    def _item(self, node: ast.expr, key: ast.expr, depth: int, fit: Fit) -> None:
        step = self._route[depth].step
        if not isinstance(key, ast.Constant):
            is_one_of_many = step.kind is Kind.FIELD or depth + 1 < len(self._route)
            self._add([node], depth + 1, min(fit, Fit.SHARED) if is_one_of_many else fit)
        elif step.kind is Kind.ITEM or step.text == f"[{key.value!r}]":
            self._add([node], depth + 1, fit)

    def _read(self, node: ast.expr, depth: int, fit: Fit) -> None:
        program = self._program
        above = program.parent(node)
        if isinstance(above, ast.Subscript) and above.value is node:
            self._item(above, above.slice, depth, fit)
        elif isinstance(above, ast.Attribute):
            call = program.parent(above)
            if isinstance(call, ast.Call) and call.func is above:
                self._method(call, above, depth, fit)
        elif isinstance(above, ast.Assign) and above.value is node:
            for target in above.targets:
                self._alias(target, depth, fit)
        elif isinstance(above, ast.For) and above.iter is node and depth + 1 < len(self._route):
            self._alias(above.target, depth + 1, min(fit, Fit.SHARED))
        elif isinstance(above, ast.Return) and isinstance(f := program.scope(above), Function):
            self._add(program.callers(f), depth, min(fit, Fit.SHARED))
        elif isinstance(above, ast.Call | ast.keyword):
            call = above if isinstance(above, ast.Call) else program.parent(above)
            if isinstance(call, ast.Call):
                self._passed(call, node, depth, fit)

    def _passed(self, call: ast.Call, node: ast.expr, depth: int, fit: Fit) -> None:
        if name_of(call.func) == "heappush" and call.args[:1] == [node] and len(call.args) == 2:
            self._store(Store(call, node, call.args[1], fit))
        for function in self._program.callees(call):
            if parameter := self._program.arguments(call, function).get(node):
                is_only = len(self._program.callers(function)) == 1
                self._alias(parameter, depth, fit if is_only else min(fit, Fit.SHARED))

    def _method(self, call: ast.Call, method: ast.Attribute, depth: int, fit: Fit) -> None:
        name, target, arguments = method.attr, method.value, call.args
        if depth + 1 < len(self._route):
            if name in ("setdefault", "get") and arguments:
                self._item(call, arguments[0], depth, fit)
        elif name in ADDS_ONE and len(arguments) > ADDS_ONE[name]:
            self._store(Store(call, target, arguments[ADDS_ONE[name]], fit))
        elif name in ADDS_MANY:
            step = self._route[depth].step
            for value in arguments:
                self._store(Store(call, target, value, fit, is_many=True))
            for word in call.keywords:
                if step.kind is Kind.ITEM or step.name == word.arg:
                    self._store(Store(call, target, word.value, fit, is_many=word.arg is None))


def _name_fit(key: ast.expr, name: str) -> Fit:
    """Never exact, since there is no target that an edit could write."""
    if isinstance(key, ast.Constant):
        return Fit.SHARED if key.value == name else Fit.NONE
    if not isinstance(key, ast.JoinedStr):
        return Fit.GUESS
    texts = [str(part.value) for part in key.values if isinstance(part, ast.Constant)]
    return Fit.SHARED if texts and all(text in name for text in texts) else Fit.NONE


def _is_opaque(program: Program, value: ast.expr | None) -> bool:
    """Whether the source does not show what it is made of."""
    return value is None or (isinstance(value, ast.Call) and not program.callees(value))


def _additions(
    statement: ast.stmt, target: ast.expr, value: ast.expr
) -> Iterator[tuple[ast.expr, bool]]:
    """What an assignment to a whole collection puts into it, and whether each is many items."""
    itself = ast.unparse(target)
    if isinstance(statement, ast.AugAssign) or isinstance(value, ast.ListComp | ast.DictComp):
        if not is_number(getattr(value, "elt", getattr(value, "value", value))):
            yield value, True
    elif isinstance(value, ast.BinOp) and itself in map(ast.unparse, (value.left, value.right)):
        yield value.right if ast.unparse(value.left) == itself else value.left, True
    elif isinstance(value, ast.List | ast.Tuple):
        yield from ((item, False) for item in value.elts if not isinstance(item, ast.Starred))


def reads_itself(store: Store) -> bool:
    if store.written is None or not isinstance(store.node, ast.Assign | ast.AugAssign):
        mentions = ast.walk(store.value) if store.value and not store.is_many else ()
        is_again = name_of(getattr(store.node, "func", store.node)) in (
            "setattr",
            "register_buffer",
        )
        itself = ast.unparse(store.target)
        return store.is_in_place or (is_again and itself in map(ast.unparse, mentions))
    read = (ast.unparse(n) for n in ast.walk(store.node.value) if type(n) is type(store.written))
    return isinstance(store.node, ast.AugAssign) or ast.unparse(store.written) in read


def carrying(program: Program, stores: Stores) -> tuple[Store, ...]:
    """Those that make each value from the last one, as `total += loss` does.

    Only they make a variable's graph grow. Any other variable just has the latest part of it.
    """

    def is_carried(store: Store) -> bool:
        loops, around = program.loops(store.node), list(program.within_scope(store.node))
        target, scope = store.written or store.target, program.scope(store.node)
        if not loops and isinstance(target, ast.Name) and program.variable(target).scope is scope:
            return False
        inside = around[: around.index(loops[0]) + 1] if loops else around
        # As in `x = first(batch); x = second(x)`, where each round starts afresh.
        return not any(
            not reads_itself(other)
            and other.node.lineno < store.node.lineno
            and (other.node in inside or program.parent(other.node) in inside)
            for other in stores.found
        )

    return tuple(store for store in stores.found if reads_itself(store) and is_carried(store))


def summed_up_in(
    program: Program, stores: Sequence[Store], loops: Sequence[ast.AST]
) -> list[Store]:
    """What gathers their values in one of these loops, as `total += loss` does for
    `score = evaluate()`, where that returns `total / count`."""
    found: list[Store] = []
    pending: list[ast.AST | None] = [store.value or store.written for store in stores]
    for node in pending:
        if len(pending) > _MOST_EXPRESSIONS:
            raise UnsureError
        following = list(_made_from(program, node)) if node else []
        if isinstance(node, ast.Name) and not is_written(node):
            for use in program.uses(program.variable(node)):
                store = _adding(program, use)
                if store and any(loop in loops for loop in program.loops(use)):
                    found.append(store)
                elif is_written(use):
                    following.append(use)
        pending += [each for each in following if each not in pending]
    return list(dict.fromkeys(found))


def _made_from(program: Program, node: ast.AST) -> Iterator[ast.AST | None]:
    """By scaling, by a reduction, or as it is."""
    above = program.parent(node)
    if is_written(node):
        yield assigned(program, node)
        call = assigned(program, above) if isinstance(above, ast.Tuple) else None
        for function in program.callees(call) if isinstance(call, ast.Call) else ():
            for result in returns(program, function):
                yield from getattr(result, "elts", [])[above.elts.index(node) :][:1]  # type: ignore[attr-defined]
    elif isinstance(node, ast.BinOp):
        yield from [node.left] if isinstance(node.op, ast.Div) else [node.left, node.right]
    elif isinstance(node, ast.Call) and name_of(node.func) in _REDUCES:
        yield from [getattr(node.func, "value", None), *node.args[:1]]
    elif isinstance(node, ast.Call):
        yield from (each for f in program.callees(node) for each in returns(program, f))


def _adding(program: Program, use: ast.expr) -> Store | None:
    """The statement with which this mention of a sum, a list or a tensor gets one more term."""
    above, statement = program.parent(use), program.statement(use)
    call = program.parent(above) if name_of(above) == "append" else None
    store = None
    if isinstance(call, ast.Call) and call.args:
        store = Store(call, use, call.args[0], Fit.EXACT)
    elif isinstance(above, ast.Subscript) and above.value is use and is_written(above):
        store = Store(statement, use, assigned(program, above), Fit.EXACT, is_in_place=True)
    elif is_written(use):
        store = Store(statement, use, assigned(program, use), Fit.EXACT, written=use)
        is_sum = isinstance(above, ast.AugAssign) or isinstance(store.value, ast.BinOp)
        store = store if is_sum and reads_itself(store) else None
    return store if store and store.value and not is_number(store.value) else None


def likeliest(program: Program, stores: Stores) -> Store | None:
    """The one store that can repeat, if there is just one."""
    found = list(stores.found)
    if len({store.node for store in found}) > 1:
        found = [store for store in found if can_repeat(program, store.node)]
    return found[0] if len({store.node for store in found}) == 1 else None


def can_repeat(program: Program, node: ast.AST) -> bool:
    scope = program.scope(node)
    if any(isinstance(n, ast.comprehension) for n in ast.walk(node)) or program.loops(node):
        return True
    return isinstance(scope, Function) and name_of(scope) != "__init__"
