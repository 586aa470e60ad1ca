"""What an expression may stand for, through imports, variables, attributes, arguments and results.

The order of statements is left aside, so the answer has all that it may be at any time.
"""

import ast
import builtins
import os
from collections.abc import Iterable
from typing import NamedTuple

from gpuleak._holders.advice.program import (
    Definition,
    Function,
    Program,
    UnsureError,
    Variable,
    is_written,
    name_of,
    parameters,
)
from gpuleak._holders.advice.proof import effects
from gpuleak._holders.advice.proof.symbols import Comprehension, Symbols, is_resumable, results
from gpuleak._holders.advice.stores import assigned

_LONGEST_NAME = 10
_MOST_MEANINGS = 24
_MOST_STEPS = 30_000
_ANY_MODULE = ("importlib.import_module()", "builtins.__import__()", "sys.modules.get()")


class Library(NamedTuple):
    name: str  # As `effects` has them.
    call: ast.Call | None = None  # The one that made it.


class Instance(NamedTuple):
    cls: ast.ClassDef


UNKNOWN = Library("?")
PLAIN = Library("plain")  # None, a number, a text.
TENSOR = Library("tensor")
TENSORS = Library("tensors")  # One, or a tuple of them.

# A node is one of the user's modules, classes or functions, or a container that is written out.
Meaning = Library | Instance | ast.AST
Display = ast.List | ast.Tuple | ast.Dict | ast.Set | Comprehension


def class_of(owner: Instance | ast.ClassDef) -> ast.ClassDef:
    return owner.cls if isinstance(owner, Instance) else owner


