"""Whether each use of a tensor is the same once it is detached, or once it is a copy."""

import ast
from collections.abc import Sequence
from contextlib import closing

from gpuleak._holders.advice.program import Function, UnsureError, is_written, name_of
from gpuleak._holders.advice.proof import effects
from gpuleak._holders.advice.proof.flow import (
    ANY,
    Field,
    Flow,
    Value,
    has_own_methods,
    is_record_maker,
    key_of,
    operands,
)
from gpuleak._holders.advice.proof.meanings import (
    PLAIN,
    TENSOR,
    TENSORS,
    UNKNOWN,
    Instance,
    Library,
    Meaning,
    Meanings,
)
from gpuleak._holders.advice.stores import ADDS_MANY, ADDS_ONE, assigned, is_in_place

# An expression or a target, and whether the tensors are its items.
Changed = tuple[ast.expr, bool]

_ENDS = ast.Expr | ast.FormattedValue | ast.Assert | ast.Slice
_CONTAINERS_METHODS = {*effects.MUTATES, *effects.TAKES_ITEM, "items", "values", "copy"}
_TENSORS_FIELDS = effects.FACTS | effects.TENSOR_ATTRIBUTES | {"values", "indices"}


class DifferentiatedError(UnsureError):
    """The graph may be needed."""


class _ReshapedError(UnsureError):
    """Under one name, which a detached tensor would no longer follow."""


def prove_graph_unused(meanings: Meanings, changed: Sequence[Changed]) -> None:
    """Nothing that is computed from them is differentiated, or asked about its graph."""
    with closing(GraphUses(meanings)) as flow:
        for node, are_items in changed:
            (flow.bind if is_written(node) else flow.add)(node, Value((ANY,) * are_items))
        flow.conclude()
    # A detached tensor is another object. Few programs have a statement that could tell.
    program = meanings.program
    if any(map(program.attributes, effects.RESHAPES)) or any(
        map(is_written, program.attributes("data"))
    ):
        try:
            _follow_all_names(_ObjectUses(meanings), changed)
        except _ReshapedError:
            raise
        except UnsureError:
            pass  # Or any `weight.data = …` would rule out an edit of what a model returns.


def prove_unwritten(meanings: Meanings, changed: Sequence[Changed]) -> None:
    """Nothing writes to them, or to any object that shares their memory."""
    _follow_all_names(_StorageUses(meanings), changed)


def _follow_all_names(flow: Flow, changed: Sequence[Changed]) -> None:
    with closing(flow):
        for node, are_items in changed:
            flow.add(node, Value((ANY,) * are_items))
            flow.share(node, Value((ANY,) * are_items, shared_from=0))
        flow.conclude()


