"""Edits that free memory sooner: dropping variables, collecting, and a tool's own switch."""

import ast
import copy
import sys

from gpuleak._holders.advice import edits
from gpuleak._holders.advice.case import VARIABLES, Case, Route
from gpuleak._holders.advice.edits import Insertion
from gpuleak._holders.advice.program import (
    Function,
    Loop,
    Program,
    UnsureError,
    is_written,
    name_of,
)
from gpuleak._holders.advice.proof.meanings import (
    PLAIN,
    TENSOR,
    TENSORS,
    Instance,
    Library,
    Meanings,
)
from gpuleak._holders.advice.proof.rebinding import is_dead_at_top
from gpuleak._holders.advice.stores import Fit, Store, assigned, can_repeat, find_stores
from gpuleak._holders.paths import Cycle
from gpuleak._holders.steps import Kind

_COMPREHENSIONS = (ast.ListComp, ast.DictComp, ast.GeneratorExp)
_HOLDS_LAYERS = {"Sequential", "ModuleList", "ModuleDict"}

Block = Loop | ast.FunctionDef
Binding = tuple[ast.AST, ast.expr]  # A statement, and its target.


def rebindings(program: Program, case: Case) -> list[list[Store]]:
    """For each variable or attribute that has to be dropped, the statements that bind it again."""
    for route in (case.path, *(route for route, _ in case.outer)):
        if found := _bound_again(program, route):
            return [found]
    # The object lasts, as one that drives the sweep does, and its attributes are what changes.
    return [_bound_again(program, member) for member in case.members]


def _bound_again(program: Program, route: Route) -> list[Store]:
    if route[-1].step.kind not in (*VARIABLES, Kind.ATTRIBUTE):
        return []
    found = [store for store in find_stores(program, route).found if store.fit is Fit.EXACT]
    if route[-1].step.kind is Kind.LOCAL:
        return [store for store in found if program.loops(store.node)]
    return [store for store in found if can_repeat(program, store.node)]


def drop_early(program: Program, case: Case) -> list[Insertion]:
    """Sets every holder to None at the top of the loop or function that makes the next value."""
    cycles = {rival.cycle for rival in case.rivals if rival.cycle}
    if not _bound_again(program, case.path) and any(in_cycle for _, in_cycle in case.outer):
        cycles.add(Cycle.COLLECTABLE)
    holders = [case, *(rival for rival in case.rivals if not rival.cycle)]
    groups = [rebindings(program, holder) for holder in holders]
    variables = [stores for group in groups for stores in group]
    if not all(groups) or not all(variables) or cycles - {Cycle.COLLECTABLE}:
        raise UnsureError
    meanings, first = Meanings(program), variables[0][0]
    blocks: list[Block] = [*reversed(program.loops(first.node)), *_own_function(program, first)]
    # Of loops within loops, each round of the innermost has a model of its own.
    making = repeating_blocks(program, case)[:1] if case.has_weights else []
    for block in [each for each in making if each in blocks] or blocks:
        inside = [[s for s in v if block in program.within_scope(s.node)] for v in variables]
        bindings: list[Binding] = [(each[0].node, each[0].target) for each in inside if each]
        if len(bindings) < len(variables):
            continue
        if all(is_dead_at_top(meanings, block, *each) for each in bindings):
            if not cycles:
                return _dropping(program, block, bindings)
            if block is run_block(meanings, case):
                return _collecting(meanings, case, block, bindings)
    raise UnsureError


def _dropping(program: Program, block: Block, bindings: list[Binding]) -> list[Insertion]:
    """One to a line, so that the edits of two findings can be seen to agree."""
    targets = sorted((t for _, t in bindings), key=lambda node: (node.lineno, node.col_offset))
    top = edits.first_statement(block)
    return [edits.above(program, top, f"{ast.unparse(each)} = None") for each in targets]


