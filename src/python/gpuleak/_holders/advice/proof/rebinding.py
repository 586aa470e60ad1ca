"""Whether a variable or an attribute may be set to None at the top of the block that binds it."""

import ast
from collections.abc import Iterable, Iterator

from gpuleak._holders.advice.program import Function, Loop, is_written, name_of
from gpuleak._holders.advice.proof import effects
from gpuleak._holders.advice.proof.meanings import Instance, Library, Meanings
from gpuleak._holders.advice.proof.symbols import is_resumable

LEAVES = ast.Break | ast.Continue | ast.Return | ast.Yield | ast.YieldFrom | ast.Await
_MOST_FUNCTIONS = 200


def is_dead_at_top(
    meanings: Meanings, block: Loop | Function, store: ast.AST, target: ast.expr
) -> bool:
    """Whether nothing can read the old value from there on, even if the new one fails to come."""
    program = meanings.program
    reads = reads_of(meanings, block, target)
    if reads is None or isinstance(block, ast.Lambda) or isinstance(store, ast.AugAssign):
        return False
    scope = program.scope(store)
    elsewhere = [read for read in reads if runs_in(meanings, read) is not scope]
    is_local = isinstance(target, ast.Name) and meanings.symbols.variable(target).scope is scope
    is_local &= isinstance(scope, Function)
    outlasts = bool(elsewhere) or not is_local
    leading = leading_to(meanings, elsewhere if is_local else list(reads))
    if leading is None or _may_be_resumed(meanings, store, outlasts):
        return False
    for node in _run_before(block.body, store):
        if node is None or isinstance(node, LEAVES) or node in reads or node in leading:
            return False
        if outlasts and isinstance(node, ast.Call) and _may_look_back(meanings, node):
            return False
    # An inner loop may not run at all.
    inner = program.loops(store)
    inner = inner[: inner.index(block)] if block in inner else inner
    inner = [store, *inner] if isinstance(store, ast.For) else inner
    return all(
        always_runs(loop) or all(loop in program.ancestors(read) for read in reads)
        for loop in inner
    )


def _may_look_back(meanings: Meanings, call: ast.Call) -> bool:
    callees = (each for each in meanings.callees(call) if isinstance(each, Library))
    return any(effects.imports_users_module(each.name) for each in callees)


def always_runs(loop: ast.AST) -> bool:
    items = getattr(loop, "iter", None)
    if isinstance(items, ast.Call) and name_of(items.func) == "range" and len(items.args) == 1:
        count = getattr(items.args[0], "value", None)
        return type(count) is int and count > 0
    return any(not isinstance(each, ast.Starred) for each in getattr(items, "elts", ()))


def runs_in(meanings: Meanings, node: ast.AST) -> ast.AST:
    """Its function or module. A generator expression may be left to run later."""
    program = meanings.program
    for above in program.ancestors(node):
        if isinstance(above, ast.GeneratorExp):
            taker = getattr(program.parent(above), "func", above)
            if name_of(taker) not in effects.EXHAUSTS:
                return above
        elif isinstance(above, Function | ast.Module):
            return above
    return node


def reads_of(meanings: Meanings, block: ast.AST, target: ast.expr) -> set[ast.expr] | None:
    program, symbols = meanings.program, meanings.symbols
    if isinstance(target, ast.Name):
        variable = symbols.variable(target)
        found = symbols.mentions(variable) + meanings.reflections(target.id, variable.scope)
        # `from module import name` reads it.
        aliases = [n for n in program.mentions(target.id) if isinstance(n, ast.alias)]
        if isinstance(variable.scope, ast.Module) and aliases:
            return None
    elif isinstance(target, ast.Attribute) and isinstance(target.value, ast.Name):
        owners = meanings.of(target.value)
        names = symbols.mentions(symbols.variable(target.value))
        if any(is_written(each) and block in program.ancestors(each) for each in names):
            return None
        if any(isinstance(each, Function) for each in symbols.members(target.attr)):
            return None
        found = symbols.attributes(target.attr)
        for owner in owners:
            if not isinstance(owner, Instance) or meanings.library_may_use(owner.cls, target.attr):
                return None
            wholes = list(_whole_uses(meanings, owner))
            if any(_is_handed_over(meanings, each) for each in wholes):
                return None
            found += wholes + meanings.reflections(target.attr, owner.cls, bool(wholes))
    else:
        return None
    return {
        each
        for each in found
        if not is_written(each) or isinstance(program.parent(each), ast.AugAssign)
    }