class Meanings:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.symbols = Symbols(program)
        self._known: dict[object, frozenset[Meaning]] = {}
        self._subclasses: dict[ast.ClassDef, list[ast.ClassDef]] = {}
        self._settled: set[object] = set()
        self._visited: set[object] = set()
        self._has_changed = self._is_working = False
        self._steps = 0

    def of(self, node: ast.AST | Variable) -> frozenset[Meaning]:
        """Definitions may go in a circle, so this goes round until nothing is added."""
        if self._is_working:
            return self._approximate(node)
        self._is_working = self._has_changed = True
        try:
            while self._has_changed:
                self._visited, self._has_changed = set(), False
                self._approximate(node)
        finally:
            self._is_working = False
        self._settled |= self._visited
        return self._known[node] or frozenset([UNKNOWN])

    def _approximate(self, node: ast.AST | Variable) -> frozenset[Meaning]:
        if node not in self._visited and node not in self._settled:
            self._steps += 1
            if self._steps > _MOST_STEPS:
                raise UnsureError
            self._visited.add(node)
            before = self._known.setdefault(node, frozenset())
            found = self._variable(node) if isinstance(node, Variable) else self._expression(node)
            found = before.union(found)
            self._known[node] = found if len(found) <= _MOST_MEANINGS else before | {UNKNOWN}
            self._has_changed |= self._known[node] != before
        return self._known[node]

    def _of_all(self, nodes: Iterable[ast.AST | None]) -> set[Meaning]:
        return {each for node in nodes for each in (self.of(node) if node else [PLAIN])}

    def is_tensor(self, node: ast.expr) -> bool:
        """Of an expression that the job has shown to be one at times, and so is no module."""
        method = name_of(node.func) if isinstance(node, ast.Call) else ""
        is_moved = method in ("cpu", "cuda", "float") and isinstance(node.func, ast.Attribute)  # type: ignore[attr-defined]
        return (is_moved and not self.symbols.members(method)) or self.of(node) == {TENSOR}

    def names(self, node: ast.AST) -> list[str]:
        """The library's names for it, with "?" for all else."""
        return [each.name if isinstance(each, Library) else "?" for each in self.of(node)]

    def is_transparent(self, node: ast.expr) -> bool:
        return all(map(effects.TRANSPARENT.match, self.names(node)))

    def _expression(self, node: ast.AST) -> Iterable[Meaning]:
        if isinstance(node, ast.Name):
            return self.of(self.symbols.variable(node))
        if isinstance(node, ast.Attribute):
            return [m for owner in self.of(node.value) for m in self.member(owner, node.attr)]
        if isinstance(node, ast.Call):
            return self._result(node)
        if isinstance(node, ast.IfExp):
            return self._of_all([node.body, node.orelse])
        if isinstance(node, ast.BoolOp):
            return self._of_all(node.values)
        if isinstance(node, ast.NamedExpr):
            return self.of(node.value)
        if isinstance(node, ast.BinOp):
            return self._arithmetic(node.left, node.right)
        if isinstance(node, ast.UnaryOp) and not isinstance(node.op, ast.Not):
            return self._arithmetic(node.operand, node.operand)
        if isinstance(node, ast.Subscript):
            return self._items(node.value, getattr(node.slice, "value", None))
        if isinstance(node, Display | ast.Lambda):
            return [node]
        return [PLAIN if isinstance(node, ast.Constant | ast.JoinedStr) else UNKNOWN]

    def _arithmetic(self, left: ast.expr, right: ast.expr) -> Iterable[Meaning]:
        for one, other in ((a, b) for a in self.of(left) for b in self.of(right)):
            if TENSOR in (one, other):
                yield TENSOR
            else:
                yield one if one == other == PLAIN else UNKNOWN

    def _items(self, node: ast.expr, index: object) -> Iterable[Meaning]:
        """Any other container may have been given other items since it was made."""
        for each in self.of(node):
            parts = each.elts if isinstance(each, ast.Tuple) else []
            if parts and not any(isinstance(part, ast.Starred) for part in parts):
                is_one = type(index) is int and index < len(parts)
                yield from self._of_all([parts[index]] if is_one else parts)  # type: ignore[call-overload]
            elif each == Library("sys.modules"):
                yield Library(_ANY_MODULE[0])
            else:
                yield each if each in (TENSOR, TENSORS) else UNKNOWN

    def _variable(self, variable: Variable) -> Iterable[Meaning]:
        bindings = self.symbols.bindings(variable)
        found = [each for binding in bindings for each in self._bound(binding)]
        is_builtin = isinstance(variable.scope, ast.Module) and variable.name in vars(builtins)
        for star in self.symbols.star_imports(variable.scope):
            module = self.imported(star)
            if isinstance(module, ast.Module):
                there = Variable(module, variable.name)
                if self.symbols.bindings(there) or self.symbols.star_imports(module):
                    found += self.of(there)
                    bindings.append(star)
            elif isinstance(module, Library):
                name = f"{module.name}.{variable.name}"
                if effects.live(module.name) is None or effects.live(name) is not None:
                    found.append(Library(name))
                    bindings.append(star)
        if bindings:
            return found
        return [Library(f"builtins.{variable.name}") if is_builtin else UNKNOWN]

    def _bound(self, binding: ast.AST) -> Iterable[Meaning]:
        program, above = self.program, self.program.parent(binding)
        if isinstance(binding, Definition):
            return [binding if all(map(self.is_transparent, binding.decorator_list)) else UNKNOWN]
        if isinstance(binding, ast.alias):
            module = self.imported(binding)
            return [module] if isinstance(above, ast.Import) else self.member(module, binding.name)
        if isinstance(binding, ast.arg):
            return self._parameter(binding)
        if isinstance(above, ast.AugAssign):
            return self._arithmetic(above.target, above.value)
        if value := assigned(program, binding):
            return self.of(value)
        if isinstance(above, ast.AnnAssign):
            is_field = isinstance(program.scope(above), ast.ClassDef)
            return [UNKNOWN] if is_field else []
        if isinstance(above, ast.For | ast.comprehension):
            return self._items(above.iter, None)
        if isinstance(above, ast.Tuple) and (value := assigned(program, above)):
            if not any(isinstance(each, ast.Starred) for each in above.elts):
                return self._items(value, above.elts.index(binding))  # type: ignore[arg-type]
        elif isinstance(above, ast.withitem) and self.is_transparent(above.context_expr):
            return self.of(above.context_expr)
        return [UNKNOWN]

    def imported(self, alias: ast.alias) -> Meaning:
        """The module that `import` binds, or that `from` takes it out of."""
        statement = self.program.parent(alias)
        if isinstance(statement, ast.ImportFrom):
            importer = self.program.source(alias).path
            return self._module(statement.module or "", statement.level, importer)
        return self._module(alias.name if alias.asname else alias.name.partition(".")[0])

    def _module(self, name: str, level: int = 0, importer: str = "") -> Meaning:
        if path := self.program.module_file(name, level, importer):
            return self.program.tree(path) or UNKNOWN
        return UNKNOWN if level else Library(name)

    def _parameter(self, parameter: ast.arg) -> Iterable[Meaning]:
        function = self.program.scope(parameter)
        assert isinstance(function, Function)
        owner = self.program.parent(function)
        if self.is_self(parameter) and isinstance(owner, ast.ClassDef):
            is_class = "classmethod" in map(name_of, getattr(function, "decorator_list", ()))
            return [cls if is_class else Instance(cls) for cls in self.subclasses(owner)]
        given = self.arguments_for(parameter, self.callers(function))
        return [UNKNOWN] if given is None else self._of_all(given)

    def is_self(self, parameter: ast.arg) -> bool:
        function = self.program.scope(parameter)
        is_method = isinstance(function, Function) and self.program.is_method(function)
        return is_method and parameters(function)[0] is parameter  # type: ignore[arg-type]

    def arguments_for(
        self, parameter: ast.arg, calls: list[ast.Call] | None
    ) -> list[ast.expr] | None:
        """What these calls pass for it, or its default. None if that cannot be told."""
        function = self.program.scope(parameter)
        assert isinstance(function, Function)
        signature, found = function.args, list[ast.expr]()
        if calls is None or parameter in (signature.vararg, signature.kwarg):
            return None
        positional = [*signature.posonlyargs, *signature.args]
        defaults = dict(zip(positional[::-1], signature.defaults[::-1], strict=False))
        defaults |= dict(zip(signature.kwonlyargs, signature.kw_defaults, strict=True))  # type: ignore[arg-type]
        for call in calls:
            pairs = self.arguments(call, function)
            given = [value for value, to in pairs.items() if to is parameter]
            if not given and None in pairs.values():
                return None
            found += given or filter(None, [defaults.get(parameter)])
        return found

    def arguments(self, call: ast.Call, function: Function) -> dict[ast.expr, ast.arg | None]:
        found = self.program.arguments(call, function)
        if self.program.is_method(function) and isinstance(call.func, ast.Attribute):
            is_unbound = any(isinstance(m, ast.ClassDef) for m in self.of(call.func.value))
            if is_unbound and not getattr(function, "decorator_list", ()):  # Base.run(self, x)
                return dict.fromkeys(found)
        return found

    def callers(self, function: Function) -> list[ast.Call] | None:
        """All calls that may be of it. None if it may be called from anywhere else."""
        program, name, owner = self.program, name_of(function), self.program.scope(function)
        if isinstance(function, ast.Lambda):
            return None
        if not all(map(self.is_transparent, function.decorator_list)):
            return None
        mentions = self.symbols.mentions(self.symbols.variable(function))
        if isinstance(owner, ast.ClassDef):
            if name == "__init__":
                mentions += self.constructions(owner)
            elif name.startswith("__") or self.library_may_use(owner, name):
                return None
        # An object's own table has no methods, so of an unknown object only getattr() gives one.
        words = [name_of(getattr(each, "func", each)) for each in self.reflections(name, owner)]
        if "getattr" in words or self.reflections(name, owner, is_handed_on=False):
            return None
        calls = [program.parent(node) for node in mentions]
        if not calls or any(
            getattr(c, "func", None) is not n for c, n in zip(calls, mentions, strict=True)
        ):
            return None
        return [
            call for call in calls if isinstance(call, ast.Call) and self._may_call(call, function)
        ]

    def _may_call(self, call: ast.Call, function: Function) -> bool:
        for each in self.callees(call):
            is_made = isinstance(each, ast.ClassDef) and function in self.member(each, "__init__")
            # What a library returns may be the user's own object, or a copy of it.
            is_returned = isinstance(each, Library) and "(" in each.name
            if is_made or is_returned or each in (function, UNKNOWN):
                return True
        return False

    def constructions(self, cls: ast.ClassDef) -> list[ast.expr]:
        """The mentions of a class that may lead to its constructor."""
        program, found = self.program, []
        for each in self.subclasses(cls):
            for node in self.symbols.mentions(self.symbols.variable(each)):
                above = program.parent(node)
                is_test = name_of(getattr(above, "func", above)) in ("isinstance", "super")
                if not is_test and not isinstance(above, ast.ClassDef | ast.Attribute | ast.arg):
                    found.append(node)
            found += (n for n in ast.walk(each) if isinstance(n, ast.Name) and n.id == "cls")
        return found

    def reflections(self, name: str, scope: ast.AST, is_handed_on: bool = True) -> list[ast.expr]:
        """What may read a variable or an attribute of that scope without naming it in the code.

        `is_handed_on`: the object is used as a whole, so an unknown one may be it.
        """
        program, found = self.program, list[ast.expr]()
        for call in (call for word in effects.SEES_VARIABLES for call in program.calls(word)):
            word = name_of(call.func)
            is_near = word in effects.SEES_OWN_SCOPE
            if isinstance(call.func, ast.Name) and not (is_near and call.args):
                sees_globals = not is_near and program.module(call) is scope
                sees_all = word in effects.RUNS_TEXT and isinstance(scope, ast.ClassDef)
                sees_all &= is_handed_on or program.module(call) is program.module(scope)
                found += [call] * (program.scope(call) is scope or sees_globals or sees_all)
        found += program.attributes("f_locals")
        if isinstance(scope, ast.Module):
            found += program.attributes("f_globals")
        for call in (*program.calls("attrgetter"), *program.calls("methodcaller")):
            texts = [getattr(each, "value", None) for each in call.args]
            found += [call] * any(not isinstance(text, str) or name in text for text in texts)
        if isinstance(scope, Function | Comprehension):
            return found
        pairs: list[tuple[ast.expr, ast.expr]] = [
            (n, n.value) for n in program.attributes("__dict__")
        ]
        for call in (call for word in effects.REFLECTS for call in program.calls(word)):
            wanted = call.args[1] if len(call.args) > 1 else None
            if call.args and not (isinstance(wanted, ast.Constant) and wanted.value != name):
                pairs.append((call, call.args[0]))
        for node, owner in pairs:
            if any(
                self._may_own(each, scope)
                for each in self.of(owner)
                if is_handed_on or each != UNKNOWN
            ):
                found.append(node)
        return found

    def _may_own(self, meaning: Meaning, scope: ast.AST) -> bool:
        if isinstance(meaning, Library):
            is_namespace = meaning.name == "types.SimpleNamespace()" and isinstance(scope, ast.expr)
            if isinstance(scope, ast.Module):
                return meaning.name in _ANY_MODULE
            return meaning == UNKNOWN or is_namespace
        if isinstance(scope, ast.ClassDef):
            return getattr(meaning, "cls", meaning) in self.subclasses(scope)
        return isinstance(meaning, ast.Module) or not isinstance(scope, ast.Module)

    def subclasses(self, cls: ast.ClassDef) -> list[ast.ClassDef]:
        """With itself."""
        if cls in self._subclasses:
            return self._subclasses[cls]
        found = [cls]
        for each in found:
            around = map(self.program.parent, self.symbols.mentions(self.symbols.variable(each)))
            found += [n for n in around if isinstance(n, ast.ClassDef) and n not in found]
        self._subclasses[cls] = found
        return found

    def lineage(self, cls: ast.ClassDef) -> list[Meaning]:
        """Itself and its bases, up to those of libraries."""
        found: list[Meaning] = [cls]
        for each in found:
            found += [m for m in self._of_all(getattr(each, "bases", ())) if m not in found]
        return found

    def library_may_use(self, cls: ast.ClassDef, name: str) -> bool:
        bases = {base for each in self.subclasses(cls) for base in self.lineage(each)}
        return any(
            effects.may_use_attribute(effects.live(getattr(base, "name", "?")), name)
            for base in bases
            if not isinstance(base, ast.ClassDef)
        )

    def member(self, owner: Meaning, name: str) -> Iterable[Meaning]:
        if isinstance(owner, ast.Module):
            path = self.program.source(owner).path
            inner = self._module(name, 1, path) if os.path.basename(path) == "__init__.py" else None
            if isinstance(inner, ast.Module):
                variable = Variable(owner, name)
                return [inner, *(self.of(variable) if self.symbols.bindings(variable) else ())]
            return self.of(Variable(owner, name))
        if isinstance(owner, Instance | ast.ClassDef):
            return self._class_member(class_of(owner), name)
        if owner in (TENSOR, TENSORS):
            is_tensor = name in effects.TENSOR_ATTRIBUTES or name in ("values", "indices")
            return [TENSOR if is_tensor else UNKNOWN]
        if not isinstance(owner, Library) or owner in (UNKNOWN, PLAIN):
            return [] if owner == PLAIN else [UNKNOWN]
        if owner.name.count(".") >= _LONGEST_NAME:
            return [UNKNOWN]
        full = f"{owner.name}.{name}"
        if owner.call and effects.NAMESPACES.match(owner.name[:-2]):
            words = [word.value for word in owner.call.keywords if word.arg == name]
            is_all = owner.name.startswith("types.") and all(w.arg for w in owner.call.keywords)
            return [*self._of_all(words), *self._stored(name), *[UNKNOWN] * (not is_all)]
        if owner.call:
            return [Library(full), *self._stored(name)]
        # A folder with no __init__.py is no module of the user's, but the files in it are.
        return [Library(full) if "(" in full else self._module(full)]

    def _stored(self, name: str) -> set[Meaning]:
        targets = [
            node for node in self.program.attributes(name) if isinstance(node.ctx, ast.Store)
        ]
        return {each for target in targets for each in self._bound(target)}

    def _class_member(self, cls: ast.ClassDef, name: str, skip: int = 0) -> Iterable[Meaning]:
        lineage, program = self.lineage(cls)[skip:], self.program
        members = [each for each in self.symbols.members(name) if program.scope(each) in lineage]
        is_plain = all(len(getattr(each, "bases", ())) <= 1 for each in lineage)
        members.sort(key=lambda each: lineage.index(program.scope(each)))
        nearest = [each for each in members if program.scope(each) is program.scope(members[0])]
        found = self._stored(name)
        for each in nearest if is_plain else members:
            if "property" in map(name_of, getattr(each, "decorator_list", ())):
                found |= self._of_all(results(each))  # type: ignore[arg-type]
            else:
                found.update(self._bound(each))
        if members or any(map(is_written, program.attributes(name))):
            return found
        bases = [each for each in lineage if not isinstance(each, ast.ClassDef)]
        named = [
            Library(f"{b.name}().{name}") for b in bases if isinstance(b, Library) and b != UNKNOWN
        ]
        return named if named and len(named) == len(bases) else [UNKNOWN]

    def callees(self, call: ast.Call) -> frozenset[Meaning]:
        """As `of` its function, but `super()` is seen through."""
        function = call.func
        if (
            isinstance(function, ast.Attribute)
            and name_of(getattr(function.value, "func", call)) == "super"
        ):
            cls = next(
                (n for n in self.program.ancestors(call) if isinstance(n, ast.ClassDef)), None
            )
            return frozenset(self._class_member(cls, function.attr, 1) if cls else [UNKNOWN])
        return self.of(function)

    def layers(self, callee: Meaning, depth: int = 0) -> list[Meaning]:
        """What a call of an object runs: the user's functions and PyTorch's layers, in order."""
        if isinstance(callee, Instance):
            found = list(self.member(callee, "__call__"))
            if found == [Library("torch.nn.Module().__call__")]:
                found = list(self.member(callee, "forward"))
            return [each if isinstance(each, Function) else UNKNOWN for each in found]
        if not isinstance(callee, Library) or not callee.call or depth > _LONGEST_NAME:
            return [UNKNOWN]
        if not effects.is_sequence(callee.name[:-2]):
            return [callee if effects.is_layer(callee.name[:-2]) else UNKNOWN]
        parts: list[Meaning] = []
        for node in callee.call.args:
            is_spread = isinstance(node, ast.Starred)
            parts += self._items(node.value, None) if is_spread else self.of(node)  # type: ignore[attr-defined]
        return [each for part in parts for each in self.layers(part, depth + 1)] or [UNKNOWN]

    def _result(self, call: ast.Call) -> Iterable[Meaning]:
        function = call.func
        if isinstance(function, ast.Attribute):
            owners = self.of(function.value)
            if function.attr in effects.FLUENT and all(map(self._is_object, owners)):
                return owners
            if owners <= {TENSOR, TENSORS, PLAIN} and owners != {PLAIN}:
                is_known = effects.is_tensor_method(function.attr)
                return [_computed(function.attr, call, 1) if is_known else UNKNOWN for _ in owners]
            is_foreign = all(
                m in (UNKNOWN, TENSOR, TENSORS) or "(" in getattr(m, "name", "") for m in owners
            )
            is_own = bool(self.symbols.members(function.attr))
            if is_foreign and function.attr in effects.ONLY_OF_TENSORS and not is_own:
                return [TENSOR]
        return [each for callee in self.callees(call) for each in self._returned(callee, call)]

    def _is_object(self, meaning: Meaning) -> bool:
        return isinstance(meaning, Instance) or bool(getattr(meaning, "call", None))

    def _returned(self, callee: Meaning, call: ast.Call) -> Iterable[Meaning]:
        if isinstance(callee, Function):
            return [UNKNOWN] if is_resumable(callee) else self._of_all(results(callee))
        if isinstance(callee, ast.ClassDef):
            return [Instance(callee)]
        if not isinstance(callee, Library | Instance) or callee in (
            UNKNOWN,
            PLAIN,
            TENSOR,
            TENSORS,
        ):
            return [] if callee == PLAIN else [UNKNOWN]
        layers = self.layers(callee)
        if isinstance(callee, Instance):
            return [each for layer in layers for each in self._returned(layer, call)]
        if all(isinstance(each, Library) and each != UNKNOWN for each in layers):
            is_one = all(effects.returns_one_tensor(each.name[:-2]) for each in layers)  # type: ignore[union-attr]
            return [TENSOR if is_one else TENSORS]
        if operator := effects.operator_of(callee.name):
            return [_computed(operator, call, 0)]
        if callee.name in ("builtins.float", "builtins.int", "builtins.len", "builtins.str"):
            return [PLAIN]
        if callee.name.count("(") >= _LONGEST_NAME:
            return [UNKNOWN]
        return [Library(f"{callee.name}()", call)]


def _computed(operator: str, call: ast.Call, receivers: int) -> Meaning:
    operands = receivers + len(call.args) + len(call.keywords)
    if operator in effects.FACTS or operator in effects.AUTOGRAD - {"requires_grad_"}:
        return PLAIN if operator == "item" else UNKNOWN
    if operator == "numpy" or operator in effects.STORAGE or (operator == "type" and operands == 1):
        return UNKNOWN
    is_several = operator in effects.SOMETIMES_SEVERAL and operands > 1
    return TENSORS if is_several or operator in effects.SEVERAL else TENSOR
