"""How much of a collection a subscript takes."""

import ast
import enum

from gpuleak._holders.advice.program import Program, name_of
from gpuleak._holders.usage.mentions import Comprehension


class Share(enum.Enum):
    FEW = enum.auto()  # x[-1], x[:3], x[-window:]
    CHOSEN = enum.auto()  # x[key], x[start:end]
    MOST = enum.auto()  # x[1:], x[::2]
    UNCLEAR = enum.auto()  # x[:, 0], where it matters along which dimension x grows.


def constant(node: ast.expr | None) -> object:
    """Its value, or None."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        value = constant(node.operand)
        return -value if isinstance(value, int) else None
    return node.value if isinstance(node, ast.Constant) else None


def share_of(index: ast.expr) -> Share:
    if isinstance(index, ast.Tuple) and index.elts:
        first, *rest = map(share_of, index.elts)
        if first is not Share.MOST or set(rest) <= {Share.MOST}:
            return first
        return Share.CHOSEN if Share.CHOSEN in rest else Share.UNCLEAR
    if not isinstance(index, ast.Slice):
        if isinstance(index, ast.Constant) and index.value in (None, ...):
            return Share.MOST
        return Share.CHOSEN if constant(index) is None else Share.FEW
    if isinstance(getattr(index.lower, "op", None), ast.USub):
        return Share.FEW
    start = constant(index.lower) if index.lower else 0
    end = constant(index.upper) if index.upper else -1
    if not isinstance(start, int) or not isinstance(end, int):
        return Share.CHOSEN
    if (constant(index.step) or 1) == -1 and (index.lower or index.upper):
        return Share.UNCLEAR
    return Share.MOST if start >= 0 > end else Share.FEW


def driving_loop(program: Program, index: ast.expr) -> ast.AST | None:
    """The nearest `for` or comprehension whose variable is in the index."""
    names = {node.id for node in ast.walk(index) if isinstance(node, ast.Name)}
    for above in program.within_scope(index):
        for loop in above.generators if isinstance(above, Comprehension) else [above]:
            is_loop = isinstance(loop, ast.For | ast.comprehension)
            if is_loop and not names.isdisjoint(map(name_of, ast.walk(loop.target))):  # type: ignore[attr-defined]
                return above
    return None


def counting_loop(program: Program, index: ast.expr) -> ast.AST | None:
    """The loop that takes the index up from zero, if one does."""
    if any(isinstance(node, ast.USub | ast.Sub | ast.Call) for node in ast.walk(index)):
        return None
    names = {node.id for node in ast.walk(index) if isinstance(node, ast.Name)}
    for above in program.within_scope(index):
        for loop in above.generators if isinstance(above, Comprehension) else [above]:
            if isinstance(loop, ast.For | ast.comprehension) and name_of(loop.target) in names:
                steps = loop.iter
                if isinstance(steps, ast.Call) and name_of(steps.func) == "tqdm" and steps.args:
                    steps = steps.args[0]
                if not isinstance(steps, ast.Call) or name_of(steps.func) not in (
                    "range",
                    "trange",
                ):
                    return None
                return above if len(steps.args) == 1 or constant(steps.args[0]) == 0 else None
    return None
