"""Edits that store a tensor without its graph, or without the rest of its storage."""

import ast
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from gpuleak._holders.advice import edits
from gpuleak._holders.advice.case import Case, Form, Shape, Veto
from gpuleak._holders.advice.edits import Insertion
from gpuleak._holders.advice.lifetimes import on_stack, repeating_blocks
from gpuleak._holders.advice.program import Function, Program, UnsureError, name_of
from gpuleak._holders.advice.proof.gradients import prove_no_gradients
from gpuleak._holders.advice.proof.meanings import UNKNOWN, Instance, Meanings
from gpuleak._holders.advice.proof.uses import (
    Changed,
    DifferentiatedError,
    prove_graph_unused,
    prove_unwritten,
)
from gpuleak._holders.advice.stores import (
    Store,
    assigned,
    can_repeat,
    carrying,
    is_number,
    returns,
    stores_of,
    summed_up_in,
)

_DEEPEST = 8
_LONGEST_WRAPPED_LOOP = 20
_ATOMS = (ast.Name, ast.Attribute, ast.Subscript, ast.Call)
_WITHOUT_EFFECTS = (
    *(ast.Name, ast.Attribute, ast.Subscript, ast.Constant, ast.expr_context),
    *(ast.Slice, ast.Tuple, ast.UnaryOp, ast.unaryop),
)
_WRAPPABLE = (*_ATOMS, ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Await)
_COMPOSITES = (ast.BinOp, ast.UnaryOp, ast.IfExp, ast.Tuple, ast.List, ast.Dict)
# How the source may show that a value is of that form.
_MAKERS = {
    Form.DICT: (ast.Dict, ast.DictComp),
    Form.LIST: (ast.List, ast.ListComp),
    Form.TUPLE: (ast.Tuple,),
}


def store_less(program: Program, case: Case) -> list[Insertion]:
    """For every lasting holder of the memory, since any one of them would keep it."""
    rivals = [rival for rival in case.rivals if rival.is_lasting and not rival.cycle]
    holders = [case, *(replace(rival, stack=case.stack) for rival in rivals)]
    if _carrying(program, case):
        holders = [each for each in holders if gathers(each) or _carrying(program, each)]
    if case.veto:
        raise DifferentiatedError if case.veto is Veto.BACKWARD else UnsureError
    meanings = Meanings(program)
    try:
        return [each for holder in holders for each in _Rewriter(meanings, holder).run()]
    except UnsureError:
        if case.waste != "graph" or case.has_gradients:
            raise
        with suppress(UnsureError):
            prove_no_gradients(meanings)
            return _without_gradients(program, case)
        raise


def gathers(case: Case) -> bool:
    """Whether it is a collection, as against a variable or the tuple in one."""
    return any(place.step.is_folded and not place.is_in_tuple for place in case.growing)


def _carrying(program: Program, case: Case) -> tuple[Store, ...]:
    return carrying(program, stores_of(program, case)) if case.waste == "graph" else ()


def _without_gradients(program: Program, case: Case) -> list[Insertion]:
    found = []
    stack = list(filter(None, on_stack(program, case)))
    for store in _repeating(program, stores_of(program, case).found):
        block = [*program.loops(store.node), program.scope(store.node)][0]
        # The graph must be made inside the block. A hook or a helper is only handed it.
        if not any(block in program.within_scope(statement) for statement in stack):
            block = next(iter(repeating_blocks(program, case)), store.node)
        if not isinstance(block, ast.FunctionDef | ast.For | ast.While) or edits.suspends(block):
            raise UnsureError
        found += edits.importing(program, block, "torch")
        if isinstance(block, ast.FunctionDef):
            found.append(edits.decorating(program, block, "@torch.no_grad()"))
        elif (block.end_lineno or 0) - block.lineno < _LONGEST_WRAPPED_LOOP:
            found += edits.under(program, block, "with torch.no_grad():")
        else:
            raise UnsureError
    return found


def detaching(name: str, is_tuple: bool) -> str:
    """The statement that takes a variable's graph away."""
    if is_tuple:
        return f"{name} = tuple(v.detach() if torch.is_tensor(v) else v for v in {name})"
    return f"{name} = {name}.detach()"


def _repeating(program: Program, stores: Sequence[Store]) -> list[Store]:
    found = [store for store in stores if len(stores) == 1 or can_repeat(program, store.node)]
    if not found:
        raise UnsureError
    return found