def _own_function(program: Program, store: Store) -> list[ast.FunctionDef]:
    """The function that binds it, if the variable outlasts that and the user's code calls it."""
    function = program.scope(store.node)
    if not isinstance(function, ast.FunctionDef) or function.decorator_list:
        return []
    is_local = (
        isinstance(store.target, ast.Name) and program.variable(store.target).scope is function
    )
    return [] if is_local or len(program.mentions(function.name)) < 2 else [function]


def on_stack(program: Program, case: Case) -> list[ast.stmt | None]:
    """The statements that allocated the memory, innermost first. None for a library's frame."""
    return [program.statement_at(file, line) for file, line in case.stack]


def repeating_blocks(program: Program, case: Case) -> list[Block]:
    """The loops and callbacks that make the memory anew, innermost first."""
    found: list[Block] = []
    for statement in filter(None, on_stack(program, case)):
        scope = program.scope(statement)
        if name_of(scope) != "forward" and not (
            case.has_weights and _makes_one_model(program, scope)
        ):
            found += program.loops(statement)
        if isinstance(scope, ast.FunctionDef) and scope.name not in ("__init__", "forward"):
            calls = program.callers(scope)
            around = [above for call in calls for above in program.within_scope(call)]
            if not calls or any(isinstance(above, _COMPREHENSIONS) for above in around):
                found.append(scope)
    return list(dict.fromkeys(found))


def _makes_one_model(program: Program, scope: ast.AST) -> bool:
    """Then its loops make layers."""
    last = scope.body[-1] if isinstance(scope, ast.FunctionDef) else None
    values = [last.value] if isinstance(last, ast.Return) else []
    if values and isinstance(values[0], ast.Name):
        bound = program.bindings(program.variable(values[0]))
        values = [None if program.loops(each) else assigned(program, each) for each in bound]
    made = {name_of(each.func) if isinstance(each, ast.Call) else "" for each in values}
    return name_of(scope) == "__init__" or (bool(made) and made <= _HOLDS_LAYERS)


def run_block(meanings: Meanings, case: Case) -> Block | None:
    """One that comes round once for each model or each run, and not for each step.

    A collection takes as long as tens of steps. Where there is no model to go by, only a block with
    nothing around it that repeats is known to be the one that makes the runs. A copy of a model is
    none to go by: meta-learning makes one in each step.
    """
    program = meanings.program
    blocks = repeating_blocks(program, case)
    is_copy = any(file == copy.__file__ for file, _ in case.stack)
    if blocks and case.has_weights and not is_copy and not _is_built_lazily(meanings, case):
        return blocks[0]
    return (
        blocks[0] if len(blocks) == 1 and not _is_entered_again(program, case, blocks[0]) else None
    )


def _is_entered_again(program: Program, case: Case, block: Block) -> bool:
    """As by `train(0.1)` and then `train(0.01)`, which are runs with no loop around them."""
    stack = list(filter(None, on_stack(program, case)))
    at = next(n for n, each in enumerate(stack) if block in program.ancestors(each))
    outer = map(program.scope, stack[at + isinstance(block, ast.FunctionDef) :])
    return any(isinstance(each, Function) and len(program.callers(each)) > 1 for each in outer)


def _is_built_lazily(meanings: Meanings, case: Case) -> bool:
    """Whether a call of the model made its weights, which may be in the first of many steps."""
    program = meanings.program
    statements = list(filter(None, on_stack(program, case)))
    if any(name_of(program.scope(each)) == "forward" for each in statements):
        return True
    calls = [n for each in statements[:1] for n in ast.walk(each) if isinstance(n, ast.Call)]
    callees = [callee for call in calls for callee in meanings.callees(call)]
    return any(isinstance(each, Instance) or getattr(each, "call", None) for each in callees)


def collect(program: Program, case: Case) -> list[Insertion]:
    meanings = Meanings(program)
    block = run_block(meanings, case)
    found = _collecting(meanings, case, block, []) if block else []
    if not found:
        raise UnsureError
    return found


