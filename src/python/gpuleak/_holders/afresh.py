"""Tells what a loop makes anew from its item, as `part = data[:size].clone()`.

That may be larger each time round, but has nothing in it from earlier rounds.
"""

import ast
from collections.abc import Iterable, Iterator
from itertools import takewhile

from gpuleak._holders.advice.program import Program, UnsureError, is_written, name_of
from gpuleak._holders.advice.stores import assigned
from gpuleak._holders.results import Stack

_PLACES = ast.Name | ast.Attribute | ast.Subscript
_LOOKING_UP = ("get", "setdefault", "pop", "getattr")


class _CarriedError(Exception):
    """Something from an earlier round may get into it."""


def is_made_afresh(stack: Stack, program: Program) -> bool:
    """Of an allocation. Only the user's own lines may lead to it from the outermost loop."""
    try:
        found = (program.statement_at(file, line) for file, line in stack)
        statements = [each for each in takewhile(bool, found) if each]
        while statements and not program.loops(statements[-1]):
            statements.pop()
        return [False, *(_comes_from_item(program, each, set()) for each in statements)][-1]
    except (_CarriedError, UnsureError, RecursionError):
        return False


def _comes_from_item(program: Program, statement: ast.stmt, seen: set[ast.stmt]) -> bool:
    if not isinstance(statement, ast.For | ast.Assign | ast.Expr | ast.Return):
        raise _CarriedError
    if statement in seen:
        return False
    seen.add(statement)
    found = isinstance(statement, ast.For)
    roots = [statement.iter] if isinstance(statement, ast.For) else ast.iter_child_nodes(statement)
    for node in (each for root in roots for each in ast.walk(root) if isinstance(each, ast.expr)):
        if isinstance(node, ast.Call):
            for part in (part for each in program.callees(node) for part in ast.walk(each)):
                if isinstance(part, ast.Return | ast.Yield | ast.YieldFrom):
                    _comes_from_item(program, program.statement(part), seen)
        elif isinstance(node, ast.Attribute) and not program.is_imported(node):
            if any(_may_recur(program, use, statement) for use in _changes(program, node)):
                raise _CarriedError
        elif isinstance(above := program.parent(node), ast.Attribute) and is_written(above):
            continue  # To set an attribute reads nothing of its owner.
        elif isinstance(node, ast.Name) and _is_counter(program, node):
            found = True
        elif isinstance(node, ast.Name) and not program.is_imported(node):
            for source in _sources(program, node):
                found |= _comes_from_item(program, source, seen)
    return found


def _changes(program: Program, node: ast.Attribute) -> Iterator[ast.Attribute]:
    """The mentions that may have left something in the attribute."""
    for use in program.attributes(node.attr):
        is_same_call = _is_new(program, node.value) and program.scope(use) is program.scope(node)
        is_hidden = is_written(node) or (is_same_call and _is_new(program, use.value))
        if _is_filled(program, use) or (is_written(use) and not is_hidden):
            yield use


def _is_new(program: Program, node: ast.expr) -> bool:
    """Whether it is the object that a constructor is making."""
    return name_of(program.scope(node)) == "__init__" and bool(program.class_of_self(node))


def _is_counter(program: Program, use: ast.Name) -> bool:
    """As in `while size < limit`, which makes it that loop's item."""
    return any(
        isinstance(test, ast.Compare)
        and isinstance(test.ops[0], ast.Lt | ast.LtE)
        and getattr(test.left, "id", "") == use.id
        for test in (getattr(loop, "test", None) for loop in program.loops(use))
    )