class _Uses(Flow):
    """What moves a value about. The two subclasses say what computing and writing do."""

    def computed(self, node: ast.expr, value: Value) -> None:
        """The node is a new tensor, made from the value."""

    def written(self) -> None:
        """The tensor is changed in place."""

    def operated(self, node: ast.expr, operator: str, value: Value) -> None:
        """The node is the result of an operator, a method or an attribute of PyTorch's."""
        raise NotImplementedError

    def through_layer(self, call: ast.Call, layer: str, value: Value) -> None:
        raise NotImplementedError

    def use(self, node: ast.expr, value: Value) -> None:
        above = self.program.parent(node)
        if is_written(node):
            self._target(node, above, value)
        elif isinstance(above, _ENDS) or node in (
            getattr(above, "test", 0),
            *getattr(above, "ifs", ()),
        ):
            return
        elif isinstance(above, ast.Subscript):
            if above.value is node:
                self._item(above, above.slice, value)
        elif isinstance(above, ast.Attribute):
            self._attribute(above, value)
        elif isinstance(above, ast.Call) and above.func is not node:
            self._argument(above, node, value)
        elif isinstance(above, ast.Call) and isinstance(node, ast.Attribute):
            return  # A method of the same name, as `rows.sum()` is to a meter's `sum`.
        elif isinstance(above, ast.keyword) and isinstance(
            c := self.program.parent(above), ast.Call
        ):
            self._argument(c, node, value)
        elif isinstance(above, ast.Assign | ast.AnnAssign | ast.NamedExpr):
            for target in above.targets if isinstance(above, ast.Assign) else [above.target]:
                self.bind(target, value)
            if isinstance(above, ast.NamedExpr):
                self.add(above, value)
        elif isinstance(above, ast.AugAssign):
            self._added_to(above.target, value)
        elif isinstance(above, ast.For | ast.comprehension):
            self.bind(above.target, value.inner)
        elif isinstance(above, ast.Return | ast.Lambda):
            self.leave(self.program.scope(node), value)
        elif isinstance(above, ast.Yield) and isinstance(self.program.parent(above), ast.Expr):
            self.leave(self.program.scope(node), value.under(ANY))
        elif isinstance(above, ast.expr):
            self._operand(above, node, value)
        else:
            raise UnsureError

    def _target(self, node: ast.expr, above: ast.AST, value: Value) -> None:
        if isinstance(above, ast.AugAssign) and not value.keys:
            self.written()
        elif isinstance(above, ast.AugAssign):
            self.share(above.value, value)

    def _added_to(self, target: ast.expr, value: Value) -> None:
        """As by `+=`, which changes a list or a tensor in place."""
        value = value.inner.under(ANY) if value.keys else value
        self.bind(target, value)
        self.store_in(target, value)

    def _item(self, node: ast.expr, index: ast.expr | None, value: Value) -> None:
        is_plain_target = is_written(node) and not isinstance(
            self.program.parent(node), ast.AugAssign
        )
        if value.keys and isinstance(index, ast.Slice):
            self.add(node, value.inner.under(ANY))
        elif value.keys and value.has(key_of(index)):
            self.add(node, value.inner)
            if is_plain_target and len(value.keys) > value.shared_from:
                self._share_assigned(node, value.inner)
        elif not value.keys:
            if is_written(node):
                self.written()
            self.add(node, value)

    def _share_assigned(self, target: ast.expr, value: Value) -> None:
        if isinstance(getattr(target, "ctx", None), ast.Store):
            origin = assigned(self.program, target)
            if origin is None:
                raise UnsureError
            self.share(origin, value)

    def _operand(self, above: ast.expr, node: ast.expr, value: Value) -> None:
        if isinstance(above, ast.BoolOp | ast.IfExp):
            self.add(above, value)
        elif isinstance(above, ast.Tuple | ast.List):
            is_fixed = ast.Starred not in map(type, above.elts)
            # A list's items may be moved, unless it is only there to be unpacked.
            is_fixed &= isinstance(above, ast.Tuple)
            item = value.inner if isinstance(node, ast.Starred) else value
            self.add(above, item.under(above.elts.index(node) if is_fixed else ANY))
        elif isinstance(above, ast.Starred):
            self.add(above, value)
        elif isinstance(above, ast.Dict) and node in above.values:
            key = above.keys[above.values.index(node)]
            self.add(above, value.under(key_of(key)) if key else value)
        elif isinstance(above, ast.ListComp | ast.GeneratorExp) or (
            getattr(above, "value", None) is node and isinstance(above, ast.DictComp)
        ):
            self.add(above, value.under(ANY))
        elif isinstance(above, ast.Compare):
            sides = (above.left, *above.comparators)
            is_identity = any(isinstance(op, ast.Is | ast.IsNot) for op in above.ops)
            if is_identity and not any(isinstance(side, ast.Constant) for side in sides):
                raise UnsureError
        elif isinstance(above, ast.UnaryOp):
            if not isinstance(above.op, ast.Not):
                self.operated(above, "positive" if isinstance(above.op, ast.UAdd) else "neg", value)
        elif isinstance(above, ast.BinOp):
            self._arithmetic(above, value)
        else:
            raise UnsureError

    def _arithmetic(self, node: ast.BinOp, value: Value) -> None:
        sides = self.meanings.of(node.left) | self.meanings.of(node.right)
        if any(isinstance(each, Instance) for each in sides):
            raise UnsureError  # The user's own operator gets it.
        if isinstance(node.left, ast.Constant) and isinstance(node.left.value, str):
            return
        if value.keys and isinstance(node.op, ast.Add | ast.Mult | ast.BitOr):
            self.add(node, value.inner.under(ANY))
        if not value.keys or TENSOR in sides or not isinstance(node.op, ast.Add):
            self.computed(node, value)

    def _attribute(self, node: ast.Attribute, value: Value) -> None:
        name, call = node.attr, self.program.parent(node)
        is_called = isinstance(call, ast.Call) and call.func is node
        if value.keys and isinstance(value.keys[0], Field):
            # The fields are followed by their names, also into the user's methods.
            if name.startswith("_") and not self.symbols.members(name) and is_called:
                raise UnsureError
            if is_called and not self.symbols.members(name):
                self.add(call, value)  # type: ignore[arg-type]
        elif is_written(node):
            if not value.keys:
                raise UnsureError
        elif not isinstance(call, ast.Call) or not is_called:
            # What has had an item assigned to it may be a tensor after all.
            if value.keys and (name in _CONTAINERS_METHODS or name in effects.AUTOGRAD):
                raise UnsureError
            if value.keys:  # A named tuple's field.
                self.add(node, value.inner)
            elif name in _TENSORS_FIELDS:
                self.operated(node, name, value)
            else:
                raise UnsureError
        else:
            self._method(call, name, value)

    def _method(self, call: ast.Call, name: str, value: Value) -> None:
        if not value.keys and name in effects.MUTATES and not effects.is_tensor_method(name):
            self.written()
        if name in ADDS_ONE and (value.keys or name != "add"):
            for item in call.args[ADDS_ONE[name] :][:1] if value.keys else ():
                self.share(item, value.inner)
            if name == "setdefault":
                self._item(call, call.args[0], value)
        elif name in ADDS_MANY:
            for items in call.args:
                if len(value.keys) > value.shared_from:
                    self.share(items, value.inner.under(ANY))
            for word in call.keywords if value.keys else ():
                self.share(word.value, value.inner)
        elif name in effects.TAKES_ITEM:
            self._item(call, call.args[0] if call.args and name != "pop" else None, value)
        elif name == "items" or (name == "values" and value.keys):
            self.add(call, value.inner.under(ANY, *[1] * (name == "items")))
        elif name == "copy":
            self.add(call, value)
        elif name == "sort" and value.keys:
            self._with_key(call, value)
        elif name not in effects.KEEPS_ITEMS or (name == "sort" and not value.keys):
            if not effects.is_tensor_method(name):
                raise UnsureError
            self.operated(call, name, value._replace(keys=()))

    def _with_key(self, call: ast.Call, items: Value) -> None:
        """As sorted() passes each item to its `key`."""
        for word in call.keywords:
            for callee in self.meanings.of(word.value) if word.arg == "key" else ():
                if isinstance(callee, Function):
                    self.enter_anywhere(
                        callee, items.inner._replace(calls=(*items.calls, (call, callee)))
                    )
                elif not effects.CONSUMES.match(getattr(callee, "name", "")):
                    raise UnsureError

    def _argument(self, call: ast.Call, node: ast.expr, value: Value) -> None:
        function = call.func
        if isinstance(function, ast.Attribute):
            owners = self.meanings.of(function.value)
            if not any(map(has_own_methods, owners)) and self._given_to_method(
                call, function, node, value
            ):
                return
        for callee in self.meanings.callees(call):
            if isinstance(callee, Function):
                self.enter(call, callee, node, value)
            elif isinstance(callee, ast.ClassDef) or is_record_maker(callee):
                self._constructed(call, callee, node, value)
            elif isinstance(callee, Instance) or UNKNOWN not in self.meanings.layers(callee):
                self._given_to_layers(call, self.meanings.layers(callee), node, value)
            elif isinstance(callee, Library):
                self._given_to_library(call, callee.name, node, value)
            else:
                raise UnsureError

    def _given_to_method(
        self, call: ast.Call, method: ast.Attribute, node: ast.expr, value: Value
    ) -> bool:
        """If the receiver is no tensor and no built-in container, tracing that will show it."""
        name, receiver = method.attr, method.value
        owners = self.meanings.of(receiver)
        position = call.args.index(node) if node in call.args else None
        if owners == {PLAIN}:
            return True  # As in "{}".format(loss).
        if name in ("index", "count") and all(isinstance(each, ast.List) for each in owners):
            return True
        is_tensor = owners <= {TENSOR, TENSORS, PLAIN}
        if not is_tensor and position == ADDS_ONE.get(name, -1) and name != "add":
            self.store_in(receiver, value.under(ANY))
            if name == "setdefault":
                self.add(call, value)
        elif name in ADDS_MANY:
            is_word = position is None and getattr(self.program.parent(node), "arg", None)
            self.store_in(receiver, (value if is_word else value.inner).under(ANY))
        elif name in ("get", "pop") and position == 1:
            self.add(call, value)
        elif is_tensor and effects.is_tensor_method(name):
            self.given_to_tensor(call, method, value)
        else:
            return False
        return True

    def given_to_tensor(self, call: ast.Call, method: ast.Attribute, value: Value) -> None:
        if method.attr in effects.AUTOGRAD or method.attr == "set_":
            raise UnsureError

    def _constructed(self, call: ast.Call, cls: Meaning, node: ast.expr, value: Value) -> None:
        word = getattr(self.program.parent(node), "arg", None)
        if not isinstance(cls, ast.ClassDef):
            is_tuple = effects.NAMED_TUPLES.match(getattr(cls, "name", ""))
            if is_tuple:
                self.add(call, value.under(ANY))
                return
            if word is None:
                raise UnsureError
            self.follow_attribute(word, call, value)
            self.add(call, value.under(Field(word)))
            return
        bases = [each for each in self.meanings.lineage(cls) if not isinstance(each, ast.ClassDef)]
        makers = list(self.meanings.member(cls, "__init__"))
        if all(isinstance(each, Function) for each in makers):
            for maker in makers:
                self.enter(call, maker, node, value)  # type: ignore[arg-type]
        elif all(map(is_record_maker, bases)) and (bases or cls.decorator_list):
            lineage = [
                each for each in self.meanings.lineage(cls) if isinstance(each, ast.ClassDef)
            ]
            fields = [
                name_of(n.target)
                for c in lineage[::-1]
                for n in c.body
                if isinstance(n, ast.AnnAssign)
            ]
            is_placed = node in call.args and ast.Starred not in map(type, call.args)
            names = fields[call.args.index(node) :][:1] if is_placed else [word]
            if not names or not names[0] or isinstance(node, ast.Starred):
                raise UnsureError
            self.follow_attribute(names[0], cls, value)
        else:
            raise UnsureError
        self.add(call, value.under(Field()))

    def _given_to_layers(
        self, call: ast.Call, layers: list[Meaning], node: ast.expr, value: Value
    ) -> None:
        if UNKNOWN in layers or self._has_hooks():
            raise UnsureError
        for layer in layers:
            if isinstance(layer, Library):
                self.through_layer(call, layer.name[:-2], value)
            elif isinstance(layer, Function) and len(layers) == 1:
                self.enter(call, layer, node, value)
            elif isinstance(layer, Function):
                self.enter_anywhere(layer, value._replace(calls=(*value.calls, (call, layer))))

    def _has_hooks(self) -> bool:
        """A hook is given what its module is."""
        return any(map(self.program.mentions, effects.FORWARD_HOOKS))

    def _given_to_library(self, call: ast.Call, name: str, node: ast.expr, value: Value) -> None:
        is_first = node in call.args[:1] and not isinstance(node, ast.Starred)
        word = getattr(self.program.parent(node), "arg", None)
        if operator := effects.operator_of(name):
            self.given_to_operator(call, name, operator, node, value)
        elif effects.CONSUMES.match(name) or self._maps_to_plain(call, name):
            return
        elif is_first and effects.REORDERS.match(name):
            self._with_key(call, value)
            self.add(call, value.inner.under(ANY))
        elif effects.PICKS.match(name):
            is_one = len(call.args) == 1 or name == "builtins.next"
            self._with_key(call, value if is_one else value.under(ANY))
            self.add(call, value.inner if is_one and is_first else value)
        elif effects.COMPUTES.match(name):
            self.computed(call, value)
            if len(value.keys) > 1 or name == "copy.deepcopy":
                self.add(call, value)
        elif name in ("builtins.dict", "collections.OrderedDict") and word:
            self.add(call, value.under(word))
        elif name in ("builtins.zip", "builtins.enumerate") and node in call.args:
            is_spread = ast.Starred in map(type, call.args)
            place = ANY if is_spread else 1 if name.endswith("enumerate") else call.args.index(node)
            item = value.inner.inner if isinstance(node, ast.Starred) else value.inner
            self.add(call, item.under(ANY, place))
        elif name == "heapq.heappush" and len(call.args) == 2:
            if not is_first:
                self.store_in(call.args[0], value.under(ANY))
        else:
            self.given_to_unknown(call, name, value)

    def _maps_to_plain(self, call: ast.Call, name: str) -> bool:
        """As `map(float, losses)` does."""
        functions = self.meanings.names(call.args[0]) if name == "builtins.map" else ["?"]
        return all(map(effects.CONSUMES.match, functions))

    def given_to_operator(
        self, call: ast.Call, name: str, operator: str, node: ast.expr, value: Value
    ) -> None:
        raise NotImplementedError

    def given_to_unknown(self, call: ast.Call, name: str, value: Value) -> None:
        raise UnsureError


