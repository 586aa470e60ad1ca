"""Whether a value may be differentiated later, in which case detaching it would stop the learning.

It follows all that is computed from the value, by name and regardless of order. So it errs
towards yes.
"""

import ast
import re
from collections.abc import Iterable

from gpuleak._holders.advice.program import Function, Program, is_written, name_of
from gpuleak._holders.advice.stores import ADDS_MANY, ADDS_ONE, is_in_place, is_number

_DIFFERENTIATES = re.compile(r"(?i)backward|grad|jacobian|hessian|[vj][jv]p$|minimize|_hook$")
_TRAINS = re.compile(
    r"backward|autograd\.[fF]unction|\bgrad\b|\boptim\b|\.(fit|train|learn|attribute)\w*\("
)
_WITHOUT_GRAPH = ("detach", "data", "numpy", "shape", "dtype", "device", "argmax", "argmin")
_RETURN_NOTHING = ("append", "appendleft", "extend", "insert", "put", "clear")
_CALLED_BY_LIBRARIES = re.compile(r"__\w+__|forward|\w+_step|\w*loss\w*")
_RECORDS = re.compile(r"(?i)print|log|add_|write|save|dump|plot|info|debug|set_|report|sched")
_MOST_EXPRESSIONS = 20000


def never_trains(program: Program) -> bool:
    return not any(_TRAINS.search(source.text) for source in program.sources())


def may_be_differentiated(program: Program, values: Iterable[ast.expr]) -> bool:
    pending: list[ast.AST] = list(values)
    seen = set(pending)
    for node in pending:
        following = _next(program, node)
        if following is None or len(pending) > _MOST_EXPRESSIONS:
            return True
        pending += [each for each in dict.fromkeys(following) if each not in seen]
        seen.update(following)
    return False


def has_own_gradient(program: Program, mentions: Iterable[ast.expr]) -> bool:
    """Whether a gradient is taken with respect to it, which fails once it is detached."""
    for node in mentions:
        above = program.parent(node)
        while isinstance(above, ast.List | ast.Tuple | ast.keyword):
            above = program.parent(above)
        if "grad" in name_of(above.func if isinstance(above, ast.Call) else above):
            return True
    return False


def _readers(program: Program, target: ast.AST) -> list[ast.AST]:
    """All that reads what is stored in the target, or in the collection that it is part of."""
    found: list[ast.AST] = []
    pending = [target]
    for node in pending:
        if isinstance(node, ast.Name | ast.arg):
            found += program.uses(program.variable(node))
        elif isinstance(node, ast.Attribute):
            found += program.attributes(node.attr)
        elif isinstance(node, ast.Tuple | ast.List):
            pending += node.elts
        elif isinstance(node, ast.Subscript | ast.Starred):
            pending.append(node.value)
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            pending.append(node.func.value)
    return found


def _next(program: Program, node: ast.AST) -> list[ast.AST] | None:
    """What has a value computed from the node's. None if it is differentiated, or lost sight of."""
    above = program.parent(node)
    if is_written(node) or is_number(above):
        return []
    if isinstance(above, ast.Attribute):
        if _DIFFERENTIATES.search(above.attr):
            return None
        return [] if above.attr in (*_WITHOUT_GRAPH, *_RETURN_NOTHING) else [above]
    if isinstance(above, ast.Call | ast.keyword):
        call = above if isinstance(above, ast.Call) else program.parent(above)
        return _passed(program, call, node) if isinstance(call, ast.Call) else []
    if isinstance(above, ast.Assign):
        return [reader for target in above.targets for reader in _readers(program, target)]
    if isinstance(
        above, ast.AugAssign | ast.AnnAssign | ast.For | ast.AsyncFor | ast.comprehension
    ):
        return _readers(program, above.target)
    if isinstance(above, ast.NamedExpr):
        return [above, *_readers(program, above.target)]
    if isinstance(above, ast.Return | ast.Yield | ast.YieldFrom):
        return _returned(program, program.scope(above))
    if isinstance(above, ast.arguments | ast.withitem | ast.Match):
        return None
    return [above] if isinstance(above, ast.expr) and not isinstance(above, ast.Compare) else []


def _passed(program: Program, call: ast.Call, node: ast.AST) -> list[ast.AST] | None:
    name = name_of(call.func)
    if node is call.func:
        return [call]
    if _DIFFERENTIATES.search(name) or name in ("setattr", "register_buffer"):
        return None
    found: list[ast.AST] = [] if name in _RETURN_NOTHING else [call]
    callees = program.callees(call)
    if isinstance(call.func, ast.Attribute) and (
        name in (*ADDS_ONE, *ADDS_MANY) or is_in_place(name)
    ):
        found += _readers(program, call.func.value)
    elif not callees and isinstance(program.parent(call), ast.Expr):
        # A library's call that is made only for its effect may be a step of learning.
        return found if _RECORDS.search(ast.unparse(call.func)) else None
    for function in callees:
        parameter = program.arguments(call, function).get(node)  # type: ignore[call-overload]
        for each in [parameter] if parameter else ast.walk(function.args):
            found += _readers(program, each) if isinstance(each, ast.arg) else []
    return found


def _returned(program: Program, function: ast.AST) -> list[ast.AST] | None:
    name = name_of(function)
    if not name:
        return None
    users = [node for node in program.mentions(name) if not isinstance(node, Function | ast.alias)]
    owner = program.parent(function)
    is_override = isinstance(owner, ast.ClassDef) and (owner.bases or name.startswith("__"))
    return None if not users or (is_override and _CALLED_BY_LIBRARIES.fullmatch(name)) else users