def _merged(shapes: Sequence[Shape]) -> tuple[Shape, bool]:
    """One shape for all that need a change, and whether all the values have it."""
    wasteful = [shape for shape in shapes if shape.keeps_too_much]
    if not wasteful:
        raise UnsureError
    if all(shape.form is Form.TENSOR for shape in wasteful):
        has_graph, is_view = any(s.has_graph for s in shapes), any(s.is_view for s in shapes)
        return Shape(Form.TENSOR, has_graph, is_view), all(s.form is Form.TENSOR for s in shapes)
    if len(set(shapes)) > 1:
        raise UnsureError
    return wasteful[0], True


class _Rewriter:
    """Finds where to make the change, by any means. The proof then starts from what was changed."""

    def __init__(self, meanings: Meanings, case: Case) -> None:
        self._meanings = meanings
        self._program = meanings.program
        self._case = case
        self._insertions: list[Insertion] = []
        self._detached: list[Changed] = []
        self._copied: list[Changed] = []
        self._is_uniform = True  # The job stored nothing but tensors in the place in hand.
        self._may_wrap = False  # In a lambda, which is the last resort, as it reads worst.

    def run(self) -> list[Insertion]:
        program, case = self._program, self._case
        shape, is_uniform = _merged(list(case.shapes))
        found = _repeating(program, stores_of(program, case).found)
        if gathers(case):
            return self._run(found, shape, is_uniform)
        if carried := _carrying(program, case):
            return self._run(carried, shape, is_uniform)
        # A sum's graph has to be cut where it grows, or it still gets as large before it is let go.
        is_graph = shape == Shape(Form.TENSOR, has_graph=True)
        if is_graph and (sums := summed_up_in(program, found, repeating_blocks(program, case))):
            with suppress(DifferentiatedError):
                return _Rewriter(self._meanings, case)._run(sums, shape, is_uniform)
        return self._run(found, shape, is_uniform)

    def _run(self, found: Sequence[Store], shape: Shape, is_uniform: bool) -> list[Insertion]:
        for store in found:
            is_alone = is_uniform and len(found) == 1
            self._is_uniform, self._may_wrap = is_uniform, False
            try:
                self._rewrite_store(store, shape, is_alone)
            except UnsureError:
                try:
                    self._detach_afterwards(store, shape)
                except UnsureError:
                    self._is_uniform, self._may_wrap = is_uniform, True
                    self._rewrite_store(store, shape, is_alone)
        if not self._insertions:
            raise UnsureError
        prove_graph_unused(self._meanings, self._detached)
        prove_unwritten(self._meanings, self._copied)
        return self._insertions

    def _rewrite_store(self, store: Store, shape: Shape, is_alone: bool) -> None:
        value = store.value
        if value is None:
            raise UnsureError
        if store.is_many:
            self._each(value, shape, _DEEPEST)
            return
        if isinstance(value, ast.BinOp) and not isinstance(store.node, ast.AugAssign):
            sides = [s for s in (value.left, value.right) if not _is_target(store, s)]
            value = sides[0] if len(sides) == 1 else value
        program, function = self._program, self._program.scope(value)
        if is_alone and isinstance(function, Function):
            # A helper that also serves other collections is left as it is, if that can be done.
            parameters, callers = _deciding_parameters(program, value), program.callers(function)
            if len(callers) > 1 and all(program.scope(each) is function for each in parameters):
                argument = self._only_argument(function, parameters, callers)
                value = argument if argument and self._meanings.is_tensor(argument) else value
        self._rewrite(value, shape, _DEEPEST)

    def _detach_afterwards(self, store: Store, shape: Shape) -> None:
        """Where the value is not written out, as in `out, hidden = rnn(x, hidden)`."""
        program, target, statement = self._program, store.written, store.node
        needs_copy = shape.is_view and gathers(self._case)
        if shape.form is not Form.TENSOR or not shape.has_graph or needs_copy:
            raise UnsureError
        if not target or not isinstance(statement, ast.Assign | ast.AugAssign):
            raise UnsureError
        # Otherwise the graph grows through some other variable.
        if not gathers(self._case) and store not in _carrying(program, self._case):
            raise UnsureError
        is_nested = not store.is_many and self._case.growing[-1].is_in_tuple
        if is_nested or not self._is_without_effects(target):
            raise UnsureError
        name = ast.unparse(target)
        code = detaching(name, store.is_many)
        is_tensor = self._is_uniform and store.value and self._meanings.is_tensor(store.value)
        if store.is_many or not is_tensor:
            test = f"type({name}) is tuple" if store.is_many else f"torch.is_tensor({name})"
            code = f"if {test}:\n{edits.indent_unit(program, statement)}{code}"
            self._insertions += edits.importing(program, statement, "torch")
        if store.is_many:
            edits.need_builtins(program, statement, "type", "tuple")
        self._detached.append((target, store.is_many))
        self._insertions.append(edits.below(program, statement, code))

    def _is_on_path(self, call: ast.Call) -> bool:
        """Whether it is a method of an object that the path names."""
        names = {place.step.name for place in self._case.growing} - {""}
        return name_of(getattr(call.func, "value", call.func)) in names

    def _only_argument(
        self, function: Function, parameters: list[ast.arg], callers: list[ast.Call]
    ) -> ast.expr | None:
        """The tensor that a helper of many collections is given for this one."""
        names = {place.step.name for place in self._case.growing} - {""}

        def is_for_it(call: ast.Call) -> bool:
            given = [
                getattr(a, "value", None) if isinstance(a, ast.Constant) else name_of(a)
                for a in call.args
            ]
            return self._is_on_path(call) or not names.isdisjoint(given)

        calls = list(filter(is_for_it, callers))
        if len(calls) != 1:
            return None
        given = self._program.arguments(calls[0], function).items()
        values = [value for value, to in given if to in parameters and not is_number(value)]
        return values[0] if len(values) == 1 else None

    def _rewrite(self, node: ast.expr, shape: Shape, depth: int) -> None:
        if not shape.keeps_too_much or is_number(node):
            return
        if depth == 0 or shape.form is Form.OPAQUE or isinstance(node, ast.Starred):
            raise UnsureError
        if isinstance(node, ast.IfExp):
            self._rewrite(node.body, shape, depth - 1)
            self._rewrite(node.orelse, shape, depth - 1)
        elif shape.form is Form.TENSOR:
            self._tensor(node, shape)
        elif parts := _written_out(node, shape):
            for value, part in parts:
                self._rewrite(value, part, depth - 1)
        elif origin := self._origin(node):
            self._rewrite(origin, shape, depth - 1)
        elif shape.form is Form.RECORD:
            raise UnsureError
        else:
            item, is_uniform = _merged([part for _, part in shape.parts])
            self._is_uniform &= is_uniform
            self._each(node, item, depth, shape.form)

    def _each(self, node: ast.expr, shape: Shape, depth: int, form: Form | None = None) -> None:
        """Rewrites the items of a collection. Without `form`, it is only iterated over."""
        if isinstance(node, ast.List | ast.Tuple | ast.Set | ast.Dict):
            values = node.values if isinstance(node, ast.Dict) else node.elts
            for value in values:
                self._rewrite(value, shape, depth - 1)
        elif isinstance(node, ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp):
            value = node.value if isinstance(node, ast.DictComp) else node.elt
            self._rewrite(value, shape, depth - 1)
        else:
            self._copy(node, shape, form)

    def _copy(self, node: ast.expr, shape: Shape, form: Form | None) -> None:
        program, above = self._program, self._program.parent(node)
        if form is None and isinstance(above, ast.Call) and name_of(above.func) == "extend":
            form = Form.LIST
        elif not form or not all(isinstance(m, _MAKERS[form]) for m in self._meanings.of(node)):
            raise UnsureError
        else:  # The original would no longer be the stored one.
            self._copied.append((node, False))
        if shape.form is not Form.TENSOR or not isinstance(node, _ATOMS):
            raise UnsureError
        item = self._guarded("value", _methods(shape), node)
        before, after = {
            Form.DICT: (f"{{key: {item} for key, value in ", ".items()}"),
            Form.LIST: (f"[{item} for value in ", "]"),
            Form.TUPLE: (f"tuple({item} for value in ", ")"),
        }[form]
        edits.need_builtins(program, node, "tuple")
        self._insert(node, shape, before, after, are_items=True)

    def _origin(self, node: ast.expr) -> ast.expr | None:
        """Where a record is written out, if nothing but this node takes it from there."""
        program = self._program
        found: list[ast.expr | None] = []
        if isinstance(node, ast.Name):
            found = [assigned(program, b) for b in program.bindings(program.variable(node))]
        elif isinstance(node, ast.Call) and len(functions := program.callees(node)) == 1:
            is_only = program.callers(functions[0]) == [node]
            found = list(returns(program, functions[0])) if is_only else []
        is_one = len(found) == 1 and isinstance(found[0], (*_COMPOSITES, ast.Name, ast.Call))
        return found[0] if is_one else None

    def _guarded(self, name: str, methods: str, node: ast.expr) -> str:
        self._insertions += edits.importing(self._program, node, "torch")
        return f"{name}{methods} if torch.is_tensor({name}) else {name}"

    def _tensor(self, node: ast.expr, shape: Shape) -> None:
        methods, above = _methods(shape), self._program.parent(node)
        if isinstance(node, ast.Call) and name_of(node.func) in ("detach", "clone"):
            methods = methods.replace(f".{name_of(node.func)}()", "")
        if not methods:
            return
        if self._meanings.is_tensor(node) and (self._is_uniform or isinstance(node, ast.Call)):
            before, after = ("", methods) if isinstance(node, _ATOMS) else ("(", ")" + methods)
        elif isinstance(node, _ATOMS) and self._is_without_effects(node):
            name = ast.unparse(node)
            before, after = "", self._guarded(name, methods, node).removeprefix(name)
            if isinstance(above, ast.BinOp | ast.IfExp):
                before, after = "(", after + ")"
        elif self._may_wrap and isinstance(node, _WRAPPABLE):
            before, after = f"(lambda v: {self._guarded('v', methods, node)})(", ")"
        else:
            raise UnsureError
        self._insert(node, shape, before, after)

    def _is_without_effects(self, node: ast.expr) -> bool:
        """Whether it may be evaluated again. A property or a data set may draw a new sample."""
        meanings, members = self._meanings, self._meanings.symbols.members
        for each in ast.walk(node):
            if not isinstance(each, _WITHOUT_EFFECTS):
                return False
            if isinstance(each, ast.Attribute | ast.Subscript):
                names = (name_of(each), "__getattr__") if name_of(each) else ("__getitem__",)
                is_code = any(isinstance(m, Function) for name in names for m in members(name))
                if is_code and any(
                    isinstance(m, Instance) or m == UNKNOWN for m in meanings.of(each.value)
                ):
                    return False
        return True

    def _insert(
        self, node: ast.expr, shape: Shape, before: str, after: str, are_items: bool = False
    ) -> None:
        self._detached += [(node, are_items)] * shape.has_graph
        self._copied += [(node, are_items)] * shape.is_view
        self._insertions += edits.around(self._program, node, before, after)