class GraphUses(_Uses):
    def computed(self, node: ast.expr, value: Value) -> None:
        self.add(node, value.result)

    def operated(self, node: ast.expr, operator: str, value: Value) -> None:
        if operator in effects.AUTOGRAD:
            raise DifferentiatedError if operator == "backward" else UnsureError
        if operator not in effects.FACTS | effects.WITHOUT_GRAPH:
            self.computed(node, value)

    def through_layer(self, call: ast.Call, layer: str, value: Value) -> None:
        self.computed(call, value)

    def given_to_tensor(self, call: ast.Call, method: ast.Attribute, value: Value) -> None:
        super().given_to_tensor(call, method, value)
        self.operated(call, method.attr, value)
        if is_in_place(method.attr):
            self.store_in(method.value, value.result)

    def given_to_operator(
        self, call: ast.Call, name: str, operator: str, node: ast.expr, value: Value
    ) -> None:
        if is_in_place(operator) or any(word.arg == "out" for word in call.keywords):
            raise UnsureError
        self.operated(call, operator, value)

    def given_to_unknown(self, call: ast.Call, name: str, value: Value) -> None:
        if not name.startswith("numpy."):
            raise DifferentiatedError if effects.DIFFERENTIATES.match(name) else UnsureError
        # NumPy refuses a tensor that has a graph, but hands back a record that has one in it.
        if len(value.keys) > 1 or any(isinstance(key, str | Field) for key in value.keys):
            raise UnsureError


