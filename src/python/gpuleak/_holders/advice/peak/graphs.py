"""A forward pass whose graph no backward pass uses, and the edit that runs it under no_grad()."""

import ast
from collections.abc import Sequence
from contextlib import closing, suppress

from gpuleak._holders.advice import edits
from gpuleak._holders.advice.edits import Insertion
from gpuleak._holders.advice.peak.items import GIVES_UP, Spare, lines_of
from gpuleak._holders.advice.program import Function, Program, UnsureError, is_written, name_of
from gpuleak._holders.advice.proof import effects
from gpuleak._holders.advice.proof.flow import ANY, Value, operands
from gpuleak._holders.advice.proof.forward import prove_same_without_graph
from gpuleak._holders.advice.proof.lives import Lives
from gpuleak._holders.advice.proof.meanings import Meanings
from gpuleak._holders.advice.proof.order import may_swallow, span
from gpuleak._holders.advice.proof.uses import DifferentiatedError, GraphUses
from gpuleak._holders.advice.stores import is_in_place

_Simple = ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Return | ast.Expr


def graph_off(program: Program, stack: Sequence[tuple[str, int]]) -> Spare | None:
    """`stack` has the file and line of each frame that made a part of the graph, innermost first.

    The job must have shown that no backward pass used it. Stacks that come to one statement give
    equal items, but for `frame`. None if the source shows that a backward pass may yet come.
    """
    with suppress(*GIVES_UP):
        lives = Lives(Meanings(program))
        statements = [program.statement_at(*each) for each in stack]
        scopes = [name_of(program.scope(each)) if each else "" for each in statements]
        advice, is_shared = None, False
        for at, statement in enumerate(statements):
            if not isinstance(statement, _Simple):
                continue
            item = _advice(program, statement)._replace(frame=at)
            try:
                way = _without_graph(lives, statement)
                _need_no_autocast(lives.meanings, stack[at:], statements[at:])
                return item.edited(way)
            except DifferentiatedError:
                is_shared = True  # It may be a helper that the training calls too.
                advice = None
            except GIVES_UP:
                if _detached(statement):
                    return item
                # A model's own lines are no place for advice, as the training may run them too.
                is_in_model = not {"forward", "__call__"}.isdisjoint(scopes[at:])
                if not is_in_model and not (is_shared and isinstance(statement, ast.Expr)):
                    advice = advice or item
            if advice and not isinstance(statement, ast.Return):
                break
        return advice
    return None


def _advice(program: Program, statement: _Simple) -> Spare:
    targets = _targets(statement)
    name = edits.quote(targets[0]) if targets else ""
    text = (
        f"No backward pass uses the graph {f'behind `{name}`' if name else 'that is made here'}, "
    )
    text += "but activations are saved for one. Compute it under `torch.no_grad()`."
    lines = lines_of(program, program.scope(statement), span(statement))
    return Spare(edits.location(program, statement), text, lines)


def _targets(statement: ast.AST) -> list[ast.expr]:
    target = getattr(statement, "target", None)
    return [target] if target else getattr(statement, "targets", [])


def _detached(statement: ast.stmt) -> list[ast.Call]:
    """The calls whose result is detached at once."""
    owners = (
        n.value for n in ast.walk(statement) if isinstance(n, ast.Attribute) and n.attr == "detach"
    )
    return [each for each in owners if isinstance(each, ast.Call)]


def _without_graph(lives: Lives, statement: _Simple) -> list[Insertion]:
    meanings, program, value = lives.meanings, lives.meanings.program, statement.value
    if value is None or edits.suspends(statement) or ast.NamedExpr in map(type, ast.walk(value)):
        raise UnsureError
    try:
        _prove_unused(lives, statement, value)
    except UnsureError:
        # As in `loss = error(student(x), teacher(x).detach())`.
        calls = _detached(statement)
        if len(calls) != 1 or isinstance(program.scope(statement), ast.ClassDef):
            raise
        value = calls[0]
        if "super" in map(name_of, ast.walk(value)):
            raise
        way = edits.around(program, value, "torch.no_grad()(lambda: ", ")()")
    else:
        way = edits.under(program, statement, "with torch.no_grad():")
    prove_same_without_graph(meanings, value)
    return [*edits.importing(program, statement, "torch"), *way]