def _sources(program: Program, use: ast.Name) -> Iterator[ast.stmt]:
    """What gives it its value in this round, or fills that in."""
    here, loops = program.statement(use), program.loops(use)

    def recurring(nodes: Iterable[ast.AST]) -> list[ast.stmt]:
        return [program.statement(each) for each in nodes if _may_recur(program, each, here)]

    uses = program.uses(program.variable(use))
    makers = recurring(each for each in uses if is_written(each) and not _is_inner(program, each))
    fillers = recurring(each for each in uses if _is_filled(program, each))
    earlier = [each for each in makers if each in loops or _is_before(program, each, here)]
    # What runs in each round, ahead of the use, hides whatever the round before left.
    around = loops[0] if loops else program.scope(use)
    is_fresh = is_written(use) or any(around in (each, program.parent(each)) for each in earlier)
    is_fresh = is_fresh or (not loops and _is_new(program, use))
    if not is_fresh and (fillers or earlier != makers):
        raise _CarriedError
    for alias in () if is_fresh else _aliases(program, uses, here):
        others = program.uses(program.variable(alias))
        if recurring(each for each in others if _is_filled(program, each)):
            raise _CarriedError
    if fillers and any(_may_be_older(getattr(each, "value", None)) for each in makers):
        raise _CarriedError
    yield from fillers if is_written(use) else [*earlier, *fillers]


def _aliases(program: Program, uses: list[ast.expr], here: ast.stmt) -> Iterator[ast.Name]:
    """The variables that it was taken out of or put into before the loop, and the reverse."""
    for statement in dict.fromkeys(map(program.statement, uses)):
        is_assignment = isinstance(statement, ast.Assign | ast.AnnAssign)
        if not is_assignment or _may_recur(program, statement, here):
            continue
        for target in filter(is_written, ast.walk(statement)):
            left, right = _shared(target), _shared(assigned(program, target))
            yield from right if any(each in uses for each in left) else ()
            yield from left if any(each in uses for each in right) else ()


def _shared(node: ast.AST | None) -> list[ast.Name]:
    """The variables whose objects the expression hands on, in whole or in part."""
    if isinstance(node, ast.Attribute | ast.Subscript):
        return _shared(node.value)
    if isinstance(node, ast.Call) and name_of(node.func) in _LOOKING_UP:
        return _shared(node.func)
    if isinstance(node, ast.Dict | ast.List | ast.Tuple) and not is_written(node):
        return [name for each in ast.iter_child_nodes(node) for name in _shared(each)]
    return [node] if isinstance(node, ast.Name) else []


def _may_be_older(value: ast.expr | None) -> bool:
    """Whether it may be just another name for something, as a loop's item or a dict's is."""
    return (
        value is None
        or name_of(getattr(value, "func", value)) in _LOOKING_UP
        or isinstance(value, _PLACES)
    )


def _is_inner(program: Program, target: ast.expr) -> bool:
    return any(isinstance(above, ast.comprehension) for above in program.within_scope(target))


def _is_called(program: Program, node: ast.expr) -> bool:
    return getattr(program.parent(node), "func", None) is node


def _is_before(program: Program, first: ast.stmt, second: ast.stmt) -> bool:
    return program.scope(first) is program.scope(second) and first.lineno < second.lineno


def _may_recur(program: Program, node: ast.AST, statement: ast.stmt) -> bool:
    """Whether it may run again between two runs of the statement."""
    scope, loops = program.scope(node), program.loops(statement)
    if scope is program.scope(statement):
        return not loops or loops[-1] in program.loops(node)
    is_set_up = isinstance(scope, ast.Module | ast.ClassDef) or name_of(scope) == "__init__"
    return not is_set_up or bool(program.loops(node))


def _is_filled(program: Program, use: ast.expr) -> bool:
    """In place, as by `use[:n] = old`, `use.append(new)`, or a function that does so."""
    node: ast.AST = use
    while isinstance(above := program.parent(node), ast.Attribute | ast.Subscript | ast.Call):
        if node is not (above.func if isinstance(above, ast.Call) else above.value):
            break
        node = above
    if isinstance(node, ast.Call):
        return isinstance(above, ast.Expr) and not _is_called(program, use)
    if isinstance(above, ast.Call):
        given = (program.arguments(above, each).get(use) for each in program.callees(above))
        inside = (each for arg in given if arg for each in program.uses(program.variable(arg)))
        return any(_is_filled(program, each) for each in inside)
    return node is not use and is_written(node)
