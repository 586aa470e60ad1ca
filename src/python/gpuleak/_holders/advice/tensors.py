"""Edits that store a tensor without its graph, or without the rest of its storage."""

import ast
from collections.abc import Sequence

from gpuleak._holders.advice import edits
from gpuleak._holders.advice.case import Case, Form, Shape
from gpuleak._holders.advice.edits import Insertion
from gpuleak._holders.advice.gradients import may_be_differentiated, never_trains
from gpuleak._holders.advice.lifetimes import on_stack, top_of_run
from gpuleak._holders.advice.program import Function, Program, UnsureError, is_written, name_of
from gpuleak._holders.advice.stores import (
    Fit,
    Store,
    assigned,
    can_repeat,
    carrying,
    is_in_place,
    is_number,
    returns,
    stores_of,
)
from gpuleak._holders.advice.values import deciding_parameters, is_loop_variable, may_be_number

_DEEPEST = 8
_LONGEST_WRAPPED_LOOP = 20
_ATOMS = (ast.Name, ast.Attribute, ast.Subscript, ast.Call)
_WITHOUT_EFFECTS = (ast.Name, ast.Attribute, ast.Subscript, ast.Constant, ast.expr_context)


class DifferentiatedError(UnsureError):
    """The graph may be needed."""


def store_less(program: Program, case: Case) -> list[Insertion]:
    """For every lasting holder of the memory, since any one of them would keep it."""
    holders = [case, *(rival for rival in case.rivals if rival.is_lasting and not rival.cycle)]
    if _carrying(program, case):
        holders = [each for each in holders if gathers(each) or _carrying(program, each)]
    failure = UnsureError
    try:
        return [each for holder in holders for each in _Rewriter(program, holder).run()]
    except UnsureError as error:
        failure = type(error)
    if case.waste == "graph" and not case.has_gradients and never_trains(program):
        return _without_gradients(program, case)
    raise failure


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
            block = program.parent(top_of_run(program, case))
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
    def __init__(self, program: Program, case: Case) -> None:
        self._program = program
        self._case = case
        self._insertions: list[Insertion] = []
        self._detached: list[ast.expr] = []
        self._is_sure = True  # That the expression in hand always has the shape that was seen.

    def run(self) -> list[Insertion]:
        program = self._program
        stores = stores_of(program, self._case)
        if self._case.waste == "graph" and may_be_differentiated(program, stores.mentions):
            raise DifferentiatedError
        shape, is_uniform = _merged(list(self._case.shapes))
        found = _repeating(program, stores.found)
        if not gathers(self._case):
            found = list(_carrying(program, self._case)) or found
        is_alike = len({ast.dump(store.value) for store in found if store.value}) <= 1
        for store in found:
            self._is_sure = is_uniform and is_alike and store.fit is Fit.EXACT
            # As in `total.mul_(decay)`, whose argument need not be the tensor.
            self._is_sure &= (
                not store.is_in_place
                or not isinstance(store.node, ast.Call)
                or isinstance(store.value, ast.Call)
            )
            try:
                self._rewrite_store(store, shape, is_alone=is_uniform and len(found) == 1)
            except UnsureError:
                self._detach_afterwards(store, shape)
        if not self._insertions:
            raise UnsureError
        if shape.has_graph and may_be_differentiated(program, [*stores.mentions, *self._detached]):
            raise DifferentiatedError
        storing = {store.node for store in stores.found}
        others = [each for each in stores.mentions if program.statement(each) not in storing]
        if shape.is_view and any(_is_changed(program, each) for each in others):
            raise UnsureError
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
        parameters = deciding_parameters(program, value)
        if parameters and isinstance(function, Function):
            callers = program.callers(function)
            # Its other objects may be given numbers.
            has_peers = program.is_method(function) and not all(map(self._is_on_path, callers))
            is_own = all(program.scope(each) is function for each in parameters)
            if len(callers) > 1 or has_peers or not is_own:
                self._is_sure = False
                if is_alone and is_own:
                    argument = self._only_argument(function, parameters, callers)
                    if argument and not is_loop_variable(program, argument):
                        value, self._is_sure = argument, True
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
        if is_nested or not all(isinstance(node, _WITHOUT_EFFECTS) for node in ast.walk(target)):
            raise UnsureError
        name = ast.unparse(target)
        code = detaching(name, store.is_many)
        if store.is_many and store.fit is not Fit.EXACT:
            raise UnsureError
        if not self._is_sure and not store.is_many:
            code = f"if torch.is_tensor({name}):\n{edits.indent_unit(program, statement)}{code}"
        if "torch." in code:
            self._insertions += edits.importing(program, statement, "torch")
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
            self._is_sure &= is_number(node.body) or is_number(node.orelse)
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
            self._is_sure &= is_uniform
            self._each(node, item, depth, shape.form)

    def _each(self, node: ast.expr, shape: Shape, depth: int, form: Form | None = None) -> None:
        """Rewrites the items of a collection. Without `form`, it is only iterated over."""
        if isinstance(node, ast.List | ast.Tuple | ast.Set | ast.Dict):
            values = node.values if isinstance(node, ast.Dict) else node.elts
            self._is_sure &= len(values) == 1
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
        # The original would no longer be the stored one.
        is_shared = form and _is_changed(program, node, also_as_collection=True)
        if shape.form is not Form.TENSOR or not isinstance(node, _ATOMS) or is_shared or not form:
            raise UnsureError
        item = self._guarded("value", _methods(shape), node)
        before, after = {
            Form.DICT: (f"{{key: {item} for key, value in ", ".items()}"),
            Form.LIST: (f"[{item} for value in ", "]"),
            Form.TUPLE: (f"tuple({item} for value in ", ")"),
        }[form]
        self._insert(node, shape, before, after)

    def _origin(self, node: ast.expr) -> ast.expr | None:
        """Where a record is written out, if nothing but this node takes it from there."""
        program = self._program
        found: list[ast.expr | None] = []
        if isinstance(node, ast.Name) and not _is_changed(program, node, also_as_collection=True):
            found = [assigned(program, b) for b in program.bindings(program.variable(node))]
        elif isinstance(node, ast.Call) and len(functions := program.callees(node)) == 1:
            is_only = program.callers(functions[0]) == [node]
            found = list(returns(program, functions[0])) if is_only else []
        is_literal = len(found) == 1 and (
            isinstance(found[0], ast.Dict | ast.Tuple | ast.List | ast.Name)
            or (isinstance(found[0], ast.Call) and not found[0].args)
            or (isinstance(found[0], ast.Call) and name_of(found[0].func)[:1].isupper())
        )
        return found[0] if is_literal else None

    def _guarded(self, name: str, methods: str, node: ast.expr) -> str:
        if self._is_sure:
            return name + methods
        self._insertions += edits.importing(self._program, node, "torch")
        return f"{name}{methods} if torch.is_tensor({name}) else {name}"

    def _tensor(self, node: ast.expr, shape: Shape) -> None:
        methods, above = _methods(shape), self._program.parent(node)
        if isinstance(node, ast.Call) and name_of(node.func) in ("detach", "clone"):
            methods = methods.replace(f".{name_of(node.func)}()", "")
        if not methods:
            return
        self._is_sure &= not may_be_number(self._program, node)
        if self._is_sure or _is_tensor(node):
            before, after = ("", methods) if isinstance(node, _ATOMS) else ("(", ")" + methods)
        elif isinstance(node, ast.Name):
            before, after = "", self._guarded(node.id, methods, node).removeprefix(node.id)
            if isinstance(above, ast.BinOp | ast.IfExp):
                before, after = "(", after + ")"
        else:
            raise UnsureError
        self._insert(node, shape, before, after)

    def _insert(self, node: ast.expr, shape: Shape, before: str, after: str) -> None:
        names = [each for each in ast.walk(node) if isinstance(each, ast.Name)]
        # A copy would no longer show what is written to the original.
        if shape.is_view and any(_is_changed(self._program, name, after=node) for name in names):
            raise UnsureError
        self._detached.append(node)
        self._insertions += edits.around(self._program, node, before, after)