def _has_no_graph(node: ast.expr) -> bool:
    member = node.func if isinstance(node, ast.Call) else node
    if not isinstance(member, ast.Attribute):
        return isinstance(node, ast.Constant)
    if member.attr in effects.FACTS | effects.WITHOUT_GRAPH:
        return True
    return member.attr in ("cpu", "cuda", "float", "clone") and _has_no_graph(member.value)


def _prove_unused(lives: Lives, statement: _Simple, value: ast.expr) -> None:
    """Nothing that the statement gives or stores is differentiated."""
    parts = [n for target in _targets(statement) for n in ast.walk(target)]
    is_sum = isinstance(getattr(statement, "op", ast.Add()), ast.Add | ast.Sub)
    given = [value]
    if isinstance(statement, ast.Expr) and isinstance(value, ast.Call):
        if name_of(value.func) == "backward":
            raise DifferentiatedError
        given = operands(value)
    # A write in place, to a tensor that has a graph, would go unrecorded.
    if is_sum and ast.Subscript not in map(type, parts):
        given = [each for each in given if not _has_no_graph(each)]
    for keys in ((), (ANY,)):  # It is a tensor, or else a record of them.
        with closing(_Reached(lives, statement)) as flow:
            for each in given:
                flow.add(each, Value(keys))
            try:
                return flow.conclude()
            except UnsureError as error:
                if keys or isinstance(error, DifferentiatedError):
                    raise


def _need_no_autocast(
    meanings: Meanings, stack: Sequence[tuple[str, int]], statements: list[ast.stmt | None]
) -> None:
    """It would keep the weights that it casts, with no graph, for the rest of its block."""
    program = meanings.program
    if any(file.endswith("/autocast_mode.py") for file, _ in stack):  # As a decorator.
        raise UnsureError
    for at, statement in enumerate(statements):
        if not statement:
            continue
        # A trainer that calls a method, as Lightning does `training_step`, has its own autocast.
        scope, callers = program.scope(statement), statements[at + 1 : at + 2]
        is_method = isinstance(scope, Function) and program.is_method(scope)
        if is_method and callers == [None] and name_of(scope) != "forward":
            raise UnsureError
        for above in program.within_scope(statement):
            if isinstance(above, ast.With) and above.body != statements[:1]:
                names = [n for item in above.items for n in meanings.names(item.context_expr)]
                if may_swallow(meanings, above) or any("autocast" in each for each in names):
                    raise UnsureError


class _Reached(GraphUses):
    """Follows a variable only to the reads that this value can come to, since a script's training
    and validation often have the same names."""

    def __init__(self, lives: Lives, statement: ast.stmt) -> None:
        super().__init__(lives.meanings)
        self._lives, self._statement = lives, statement

    def bind(self, target: ast.AST, value: Value) -> None:
        life = None
        if isinstance(target, ast.Name):
            with suppress(UnsureError):
                life = self._lives.of_variable(self.symbols.variable(target))
        if life is None or life.others:
            super().bind(target, value)
            return
        steps = life.order.reached([life.step(target)], life.ends)
        is_direct = self.program.statement(target) is self._statement
        is_direct &= not isinstance(self._statement, ast.AugAssign)
        for node in life.reads:
            if life.step(node) in steps or life.step(node) == life.step(target) not in life.ends:
                above = self.program.parent(node)
                # PyTorch refuses to record a write to a view that was made under no_grad().
                is_changed = is_written(node) or is_written(above) or is_in_place(name_of(above))
                if is_direct and is_changed:
                    raise UnsureError
                self.add(node, value)  # type: ignore[arg-type]