def _methods(shape: Shape) -> str:
    return ".detach()" * shape.has_graph + ".clone()" * shape.is_view


def _deciding_parameters(program: Program, value: ast.expr) -> list[ast.arg]:
    """Those that it is made from, also by way of variables."""
    pending: list[ast.AST] = [value]
    for node in pending:
        following: Sequence[ast.AST | None] = ()
        if isinstance(node, _COMPOSITES):
            following = list(ast.iter_child_nodes(node))
        elif isinstance(node, ast.Name) and not program.class_of_self(node):
            bindings = program.bindings(program.variable(node))
            following = [b if isinstance(b, ast.arg) else assigned(program, b) for b in bindings]
        pending += [each for each in following if each and each not in pending]
    return [node for node in pending if isinstance(node, ast.arg)]


def _is_target(store: Store, node: ast.expr) -> bool:
    targets = getattr(store.node, "targets", ())
    return ast.unparse(node) in map(ast.unparse, targets)


def _written_out(node: ast.expr, shape: Shape) -> list[tuple[ast.expr, Shape]]:
    """The expression for each part that needs a change, if the node spells them all out."""
    keys = [key for key, _ in shape.parts]
    values: dict[object, ast.expr] = {}
    if isinstance(node, ast.Tuple | ast.List) and shape.form in (Form.TUPLE, Form.LIST):
        if len(node.elts) == len(keys):
            return list(zip(node.elts, (part for _, part in shape.parts), strict=True))
    elif isinstance(node, ast.Dict) and shape.form is Form.DICT:
        pairs = zip(node.keys, node.values, strict=True)
        values = {key.value: value for key, value in pairs if isinstance(key, ast.Constant)}
    elif isinstance(node, ast.Call) and name_of(node.func) == (shape.name or "dict"):
        values = {word.arg: word.value for word in node.keywords if word.arg}
        values |= dict(zip(keys, node.args, strict=False)) if shape.form is Form.RECORD else {}
    needed = [(key, part) for key, part in shape.parts if part.keeps_too_much]
    if not all(key in values for key, _ in needed):
        return []
    return [(values[key], part) for key, part in needed]
