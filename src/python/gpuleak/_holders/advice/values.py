"""Whether an expression that was seen to be a tensor may be a number at other times."""

import ast
from collections.abc import Sequence

from gpuleak._holders.advice.program import Program, is_written
from gpuleak._holders.advice.stores import assigned, is_number, returns

_DEEPEST = 4
_COMPOSITES = (ast.BinOp, ast.UnaryOp, ast.IfExp, ast.Tuple, ast.List, ast.Dict)


def may_be_number(program: Program, node: ast.expr, depth: int = _DEEPEST) -> bool:
    """As a sum may that starts at zero, or the result of a function that can give up early."""
    if is_number(node) or depth == 0:
        return is_number(node)
    if isinstance(node, ast.BinOp):
        return all(may_be_number(program, side, depth - 1) for side in (node.left, node.right))
    choices: Sequence[ast.expr | None] = ()
    if isinstance(node, ast.IfExp):
        choices = node.body, node.orelse
    elif isinstance(node, ast.Name):
        bindings = program.bindings(program.variable(node))
        choices = [
            assigned(program, each)
            for each in bindings
            if not isinstance(program.parent(each), ast.AugAssign)
        ]
    elif isinstance(node, ast.Call):
        choices = [each for callee in program.callees(node) for each in returns(program, callee)]
    return any(each and may_be_number(program, each, depth - 1) for each in choices)


def is_loop_variable(program: Program, node: ast.expr) -> bool:
    """One that goes through a dict of metrics is a tensor for some and a number for others."""
    bindings = program.bindings(program.variable(node)) if isinstance(node, ast.Name) else []
    return any(isinstance(program.statement(each), ast.For) for each in bindings)


def deciding_parameters(program: Program, value: ast.expr) -> list[ast.arg]:
    """Those that its type depends on, also by way of variables and of attributes of `self`."""
    pending: list[ast.AST] = [value]
    for node in pending:
        following: Sequence[ast.AST | None] = ()
        if isinstance(node, _COMPOSITES):
            following = list(ast.iter_child_nodes(node))
        elif isinstance(node, ast.Subscript):
            following = [node.value]
        elif isinstance(node, ast.Name) and not program.class_of_self(node):
            bindings = program.bindings(program.variable(node))
            following = [b if isinstance(b, ast.arg) else assigned(program, b) for b in bindings]
        elif isinstance(node, ast.Attribute) and (owner := program.class_of_self(node.value)):
            same = [n for n in program.attributes(node.attr) if owner in program.ancestors(n)]
            following = [assigned(program, each) for each in same if is_written(each)]
        pending += [each for each in following if each and each not in pending]
    return [node for node in pending if isinstance(node, ast.arg)]
