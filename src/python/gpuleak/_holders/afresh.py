"""Tells what a `for` loop makes anew from its item, as `part = data[:size].clone()`.

That may be larger each time round, but has nothing in it from earlier rounds.
"""

import ast
from collections.abc import Iterator
from itertools import takewhile

from gpuleak._holders.advice.program import Program, UnsureError, is_written, name_of
from gpuleak._holders.results import Stack
from gpuleak._holders.usage.regrowth import JOINING


class _CarriedError(Exception):
    """Something from an earlier round may get into it."""


def is_made_afresh(stack: Stack, program: Program) -> bool:
    """Of an allocation. Only the user's own lines may lead to it from the outermost loop."""
    try:
        found = (program.statement_at(file, line) for file, line in stack)
        statements = [each for each in takewhile(bool, found) if each]
        while statements and not program.loops(statements[-1]):
            statements.pop()
        return [False, *(_check(program, each) for each in statements)][-1]
    except (_CarriedError, UnsureError, RecursionError):
        return False


def _check(program: Program, statement: ast.stmt) -> bool:
    if not isinstance(statement, ast.Assign | ast.Expr | ast.Return) or not statement.value:
        raise _CarriedError
    for node in ast.walk(statement):
        if isinstance(node, ast.Name) and is_written(node) and _is_filled(program, node, statement):
            raise _CarriedError
    return _comes_from_item(program, statement.value, set())


def _comes_from_item(program: Program, value: ast.expr, seen: set[ast.AST]) -> bool:
    statement = program.statement(value)
    found = False
    for node in ast.walk(value):
        if isinstance(node, ast.Call) and name_of(node.func) in JOINING:
            raise _CarriedError
        if isinstance(node, ast.Attribute) and not program.is_imported(node):
            stores = filter(is_written, program.attributes(node.attr))
            if any(_may_recur(program, store, statement) for store in stores):
                raise _CarriedError
        elif isinstance(node, ast.Name) and not program.is_imported(node):
            if _is_filled(program, node, statement):
                raise _CarriedError
            for source in _sources(program, node):
                if source not in seen:
                    seen.add(source)
                    is_loop = isinstance(source, ast.For)
                    given = source.iter if isinstance(source, ast.For) else source.value
                    found |= _comes_from_item(program, given, seen) or is_loop
    return found


def _sources(program: Program, use: ast.Name) -> Iterator[ast.For | ast.Assign]:
    """What gives it its value in this round."""
    here, loops = program.statement(use), program.loops(use)
    bindings = filter(is_written, program.bindings(program.variable(use)))
    makers = [program.statement(each) for each in bindings if _may_recur(program, each, here)]
    earlier = [each for each in makers if _is_before(program, each, here) or each in loops]
    # What runs in each round, ahead of the use, hides whatever the round before left.
    around = loops[0] if loops else program.scope(use)
    is_fresh = any(around in (each, program.parent(each)) for each in earlier)
    for maker in earlier if is_fresh else makers:
        if maker not in earlier or not isinstance(maker, ast.For | ast.Assign):
            raise _CarriedError
        yield maker


def _is_before(program: Program, first: ast.stmt, second: ast.stmt) -> bool:
    return program.scope(first) is program.scope(second) and first.lineno < second.lineno


def _may_recur(program: Program, node: ast.AST, statement: ast.stmt) -> bool:
    """Whether it may run again between two runs of the statement."""
    scope, loops = program.scope(node), program.loops(statement)
    if scope is program.scope(statement):
        return not loops or loops[-1] in program.loops(node)
    is_set_up = isinstance(scope, ast.Module | ast.ClassDef) or name_of(scope) == "__init__"
    return not is_set_up or bool(program.loops(node))


def _is_filled(program: Program, name: ast.Name, statement: ast.stmt) -> bool:
    """In place, as by `name[:n] = old` or `name.append(new)`."""
    for use in program.uses(program.variable(name)):
        node: ast.AST = use
        while isinstance(above := program.parent(node), ast.Attribute | ast.Subscript | ast.Call):
            if node is not (above.func if isinstance(above, ast.Call) else above.value):
                break
            node = above
        is_method = isinstance(node, ast.Call) and node.func is not use
        is_change = isinstance(above, ast.Expr) if is_method else is_written(node)
        if node is not use and is_change and _may_recur(program, use, statement):
            return True
    return False