def _methods(shape: Shape) -> str:
    return ".detach()" * shape.has_graph + ".clone()" * shape.is_view


def _is_tensor(node: ast.expr) -> bool:
    """Whether it is plainly the result of a method that only tensors have."""
    return isinstance(node, ast.Call) and name_of(node.func) in ("cpu", "cuda", "clone", "detach")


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


def _is_changed(
    program: Program,
    node: ast.expr,
    *,
    after: ast.expr | None = None,
    also_as_collection: bool = False,
) -> bool:
    """Whether a tensor that the node stands for, or one of its items, is written to in place.

    With `after`, the node is a variable, and only what follows that expression counts.
    """
    uses = [node]
    if (after or also_as_collection) and isinstance(node, ast.Name):
        uses = program.uses(program.variable(node))
    for use in uses:
        if after and program.scope(use) is program.scope(after) and use.lineno < after.lineno:
            continue
        depth, above = 0, program.parent(use)
        while isinstance(above, ast.Subscript) and above.value is use:
            depth, use, above = depth + 1, above, program.parent(above)
        is_variable = bool(after) or also_as_collection
        if isinstance(above, ast.AugAssign) and above.target is use and (depth or is_variable):
            return True
        if is_written(use) and depth > (0 if is_variable else 1):
            return True
        name = above.attr if isinstance(above, ast.Attribute) else ""
        if is_in_place(name):
            return True
        if also_as_collection and name in ("append", "extend", "update", "pop", "clear", "insert"):
            return True
    return False