def _whole_uses(meanings: Meanings, owner: Instance) -> Iterator[ast.expr]:
    """Where a library gets such an object, or runs one of its own methods on it."""
    program = meanings.program
    makers = meanings.symbols.mentions(meanings.symbols.variable(owner.cls))
    trees = {program.module(each) for each in (owner.cls, *makers)}
    for node in (node for tree in trees for node in ast.walk(tree)):
        if not isinstance(node, ast.Name | ast.Attribute) or is_written(node):
            continue
        if owner not in meanings.of(node):
            continue
        above = program.parent(node)
        if not isinstance(above, ast.Attribute) or (
            not meanings.symbols.members(above.attr)
            and not any(map(is_written, program.attributes(above.attr)))
        ):
            yield node


def _is_handed_over(meanings: Meanings, node: ast.expr) -> bool:
    """To a library that may keep it, and read it at any time."""
    call = meanings.program.parent(node)
    call = meanings.program.parent(call) if isinstance(call, ast.keyword) else call
    if not isinstance(call, ast.Call) or call.func is node:
        return False
    names = [each.name for each in meanings.callees(call) if isinstance(each, Library)]
    return not all(map(effects.CONSUMES.match, names))


def leading_to(
    meanings: Meanings, reads: Iterable[ast.AST], until: ast.AST | None = None
) -> set[ast.AST] | None:
    """The calls that lead to these reads. None if one may come at any time, as in a thread, a
    signal's handler or a library's callback. The callers of `until` are left out."""
    calls: set[ast.AST] = set()
    functions = list(dict.fromkeys(runs_in(meanings, read) for read in reads))
    for function in functions:
        if isinstance(function, ast.Module) or function is until:
            continue
        if not isinstance(function, Function) or is_resumable(function):
            return None
        callers = meanings.callers(function)
        if callers is None or len(functions) > _MOST_FUNCTIONS:
            return None
        calls.update(callers)
        functions += {runs_in(meanings, call) for call in callers}.difference(functions)
    return calls


def _may_be_resumed(meanings: Meanings, store: ast.AST, outlasts: bool) -> bool:
    """Whether a handler may go on after the store has failed. If the variable outlasts the call,
    that includes the handlers of each caller."""
    program, places = meanings.program, [store]
    if outlasts and program.is_notebook:
        return True  # The next cell may.
    for place in places:
        for above in program.within_scope(place):
            managers = [item.context_expr for item in getattr(above, "items", ())]
            if hasattr(above, "handlers") or not all(map(meanings.is_transparent, managers)):
                return True
        function = program.scope(place)
        if outlasts and isinstance(function, Function):
            callers = None if is_resumable(function) else meanings.callers(function)
            if callers is None or len(places) > _MOST_FUNCTIONS:
                return True
            places += [call for call in callers if call not in places]
    return False


def _run_before(body: list[ast.stmt], store: ast.AST) -> Iterator[ast.AST | None]:
    """All that runs up to the end of the store. None if that depends on a condition."""
    for statement in body:
        nodes = list(ast.walk(statement))
        if store not in nodes:
            yield from nodes
            continue
        if isinstance(statement, Loop | ast.With):
            parts = [n for n in ast.iter_child_nodes(statement) if not isinstance(n, ast.stmt)]
            yield from (node for part in parts for node in ast.walk(part))
            if statement is not store:
                yield from _run_before(statement.body, store)
        else:
            yield from nodes if statement is store else [None]
        return
    yield None
