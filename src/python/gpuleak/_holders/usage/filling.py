"""Whether a use of a collection is inside the loop that fills it, or after it."""

import ast

from gpuleak._holders.advice.program import Function, Loop, is_written
from gpuleak._holders.usage.regrowth import uses_old_value
from gpuleak._holders.usage.sources import Sources

_MOST_CALLS = 64


def is_while_filling(sources: Sources, use: ast.AST, additions: list[ast.AST]) -> bool:
    """`additions` are all that add to the collection, or assign to it."""
    starts = [each for each in additions if _starts_afresh(sources, each)]
    # A loop that makes a new collection each time round does not fill any one of them.
    outer = {loop for start in starts for loop in sources.loops(start)}
    filling: set[ast.AST] = set()
    for addition in additions:
        if addition not in starts:
            around = _around(sources, addition)
            loops = [each for each in around if isinstance(each, Loop)]
            # With no loop in sight, its function is what some library's loop calls.
            filling.update(loops[:1] or around, set(loops) - outer)
    return not filling.isdisjoint(_around(sources, use))


def is_after_filling(sources: Sources, use: ast.AST, additions: list[ast.AST]) -> bool:
    """Whether the source has each loop that fills it come to its end first."""

    def is_before(loop: ast.AST) -> bool:
        return isinstance(loop, Loop) and any(
            sources.scope(place) is sources.scope(loop)
            and sources.statement(place).lineno > (loop.end_lineno or 0)
            for place in _with_callers(sources, use)
        )

    return not is_while_filling(sources, use, additions) and all(
        _starts_afresh(sources, addition) or any(map(is_before, _around(sources, addition)))
        for addition in additions
    )


def _starts_afresh(sources: Sources, node: ast.AST) -> bool:
    if isinstance(node, ast.ListComp | ast.DictComp | ast.SetComp | ast.Call):
        return not isinstance(sources.parent(node), ast.Expr)
    if not isinstance(node, ast.Name | ast.Attribute) or not is_written(node):
        return False
    return not uses_old_value(sources, node)


def _around(sources: Sources, node: ast.AST) -> list[ast.AST]:
    """The loops and functions that it is in, and those that their callers are in. Nearest first."""
    found: list[ast.AST] = []
    for place in _with_callers(sources, node):
        found += sources.loops(place)
        if isinstance(scope := sources.scope(place), Function):
            found.append(scope)
    return found


def _with_callers(sources: Sources, node: ast.AST) -> list[ast.AST]:
    places, seen = [node], set[ast.AST]()
    for place in places:  # It grows meanwhile.
        scope = sources.scope(place)
        if isinstance(scope, Function) and scope not in seen:
            seen.add(scope)
            places += sources.callers(scope)[: max(_MOST_CALLS - len(places), 0)]
    return places