def _collecting(
    meanings: Meanings, case: Case, block: Block, dead: list[Binding]
) -> list[Insertion]:
    """A collection frees nothing that the last round's variables still refer to."""
    program, top = meanings.program, edits.first_statement(block)
    stack = [each for each in on_stack(program, case) if each and block in program.ancestors(each)]
    stack = [each for each in stack if program.scope(each) is program.scope(top)]
    holding = _holding(meanings, block, stack)
    if not all(is_dead_at_top(meanings, block, *each) for each in holding):
        raise UnsureError
    found = _dropping(program, block, dead + holding)
    lines = [statement.lineno for statement, _ in dead + holding if isinstance(statement, ast.stmt)]
    first = min(lines + [each.lineno for each in stack], default=top.lineno)
    calls = [s.value for s in block.body if isinstance(s, ast.Expr) and s.lineno < first]
    if any(meanings.names(call) == ["gc.collect()"] for call in calls):
        return found
    return [*found, *edits.importing(program, top, "gc"), edits.above(program, top, "gc.collect()")]


def _holding(meanings: Meanings, block: Block, stack: list[ast.stmt]) -> list[Binding]:
    """The objects that outlast a round, of those that the allocating statements have to do with."""
    program, scope = meanings.program, meanings.program.scope(block.body[0])
    bindings: dict[str, Binding] = {}
    dropped = set()
    targets = [n for n in ast.walk(block) if isinstance(n, ast.Name | ast.Attribute)]
    for target in sorted(filter(is_written, targets), key=lambda node: node.lineno):
        statement, text = program.statement(target), ast.unparse(target)
        own = meanings.symbols.variable(target).scope if isinstance(target, ast.Name) else None
        if program.scope(target) is not scope or own is block or isinstance(own, ast.expr):
            continue
        value = statement.value if isinstance(statement, ast.Assign | ast.AnnAssign) else None
        if isinstance(statement, ast.Delete) or getattr(value, "value", 0) is None:
            dropped |= {text} if statement in block.body else set()
        elif value and any(isinstance(node, ast.Call) for node in ast.walk(value)):
            # What the source does not show may as well be a score, which a later round needs.
            is_spare = statement in stack and _may_be_object(meanings, target)
            if _is_object(meanings, target) or (
                is_spare and is_dead_at_top(meanings, block, statement, target)
            ):
                bindings.setdefault(text, (statement, target))

    def named_in(statement: ast.AST) -> set[str]:
        nodes = (n for n in ast.walk(statement) if isinstance(n, ast.Name | ast.Attribute))
        return bindings.keys() & map(ast.unparse, nodes)

    groups = [named_in(statement) for statement, _ in bindings.values()]
    groups += [named_in(each) for each in block.body if isinstance(each, ast.Expr)]
    found = set().union(*map(named_in, stack))
    for _ in groups:
        found = found.union(*(group for group in groups if group & found))
    return [binding for text, binding in bindings.items() if text in found - dropped]


def _is_object(meanings: Meanings, target: ast.expr) -> bool:
    """One that a constructor has made, as against a number or a tensor that a model has given."""
    for each in meanings.of(target):
        name = each.name if isinstance(each, Library) and each.call else ""
        is_standard = name.partition(".")[0] in (*sys.stdlib_module_names, "numpy")
        if isinstance(each, Instance) or (name.count("(") == 1 and not is_standard):
            return True
    return False


def _may_be_object(meanings: Meanings, target: ast.expr) -> bool:
    return not meanings.of(target) <= {PLAIN, TENSOR, TENSORS}


def switch_on(program: Program, call: ast.Call, option: str) -> list[Insertion]:
    """Adds `option=True` to the call."""
    given: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
    if any(word.arg in (option, None) for word in call.keywords):
        raise UnsureError
    source = program.source(call)
    end = Insertion(source, call.end_lineno or 0, (call.end_col_offset or 0) - 1, f"{option}=True")
    if not given:
        return [end]
    last = max(given, key=lambda node: (node.end_lineno or 0, node.end_col_offset or 0))
    line, column = last.end_lineno or 0, last.end_col_offset or 0
    return [Insertion(source, line, column, f", {option}=True")]
