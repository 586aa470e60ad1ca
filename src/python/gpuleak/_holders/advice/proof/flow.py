"""Follows a tensor forwards to the end of each use, and backwards to each other name for an object.

It leaves the order of statements aside, and takes an attribute of one object for that of all. What
a use means for an edit is for `uses` to say.
"""

import ast
from collections.abc import Callable
from typing import NamedTuple

from gpuleak._holders.advice.program import Function, UnsureError, Variable, name_of, parameters
from gpuleak._holders.advice.proof import effects
from gpuleak._holders.advice.proof.meanings import (
    PLAIN,
    TENSOR,
    TENSORS,
    UNKNOWN,
    Display,
    Instance,
    Library,
    Meaning,
    Meanings,
    class_of,
)
from gpuleak._holders.advice.proof.symbols import is_resumable, results
from gpuleak._holders.advice.stores import assigned

_MOST_STEPS = 20000
_DEEPEST = 8

ANY = ...  # Any index or key.


class Field(NamedTuple):
    name: str = ""  # Of an attribute. Empty for any.


class Value(NamedTuple):
    """What an expression has to do with the tensor."""

    keys: tuple[object, ...] = ()  # The subscripts and fields that lead from it to the tensor.
    # The calls that it came in through, with their functions, so that a return goes back there.
    calls: tuple[tuple[ast.Call, Function], ...] = ()
    # An object that has this many keys or more may have other names, which are followed too.
    shared_from: int = _DEEPEST + 1

    def under(self, *keys: object) -> "Value":
        return self._replace(keys=(*keys, *self.keys))

    @property
    def inner(self) -> "Value":
        return self._replace(keys=self.keys[1:])

    @property
    def result(self) -> "Value":
        """Of a new tensor that is computed from it."""
        return Value(calls=self.calls)

    def has(self, key: object) -> bool:
        """Whether that key may lead towards the tensor."""
        own = self.keys[0]
        if isinstance(own, Field) and isinstance(key, Field):
            return not own.name or own == key
        return ANY in (own, key) or isinstance(own, Field) or isinstance(key, Field) or own == key


def key_of(index: ast.expr | None) -> object:
    return index.value if isinstance(index, ast.Constant) else ANY


def operands(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(word.value for word in call.keywords)]


