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
_CONTAINERS = ("list", "dict", "set", "deque")


class _CarriedError(Exception):
    """Something from an earlier round may get into it."""


def is_made_afresh(stack: Stack, program: Program) -> bool:
    """Of an allocation. Only the user's own lines may lead to it from the outermost loop."""
    try:
        found = (program.statement_at(file, line) for file, line in stack)
        statements = [each for each in takewhile(bool, found) if each]
        while statements and not program.loops(statements[-1]):
            statements.pop()
        answers = [_comes_from_item(program, each, set(), statements[0]) for each in statements]
        return bool(answers) and answers[-1]
    except (_CarriedError, UnsureError, RecursionError):
        return False


def _comes_from_item(
    program: Program, statement: ast.stmt, seen: set[ast.stmt], allocating: ast.stmt
) -> bool:
    if not isinstance(statement, ast.For | ast.Assign | ast.Expr | ast.Return):
        raise _CarriedError
    if statement in seen:
        return False
    seen.add(statement)
    found = isinstance(statement, ast.For)
    roots = [statement.iter] if isinstance(statement, ast.For) else ast.iter_child_nodes(statement)
    for node in (each for root in roots for each in ast.walk(root) if isinstance(each, ast.expr)):
        if _began_empty(program, node, statement):
            raise _CarriedError
        if isinstance(node, ast.Call):
            for part in (part for each in program.callees(node) for part in ast.walk(each)):
                if isinstance(part, ast.Return | ast.Yield | ast.YieldFrom):
                    _comes_from_item(program, program.statement(part), seen, allocating)
        elif isinstance(node, ast.Attribute) and not program.is_imported(node):
            if any(_may_recur(program, use, statement) for use in _changes(program, node)):
                raise _CarriedError
        elif isinstance(above := program.parent(node), ast.Attribute) and is_written(above):
            continue  # To set an attribute reads nothing of its owner.
        elif isinstance(node, ast.Name) and _is_counter(program, node):
            found |= _is_size(program, node)
        elif isinstance(node, ast.Name) and not program.is_imported(node):
            for source in _sources(program, node, allocating):
                found |= _comes_from_item(program, source, seen, allocating)
    return found


def _changes(program: Program, node: ast.Attribute) -> Iterator[ast.Attribute]:
    """The mentions that may have left something in the attribute."""
    is_of_new = _is_new(program, node.value)
    for use in program.attributes(node.attr):
        is_same_call = is_of_new and program.scope(use) is program.scope(node)
        is_hidden = is_written(node) or (is_same_call and _is_new(program, use.value))
        if _is_filled(program, use) or (is_written(use) and not is_hidden):
            yield use


def _is_new(program: Program, node: ast.expr) -> bool:
    """Whether it is the object that a constructor is making."""
    return name_of(program.scope(node)) == "__init__" and bool(program.class_of_self(node))


def _is_counter(program: Program, use: ast.Name) -> bool:
    """It only moves by steps, and a `while` loop ends by it. That makes it the loop's item."""
    uses = program.uses(program.variable(use))
    for loop in program.loops(use):
        inside = [each for each in uses if loop in program.loops(each)]
        writes = [program.parent(each) for each in inside if is_written(each)]
        is_stepped = bool(writes) and all(isinstance(each, ast.AugAssign) for each in writes)
        if is_stepped and isinstance(loop, ast.While) and any(_ends(program, n) for n in inside):
            return True
    return False


def _ends(program: Program, use: ast.expr) -> bool:
    """Whether it is compared with a limit, in a `while` or for a `break`."""
    above = next(each for each in program.ancestors(use) if not isinstance(each, ast.BinOp))
    statement = program.statement(use)
    breaks = isinstance(statement, ast.If) and isinstance(statement.body[-1], ast.Break)
    return (
        isinstance(above, ast.Compare)
        and isinstance(above.ops[0], ast.Lt | ast.LtE | ast.Gt | ast.GtE)
        and (breaks or isinstance(statement, ast.While))
    )


def _is_size(program: Program, use: ast.Name) -> bool:
    """As against a mere factor, such as a schedule's."""
    inside = takewhile(lambda each: not isinstance(each, ast.stmt), program.ancestors(use))
    return any(isinstance(each, ast.Slice | ast.Call) for each in inside)


def _began_empty(program: Program, node: ast.expr, here: ast.stmt) -> bool:
    """Of a container from before the loop that is also used elsewhere, and so is filled there."""
    mentions: list[int] = []
    value = _first_value(program, node, here, mentions)
    if isinstance(value, ast.Call):
        is_empty = name_of(value.func) in _CONTAINERS and not (value.args or value.keywords)
    else:
        is_empty = isinstance(value, ast.List | ast.Dict) and not _parts(value)
    return is_empty and any(count > 2 for count in mentions)


def _first_value(
    program: Program, node: ast.expr | None, here: ast.stmt, mentions: list[int]
) -> ast.expr | None:
    """What it was as the loop began. `mentions` gets the count for each variable on the way."""
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        parts = _parts(_first_value(program, node.value, here, mentions))
        return _first_value(program, parts.get(node.slice.value), here, mentions)
    if not isinstance(node, ast.Name) or program.is_imported(node):
        return node
    uses = program.uses(program.variable(node))
    makers = [each for each in uses if is_written(each)]
    if len(makers) != 1 or _may_recur(program, makers[0], here):
        return None
    if any(_is_filled(program, each) and not _may_recur(program, each, here) for each in uses):
        return None
    mentions.append(len(uses))
    return _first_value(program, assigned(program, makers[0]), here, mentions)


def _parts(display: ast.expr | None) -> dict[object, ast.expr]:
    if isinstance(display, ast.Dict):
        pairs = zip(display.keys, display.values, strict=True)
        return {getattr(key, "value", key): value for key, value in pairs}
    return dict(enumerate(getattr(display, "elts", ())))


def _sources(program: Program, use: ast.Name, allocating: ast.stmt) -> Iterator[ast.stmt]:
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
    values = (getattr(each, "value", None) for each in makers if each is not allocating)
    if fillers and any(map(_may_be_older, values)):
        raise _CarriedError
    yield from fillers if is_written(use) else [*earlier, *fillers]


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
