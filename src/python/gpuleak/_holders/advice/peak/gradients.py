"""Gradients that are kept through the next forward pass, and the edit that drops them before it."""

import ast
from collections.abc import Iterable, Sequence
from contextlib import suppress

from gpuleak._holders.advice import edits
from gpuleak._holders.advice.peak.items import GIVES_UP, Frame, Spare, lines_of, need_no_raw_memory
from gpuleak._holders.advice.program import Function, Program, UnsureError, is_written, name_of
from gpuleak._holders.advice.proof import effects
from gpuleak._holders.advice.proof.meanings import Library, Meanings
from gpuleak._holders.advice.proof.order import may_swallow, span
from gpuleak._holders.advice.proof.rebinding import LEAVES
from gpuleak._holders.advice.proof.symbols import own_nodes

_USES = ("grad", "_grad", "backward", "step", "unscale_", "clip_grad_norm_", "clip_grad_value_")


def late_zero_grad(program: Program, frames: Sequence[Frame]) -> list[Spare]:
    """For a step that one of the frames is in, at whichever of its lines. At most one item.

    With `set_to_none=False` it is advice only: an optimizer skips a parameter that has no gradient,
    but not one whose gradient is zero, and the source does not show that each always gets one.
    """
    with suppress(*GIVES_UP):
        stack = [program.statement_at(frame.file, frame.line) for frame in frames]
        for at, statement in enumerate(stack):
            if statement and (calls := _zeroing(program, statement)):
                if len({ast.unparse(call.func) for call in calls}) > 1:
                    return []  # Each has only a part of the gradients.
                callers = list(filter(None, stack[at + 1 :]))
                items = (_early(Meanings(program), call, callers) for call in calls)
                return [item._replace(frame=at) for item in items if item][:1]
    return []


def _zeroing(program: Program, statement: ast.stmt) -> list[ast.Call]:
    """The calls in the innermost loop or function around it that has any."""
    scope = program.scope(statement)
    for block in (*program.loops(statement), *([scope] if isinstance(scope, Function) else [])):
        values = [n.value for n in own_nodes(block) if isinstance(n, ast.Expr)]
        calls = [v for v in values if isinstance(v, ast.Call) and isinstance(v.func, ast.Attribute)]
        if found := [call for call in calls if name_of(call.func) == "zero_grad"]:
            return found
    return []


def _early(meanings: Meanings, call: ast.Call, callers: list[ast.stmt]) -> Spare | None:
    program = meanings.program
    zero, owner = program.statement(call), call.func.value  # type: ignore[attr-defined]
    block = _block_of(program, zero)
    passes = [at for at, each in enumerate(block) if "backward" in map(name_of, ast.walk(each))]
    options = [*call.args, *(word.value for word in call.keywords)]
    is_named = all(isinstance(n, ast.Name | ast.Attribute | ast.Load) for n in ast.walk(owner))
    if not passes or not is_named or not all(isinstance(n, ast.Constant) for n in options):
        return None
    _need_no_hidden_use(meanings, [zero, *callers])
    place, name = block.index(zero), ast.unparse(owner)
    keeps = not all(getattr(each, "value", None) for each in options)
    later = [at for at in passes if at > place]
    if not later and not keeps:
        return None
    start = end = (later or passes)[0] if keeps else place
    while start and (block[start - 1] is zero or not _may_need(meanings, block[start - 1], owner)):
        start -= 1
    # Where no earlier line of the block can be a forward pass, this is already early.
    if not any(isinstance(n, ast.Call) for each in block[start:end] for n in ast.walk(each)):
        return None
    gone = lines_of(program, program.scope(zero), span(block[start], block[end - 1]))
    advice = "The last step's gradients are kept through the forward pass. "
    if keeps:
        advice += f"If every parameter gets one in each step, call `{name}.zero_grad()` before it, "
        advice += "without `set_to_none=False`."
        return Spare(edits.location(program, zero), advice, gone, name)
    advice += f"Call `{name}.zero_grad()` before it."
    item = Spare(edits.location(program, zero), advice, gone, name)
    with suppress(UnsureError):
        first = edits.first_statement(ast.Module(block[start:end], []))
        return item.edited([edits.above(program, first, ast.unparse(call))])
    return item