class Flow:
    def __init__(self, meanings: Meanings) -> None:
        self.meanings = meanings
        self.program = meanings.program
        self.symbols = meanings.symbols
        self._pending: list[tuple[Callable[[ast.expr, Value], None], ast.expr, Value]] = []
        self._seen: set[tuple[object, ...]] = set()

    def use(self, node: ast.expr, value: Value) -> None:
        """Raises UnsureError unless what is done with the node is harmless, or is followed on."""
        raise NotImplementedError

    def is_own_result(self, callee: Library) -> bool:
        """Whether what a library's unknown function returns may be taken to have no other name."""
        return False

    def made_by(self, call: ast.Call) -> None:
        """The trace backwards has come to this call."""

    def conclude(self) -> None:
        """A doubt does not end it, as a use that is known to be wrong makes for better advice."""
        is_unsure = False
        for count, (visit, node, value) in enumerate(self._pending):  # It grows meanwhile.
            if count > _MOST_STEPS:
                raise UnsureError
            try:
                if len(value.keys) > _DEEPEST or len(value.calls) > _DEEPEST:
                    raise UnsureError
                visit(node, value)
            except UnsureError as error:
                if type(error) is not UnsureError:
                    raise
                is_unsure = True
        if is_unsure:
            raise UnsureError

    def close(self) -> None:
        """Its bound methods would leave it in a cycle."""
        self._pending.clear()

    def _is_new(self, *step: object) -> bool:
        count = len(self._seen)
        self._seen.add(step)
        return len(self._seen) > count

    def add(self, node: ast.expr, value: Value) -> None:
        if self._is_new("use", node, value):
            self._pending.append((self.use, node, value))

    def share(self, node: ast.expr, value: Value) -> None:
        """Follows the other names of what the node stands for, back to where that was made."""
        if len(value.keys) >= value.shared_from and self._is_new("trace", node, value):
            self._pending.append((self._trace, node, value))

    def store_in(self, holder: ast.expr, value: Value) -> None:
        """The object is changed in place, so that it now has the value."""
        self.share(holder, value._replace(shared_from=min(len(value.keys), value.shared_from)))

    def bind(self, target: ast.AST, value: Value) -> None:
        if isinstance(target, ast.Name | ast.arg):
            self._follow_variable(self.symbols.variable(target), value)
        elif isinstance(target, ast.Tuple | ast.List):
            is_spread = any(isinstance(each, ast.Starred) for each in target.elts)
            for at, each in enumerate(target.elts):
                if isinstance(each, ast.Starred):
                    self.bind(each.value, value.inner.under(ANY))
                elif not value.keys or value.has(ANY if is_spread else at):
                    self.bind(each, value.inner)
        elif isinstance(target, ast.Subscript):
            owner = self.meanings.of(target.value)
            is_slice = isinstance(target.slice, ast.Slice) and value.keys
            item = value.inner.under(ANY) if is_slice else value.under(key_of(target.slice))
            self.store_in(target.value, value if owner == {TENSOR} else item)
        elif isinstance(target, ast.Attribute):
            if not all(self._is_users(m, target.attr) for m in self.meanings.of(target.value)):
                raise UnsureError
            self.follow_attribute(target.attr, target, value)
        else:
            raise UnsureError

    def _is_users(self, owner: Meaning, name: str) -> bool:
        """Whether only the user's code knows of that attribute."""
        if isinstance(owner, Instance | ast.ClassDef):
            is_plain = not self.symbols.members("__setattr__") and not any(
                isinstance(each, Function) for each in self.symbols.members(name)
            )
            return is_plain and not self.meanings.library_may_use(class_of(owner), name)
        if isinstance(owner, Library):
            return owner == PLAIN or bool(effects.NAMESPACES.match(owner.name[:-2]))
        return isinstance(owner, ast.Module)

    def _follow_variable(self, variable: Variable, value: Value) -> None:
        around = (variable.scope, *self.program.ancestors(variable.scope))
        is_local = value.calls and value.calls[-1][1] in around
        value = value if is_local else value._replace(calls=())
        if not self._is_new(variable, value):
            return
        for node in self.symbols.mentions(variable):
            self.add(node, value)
        self._follow_reflections(variable.name, variable.scope, value)

    def follow_attribute(self, name: str, place: ast.AST, value: Value) -> None:
        value = value._replace(calls=())
        owners = self.meanings.of(place.value) if isinstance(place, ast.Attribute) else [place]
        if not self._is_new(name, frozenset(owners), value):
            return
        for node in self.program.attributes(name):
            if not self.meanings.of(node.value) <= {TENSOR, TENSORS, Library("torch")}:
                self.add(node, value)
        for owner in owners:
            if isinstance(owner, ast.Module):
                self._follow_variable(Variable(owner, name), value)
            scope = getattr(owner, "cls", owner)
            self._follow_reflections(name, scope if isinstance(scope, ast.AST) else place, value)

    def _follow_reflections(self, name: str, scope: ast.AST, value: Value) -> None:
        for node in self.meanings.reflections(name, scope):
            word = name_of(getattr(node, "func", node))
            if word in effects.RUNS_TEXT:
                raise UnsureError
            if word not in ("hasattr", "dir"):
                key = ANY if word == "astuple" else name
                self.add(node, value if word == "getattr" else value.under(key))

    def enter(self, call: ast.Call, function: Function, node: ast.expr, value: Value) -> None:
        """The node is an argument of a call of the user's function."""
        parameter, signature = self.meanings.arguments(call, function).get(node), function.args
        if parameter in (signature.vararg, signature.kwarg) and parameter:
            raise UnsureError
        inside = value._replace(calls=(*value.calls, (call, function)))
        if parameter and not isinstance(node, ast.Starred):
            self.bind(parameter, inside)
        else:
            self.enter_anywhere(function, inside, self._is_spread(node))

    def _is_spread(self, node: ast.expr) -> bool:
        return isinstance(node, ast.Starred) or getattr(self.program.parent(node), "arg", 0) is None

    def enter_anywhere(self, function: Function, value: Value, is_spread: bool = False) -> None:
        signature = function.args
        value = value.inner if is_spread else value
        for each in parameters(function)[self.program.is_method(function) :]:
            is_rest = each in (signature.vararg, signature.kwarg)
            self.bind(each, value.under(ANY) if is_rest else value)

    def leave(self, function: ast.AST, value: Value) -> None:
        """The function returns the value."""
        if not isinstance(function, Function) or isinstance(function, ast.AsyncFunctionDef):
            raise UnsureError
        if value.calls and value.calls[-1][1] is function:
            self.add(value.calls[-1][0], value._replace(calls=value.calls[:-1]))
        elif "property" in map(name_of, getattr(function, "decorator_list", ())):
            owner = self.program.scope(function)
            if not isinstance(owner, ast.ClassDef) or self.meanings.library_may_use(
                owner, name_of(function)
            ):
                raise UnsureError
            self.follow_attribute(name_of(function), owner, value)
        elif (calls := self.meanings.callers(function)) is not None:
            for call in calls:
                self.add(call, value._replace(calls=()))
        else:
            raise UnsureError

    def _trace(self, node: ast.expr, value: Value) -> None:
        if isinstance(node, ast.Name):
            variable = self.symbols.variable(node)
            self._follow_variable(variable, value)
            self._trace_variable(variable, value)
        elif isinstance(node, ast.Attribute):
            self._trace_attribute(node, value)
        elif isinstance(node, ast.Subscript):
            self._trace_item(node.value, node.slice, value)
        elif isinstance(node, ast.IfExp | ast.BoolOp):
            for each in node.values if isinstance(node, ast.BoolOp) else (node.body, node.orelse):
                self.share(each, value)
        elif isinstance(node, ast.Call):
            self._trace_call(node, value)
        elif isinstance(node, Display):
            self._trace_display(node, value)
        elif isinstance(node, ast.BinOp):
            for side in (node.left, node.right):
                self._share_items(side, value)
        elif not isinstance(node, ast.Constant | ast.JoinedStr | ast.UnaryOp | ast.Compare):
            raise UnsureError

    def _share_items(self, container: ast.expr, value: Value) -> None:
        """Its items go into a new one."""
        if len(value.keys) > value.shared_from and self.meanings.of(container) != {PLAIN}:
            self.share(container, value.inner.under(ANY))

    def _trace_item(self, container: ast.expr, index: ast.expr | None, value: Value) -> None:
        owners = self.meanings.of(container)
        if isinstance(index, ast.Slice) and value.keys:
            self._share_items(container, value)
        elif owners != {TENSOR}:
            self.share(container, value.under(key_of(index)))
        if not value.keys and not all(map(_is_container, owners)):
            self.share(container, value)

    def _trace_display(self, node: Display, value: Value) -> None:
        if isinstance(node, ast.Dict):
            pairs = [(key_of(k), v, k is None) for k, v in zip(node.keys, node.values, strict=True)]
        elif isinstance(node, ast.List | ast.Tuple):
            is_fixed = isinstance(node, ast.Tuple) and ast.Starred not in map(type, node.elts)
            pairs = [(at if is_fixed else ANY, each, False) for at, each in enumerate(node.elts)]
        elif isinstance(node, ast.Set | ast.SetComp):
            raise UnsureError
        else:
            pairs = [(ANY, node.value if isinstance(node, ast.DictComp) else node.elt, False)]
        for key, each, is_spread in pairs if value.keys else ():
            if is_spread or isinstance(each, ast.Starred):
                self._share_items(each.value if isinstance(each, ast.Starred) else each, value)
            elif value.has(key):
                self.share(each, value.inner)

    def _trace_variable(self, variable: Variable, value: Value) -> None:
        bindings = self.symbols.bindings(variable)
        stars = self.symbols.star_imports(variable.scope)
        if not bindings and not stars:
            raise UnsureError
        for binding in [*bindings, *stars]:
            if not isinstance(binding, ast.alias):
                self._trace_binding(binding, value)
                continue
            module = self.meanings.imported(binding)
            there = variable.name if binding.name == "*" else binding.name
            if not isinstance(module, ast.Module):
                raise UnsureError
            self._trace_global(Variable(module, there), value)

    def _trace_global(self, variable: Variable, value: Value) -> None:
        mentions = self.symbols.own_mentions(variable)
        if mentions:
            self.share(mentions[0], value._replace(calls=()))
        elif self.symbols.bindings(variable) or self.symbols.star_imports(variable.scope):
            raise UnsureError

    def _trace_binding(self, target: ast.AST, value: Value) -> None:
        above = self.program.parent(target)
        if isinstance(target, ast.arg):
            self._trace_parameter(target, value)
        elif isinstance(above, ast.AugAssign):
            self._share_items(above.value, value)
        elif origin := assigned(self.program, target):
            self.share(origin, value)
            for other in getattr(above, "targets", ()):  # a = b = []
                if other is not target:
                    self.bind(other, value)
        elif isinstance(above, ast.For | ast.comprehension):
            self._trace_item(above.iter, None, value)
        elif isinstance(above, ast.Tuple | ast.List):
            is_spread = ast.Starred in map(type, above.elts)
            self._trace_binding(above, value.under(ANY if is_spread else above.elts.index(target)))  # type: ignore[arg-type]
        elif not isinstance(above, ast.AnnAssign):
            raise UnsureError

    def _trace_parameter(self, parameter: ast.arg, value: Value) -> None:
        function = self.program.scope(parameter)
        assert isinstance(function, Function)
        if value.calls and value.calls[-1][1] is function:
            calls, outer = [value.calls[-1][0]], value._replace(calls=value.calls[:-1])
        else:
            calls, outer = self.meanings.callers(function), value._replace(calls=())  # type: ignore[assignment]
        given = self.meanings.arguments_for(parameter, calls)
        if given is None or self.meanings.is_self(parameter):
            raise UnsureError
        for each in given:
            self.share(each, outer)

    def _trace_attribute(self, node: ast.Attribute, value: Value) -> None:
        owners, name = self.meanings.of(node.value), node.attr
        if owners <= {TENSOR, TENSORS}:
            self.share(node.value, value)
            return
        if name in effects.TENSOR_ATTRIBUTES and any(isinstance(m, Library) for m in owners):
            self.share(node.value, value)
        self.follow_attribute(name, node, value)
        members = self.symbols.members(name)
        targets = [n for n in self.program.attributes(name) if isinstance(n.ctx, ast.Store)]
        for target in [*targets, *members]:
            self._trace_binding(target, value._replace(calls=()))
        # A field is also given its value by a constructor that is not in the source.
        is_field = any(isinstance(self.program.parent(each), ast.AnnAssign) for each in members)
        for owner in owners:
            if isinstance(owner, ast.Module):
                self._trace_global(Variable(owner, name), value)
            elif not isinstance(owner, Instance | ast.ClassDef):
                self.share(node.value, value.under(Field(name)))
            elif not self._is_users(owner, name) or not (targets or members):
                raise UnsureError
            elif is_field and isinstance(owner, Instance):
                for mention in self.meanings.constructions(owner.cls):
                    call = self.program.parent(mention)
                    if not isinstance(call, ast.Call) or call.func is not mention:
                        raise UnsureError
                    self._trace_record(call, value._replace(calls=()).under(Field(name)))

    def _trace_call(self, call: ast.Call, value: Value) -> None:
        function, meanings = call.func, self.meanings
        self.made_by(call)
        if isinstance(function, ast.Attribute):
            owners = meanings.of(function.value)
            if not any(has_own_methods(owner) for owner in owners) and self._trace_method(
                call, function, value
            ):
                return
        for callee in meanings.callees(call):
            if isinstance(callee, Function):
                self._trace_results(call, callee, value)
            elif isinstance(callee, ast.ClassDef) or is_record_maker(callee):
                self._trace_record(call, value)
            elif isinstance(callee, Instance) or UNKNOWN not in meanings.layers(callee):
                self._trace_layers(call, meanings.layers(callee), value)
            elif isinstance(callee, Library) and callee != UNKNOWN:
                self._trace_library(call, callee, value)
            else:
                raise UnsureError

    def _trace_method(self, call: ast.Call, method: ast.Attribute, value: Value) -> bool:
        """If the receiver is no tensor and no built-in container, tracing that will show it."""
        name, receiver = method.attr, method.value
        if name in effects.TAKES_ITEM:
            self.share(receiver, value.under(key_of(call.args[0]) if call.args else ANY))
            for default in call.args[1:]:
                self.share(default, value)
        elif name in ("values", "items", "copy") and value.keys:
            is_pair = name == "items" and len(value.keys) > 1
            self.share(receiver, (value.inner.inner if is_pair else value.inner).under(ANY))
        elif name in effects.VIEWS or (name.endswith("_") and effects.is_tensor_method(name)):
            self.share(receiver, value._replace(keys=(), shared_from=0))
        else:
            return effects.is_tensor_method(name)
        return True

    def _trace_results(self, call: ast.Call, function: Function, value: Value) -> None:
        if is_resumable(function):
            raise UnsureError
        for result in filter(None, results(function)):
            self.share(result, value._replace(calls=(*value.calls, (call, function))))

    def _trace_record(self, call: ast.Call, value: Value) -> None:
        is_users = any(isinstance(each, ast.ClassDef) for each in self.meanings.callees(call))
        if not value.keys or (is_users and not isinstance(value.keys[0], Field)):
            raise UnsureError  # Its methods are not those of a tensor or a built-in container.
        words = [word.value for word in call.keywords if value.has(Field(word.arg or ""))]
        for each in [*call.args, *words]:
            self.share(each, value.inner)

    def _trace_layers(self, call: ast.Call, layers: list[Meaning], value: Value) -> None:
        for layer in reversed(layers):
            if isinstance(layer, Function) and len(layers) == 1:
                self._trace_results(call, layer, value)
                return
            if not isinstance(layer, Library) or layer == UNKNOWN:
                raise UnsureError
            name = layer.name[:-2]
            if not effects.may_return_input(name) and not effects.can_work_in_place(name):
                return
        for each in operands(call):
            self.share(each, value)

    def _trace_library(self, call: ast.Call, callee: Library, value: Value) -> None:
        name, given = callee.name, operands(call)
        if operator := effects.operator_of(name):
            is_view = operator in effects.VIEWS or operator.endswith("_")
            for each in given if is_view or effects.can_work_in_place(name) else ():
                if self.meanings.of(each) != {PLAIN}:
                    self.share(each, value._replace(keys=(), shared_from=0))
            if any(word.arg == "out" for word in call.keywords):
                raise UnsureError
        elif name in ("collections.defaultdict", "dataclasses.field"):
            if not all(
                effects.CONTAINERS.match(n) or n in ("builtins.float", "builtins.int", "plain")
                for each in given
                for n in self.meanings.names(each)
            ):
                raise UnsureError
        elif effects.CONTAINERS.match(name) or effects.REORDERS.match(name):
            for each in call.args[:1]:
                self._share_items(each, value)
            for word in call.keywords if name.endswith(("dict", "Dict")) else ():
                self.share(word.value, value.inner)
        elif name in ("builtins.zip", "builtins.enumerate") and len(value.keys) > 1:
            for each in call.args:
                self.share(each, value.inner.inner.under(ANY))
        elif not effects.CONSUMES.match(name) and not self.is_own_result(callee):
            raise UnsureError


def is_record_maker(callee: Meaning) -> bool:
    name = callee.name if isinstance(callee, Library) else ""
    return bool(effects.NAMED_TUPLES.match(name) or effects.NAMESPACES.match(name))


def _is_container(meaning: Meaning) -> bool:
    made = meaning.name[:-2] if isinstance(meaning, Library) else ""
    return isinstance(meaning, Display) or bool(effects.CONTAINERS.match(made))


def has_own_methods(owner: Meaning) -> bool:
    """Whether it is known to be neither a tensor nor a built-in container."""
    if isinstance(owner, Library) and "(" in owner.name:
        return False
    return owner not in (TENSOR, TENSORS, UNKNOWN, PLAIN) and not isinstance(owner, Display)
