"""Whether a variable is rebuilt from its own earlier value each time round."""

import ast
from collections import defaultdict

from gpuleak._holders.advice.program import Function, Program, is_written, name_of
from gpuleak._holders.advice.stores import assigned, is_number

JOINING = {"cat", "concat", "concatenate", "stack", "vstack", "hstack"}
COPYING = {"detach", "clone", "copy", "cpu", "cuda", "to", "contiguous", "float", "half"}
SETTING = ("register_buffer", "setattr")


def is_regrown(program: Program, targets: list[ast.expr]) -> bool:
    """`targets` are all that assign to it, or to its items."""
    by_text = defaultdict(list)
    for target in targets:
        if isinstance(program.statement(target), ast.Assign | ast.AugAssign | ast.AnnAssign):
            by_text[ast.unparse(target)].append(target)
    return any(_is_carried(program, alike) for alike in by_text.values())


def is_set_from_itself(program: Program, attribute: str) -> bool:
    """By a call that is given the attribute's name, as `register_buffer` is."""
    for use in program.attributes(attribute):
        for call in program.within_scope(use):
            if isinstance(call, ast.Call) and name_of(call.func) in SETTING and len(call.args) > 1:
                named = any(getattr(each, "value", None) == attribute for each in call.args[:2])
                if named and any(_is_kept_in(program, a, ast.unparse(use)) for a in call.args[1:]):
                    return True
    return False


def _is_carried(program: Program, targets: list[ast.expr]) -> bool:
    rebuilding = [target for target in targets if uses_old_value(program, target)]
    fresh = {program.statement(target) for target in targets if target not in rebuilding}
    carried = [target for target in rebuilding if _lasts(program, target, fresh)]
    around = {above for target in carried for above in program.ancestors(target)}
    # Where the name also serves a loop that replaces it, the memory may be that loop's.
    others = {loop for statement in fresh for loop in program.loops(statement)[:1]} - around
    return bool(carried) and not any(_always_runs(loop.body, fresh) for loop in others)


def uses_old_value(program: Program, target: ast.expr) -> bool:
    statement, text = program.statement(target), ast.unparse(target)
    value = assigned(program, target) or getattr(statement, "value", None)
    if isinstance(statement, ast.AugAssign) or value is None:
        return value is not None
    if _contains(value, text) or _is_kept_in(program, value, text):
        return True
    # longer = torch.cat([x, new]); x = longer
    names = (node for node in ast.walk(value) if isinstance(node, ast.Name))
    bindings = (each for name in names for each in program.bindings(program.variable(name)))
    earlier = (
        assigned(program, binding)
        for binding in bindings
        if is_written(binding) and program.loops(binding) == program.loops(target)
        if program.scope(binding) is program.scope(target)
    )
    return any(each and _contains(each, text) for each in earlier)


def _is_kept_in(program: Program, value: ast.expr, text: str) -> bool:
    """Whether it comes through whole, by any number of variables, copies and joins."""
    pending = [value]
    for node in pending:  # It grows meanwhile.
        parts: list[ast.expr | None] = []
        if ast.unparse(node) == text:
            return True
        if isinstance(node, ast.Tuple | ast.List):
            parts += node.elts
        elif isinstance(node, ast.IfExp):
            parts += node.body, node.orelse
        elif isinstance(node, ast.Name) and program.variable(node).scope is program.scope(value):
            statements = map(program.statement, program.bindings(program.variable(node)))
            parts += [each.value for each in statements if isinstance(each, ast.Assign)]
        elif isinstance(node, ast.Call) and name_of(node.func) in JOINING:
            parts += node.args[:1]
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            if node.func.attr in COPYING:
                parts.append(node.func.value)
            elif node.func.attr == "get" and node.args:
                parts.append(ast.Subscript(node.func.value, node.args[0]))
        pending += [each for each in parts if each and each not in pending]
    return False


def _contains(value: ast.AST, text: str) -> bool:
    """Other than for its size, or in a test."""
    if is_number(value) or name_of(value) in ("shape", "device", "dtype"):
        return False
    if isinstance(value, ast.Name | ast.Attribute | ast.Subscript) and ast.unparse(value) == text:
        return True
    parts = ast.iter_child_nodes(value)
    return any(_contains(part, text) for part in parts if part is not getattr(value, "test", None))


def _lasts(program: Program, target: ast.expr, fresh: set[ast.stmt]) -> bool:
    """Whether what it stores is still there when it next runs."""
    scope, below = program.scope(target), program.statement(target)
    for above in program.within_scope(below):
        blocks = (getattr(above, field, None) for field in ("body", "orelse", "finalbody"))
        if any(isinstance(b, list) and below in b and _always_runs(b, fresh) for b in blocks):
            return False
        if isinstance(above, ast.For | ast.AsyncFor | ast.While):
            return True
        below = above if isinstance(above, ast.stmt) else below
    is_local = isinstance(target, ast.Name) and program.variable(target).scope is scope
    return isinstance(scope, Function) and name_of(scope) != "__init__" and not is_local


def _always_runs(block: list[ast.stmt], any_of: set[ast.stmt]) -> bool:
    for statement in block:
        if isinstance(statement, ast.With | ast.AsyncWith | ast.Try):
            runs = _always_runs(statement.body, any_of)
        elif isinstance(statement, ast.If):
            runs = _always_runs(statement.body, any_of) and _always_runs(statement.orelse, any_of)
        else:
            runs = statement in any_of
        if runs:
            return True
    return False