def _block_of(program: Program, statement: ast.AST) -> list[ast.stmt]:
    parts = (part for _, part in ast.iter_fields(program.parent(statement)))
    return next(part for part in parts if isinstance(part, list) and statement in part)


def _need_no_hidden_use(meanings: Meanings, stack: list[ast.stmt]) -> None:
    """By a model, a hook or a callback, or by what goes on after a forward pass has failed."""
    program, members = meanings.program, meanings.symbols.members
    need_no_raw_memory(program, stack[0])
    hidden = [*members("forward"), *members("__call__")]
    for word in effects.FORWARD_HOOKS:
        hidden += program.calls(word)
    readers = set(map(program.scope, program.attributes("grad")))
    hidden += (f for f in readers if isinstance(f, Function) and _runs_unnamed(meanings, f))
    for above in (above for each in stack for above in program.within_scope(each)):
        if hasattr(above, "handlers") or may_swallow(meanings, above):
            block = _block_of(program, above)
            first = 0 if program.loops(above) else block.index(above)  # type: ignore[arg-type]
            hidden += (each for each in block[first:] if each is not above)
            hidden += [*getattr(above, "handlers", ()), *getattr(above, "finalbody", ())]
    if members("zero_grad") or _uses_gradients(meanings, hidden):
        raise UnsureError


def _runs_unnamed(meanings: Meanings, function: Function) -> bool:
    """Whether it may run where no call names it, as a callback or a property does."""
    program, symbols = meanings.program, meanings.symbols
    if isinstance(function, ast.Lambda):
        taker = getattr(program.parent(function), "func", function)
        return name_of(taker) not in ("filter", "map")
    mentions = symbols.mentions(symbols.variable(function))
    return any(getattr(program.parent(each), "func", None) is not each for each in mentions)


def _may_need(meanings: Meanings, statement: ast.stmt, owner: ast.expr) -> bool:
    """Whether the call cannot be put before it."""
    names = set(map(name_of, ast.walk(owner))) - {""}
    for node in ast.walk(statement):
        if isinstance(node, LEAVES | ast.Raise) or (is_written(node) and name_of(node) in names):
            return True
        above = meanings.program.parent(node)
        if name_of(node) == name_of(owner) and not isinstance(above, ast.Attribute):
            is_called = getattr(above, "func", None) is node  # As after `model.zero_grad()`.
            if not is_called:
                return True
        if isinstance(node, ast.Call):
            callees = (each.name for each in meanings.callees(node) if isinstance(each, Library))
            functions = (name for name in callees if "." in name and "(" not in name)
            if not all(effects.is_inert(n) or effects.CONSUMES.match(n) for n in functions):
                return True
    return _uses_gradients(meanings, [statement])


def _uses_gradients(meanings: Meanings, roots: Iterable[ast.AST]) -> bool:
    """In this code, or in any of the user's functions that it names."""
    program, pending = meanings.program, list(roots)
    for root in pending:
        for node in ast.walk(root):
            word = node.value if isinstance(node, ast.Constant) else name_of(node)
            is_called = getattr(program.parent(node), "func", None) is node
            if word in _USES and (is_called or (word != "step" and not isinstance(node, ast.Name))):
                return True
            if isinstance(node, ast.Name | ast.Attribute) and not is_written(node):
                found = [each for each in meanings.of(node) if isinstance(each, Function)]
                if is_called:
                    found += program.callees(program.parent(node))  # type: ignore[arg-type]
                pending += (each for each in dict.fromkeys(found) if each not in pending)
    return False