class _ObjectUses(_Uses):
    """Whether the program gives it another shape or storage, under any of its names."""

    def _added_to(self, target: ast.expr, value: Value) -> None:
        if value.keys:
            super()._added_to(target, value)

    def _attribute(self, node: ast.Attribute, value: Value) -> None:
        if node.attr == "data" and is_written(node) and not value.keys:
            raise _ReshapedError
        super()._attribute(node, value)

    def operated(self, node: ast.expr, operator: str, value: Value) -> None:
        if operator in effects.RESHAPES:
            raise _ReshapedError
        if is_in_place(operator) or operator in effects.VIEWS:  # It may be the same object.
            self.add(node, value._replace(keys=()))

    def through_layer(self, call: ast.Call, layer: str, value: Value) -> None:
        if effects.may_return_input(layer) or effects.can_work_in_place(layer):
            self.add(call, value)

    def given_to_operator(
        self, call: ast.Call, name: str, operator: str, node: ast.expr, value: Value
    ) -> None:
        self.operated(call, operator, value)


class _StorageUses(_Uses):
    def is_own_result(self, callee: Library) -> bool:
        """A library's model or loader. If it did write to what it has given, the job shows that."""
        return "()" in callee.name or callee.name == "torch.utils.data.DataLoader"

    def made_by(self, call: ast.Call) -> None:
        if any(word.arg == "non_blocking" for word in call.keywords):
            raise UnsureError  # The GPU may still be writing to it.

    def written(self) -> None:
        raise UnsureError

    def _added_to(self, target: ast.expr, value: Value) -> None:
        if value.keys:
            super()._added_to(target, value)

    def operated(self, node: ast.expr, operator: str, value: Value) -> None:
        if is_in_place(operator) or operator in effects.STORAGE:
            raise UnsureError
        if operator in effects.VIEWS:
            self.add(node, value._replace(keys=()))
        elif isinstance(self.program.parent(node), ast.Expr) and operator != "backward":
            raise UnsureError  # It is called for its effect, as an array's sort() is.

    def through_layer(self, call: ast.Call, layer: str, value: Value) -> None:
        if effects.can_work_in_place(layer) and self._asks_for_in_place(layer):
            raise UnsureError
        if effects.may_return_input(layer):
            self.add(call, value)

    def _asks_for_in_place(self, layer: str) -> bool:
        calls = self.program.calls(layer.rpartition(".")[2])
        return (
            not calls or bool(self.program.attributes("inplace")) or any(map(_may_switch_on, calls))
        )

    def given_to_operator(
        self, call: ast.Call, name: str, operator: str, node: ast.expr, value: Value
    ) -> None:
        is_out = getattr(self.program.parent(node), "arg", "") in ("out", None)
        if is_out or (effects.can_work_in_place(name) and _may_switch_on(call, skip=1)):
            raise UnsureError
        self.operated(call, operator, value)

    def given_to_unknown(self, call: ast.Call, name: str, value: Value) -> None:
        is_for_result = not isinstance(self.program.parent(call), ast.Expr)
        has_option = any(word.arg in ("out", "copy", None) for word in call.keywords)
        if not name.startswith("numpy.") or not is_for_result or has_option:
            raise UnsureError
        self.add(call, value._replace(keys=()))


def _may_switch_on(call: ast.Call, skip: int = 0) -> bool:
    """Whether any of its options may be True."""
    given = operands(call)[skip:]
    return any(not isinstance(each, ast.Constant) or each.value is True for each in given)
