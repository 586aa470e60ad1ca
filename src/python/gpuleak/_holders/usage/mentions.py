"""Which expressions stand for one variable, attribute or function."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from gpuleak._holders.advice.program import Function, Variable, is_written, name_of, parameters
from gpuleak._holders.advice.stores import Fit, assigned
from gpuleak._holders.usage.sources import Sources

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp

# With an object as their first argument, these may read any attribute of it.
_REFLECTING = ("vars", "getattr", "asdict", "astuple", "save", "dump", "dumps")
_DEEPEST_ALIAS = 3


class Owner(NamedTuple):
    """What is known of the object that has an attribute."""

    classes: frozenset[str] = frozenset()  # Its class and the bases, without their modules.
    name: str = ""  # Of a variable or attribute that has it.
    variable: Variable | None = None


def comprehension_of(sources: Sources, node: ast.Name) -> ast.AST | None:
    """The one whose own variable this is. To `Program`, those belong to the scope around."""
    inner: list[ast.AST] = [node]
    for above in sources.within_scope(node):
        if isinstance(above, Comprehension) and above.generators[0].iter not in inner:
            targets = (each for loop in above.generators for each in ast.walk(loop.target))
            if node.id in map(name_of, targets):
                return above
        inner.append(above)
    return None


def _imported_as(sources: Sources, node: ast.expr) -> str:
    """The last word of the module that an imported name stands for."""
    if isinstance(node, ast.Name):
        for alias in sources.bound_in_scope(sources.declaration(sources.scope(node), node.id)):
            if isinstance(alias, ast.alias) and alias.asname:
                return alias.name.rpartition(".")[2]
    return name_of(node)


def of_variable(
    sources: Sources, variable: Variable, inside: ast.AST | None = None
) -> list[ast.expr]:
    """`inside` is the comprehension that it belongs to, if any."""
    found: list[ast.expr] = []
    for node in sources.uses(variable):
        if isinstance(node, ast.Attribute):
            if _imported_as(sources, node.value) in sources.import_names(variable.scope):
                found.append(node)
        elif isinstance(node, ast.Name) and comprehension_of(sources, node) is inside:
            found.append(node)
    if isinstance(variable.scope, ast.Module) and not inside:
        # `from module import *` binds nothing that can be seen.
        names = (n for n in sources.seen(variable.name) if isinstance(n, ast.Name))
        elsewhere = [n for n in names if sources.module(n) is not variable.scope]
        found += [n for n in elsewhere if not sources.bindings(sources.variable(n))]
    return found


def family_of(sources: Sources, cls: ast.ClassDef) -> frozenset[str]:
    """Its name, with those of its bases and subclasses."""
    bases, subclasses = [cls.name], [cls.name]
    for name in bases:
        for each in sources.definitions(name):
            bases += [n for n in map(name_of, getattr(each, "bases", ())) if n and n not in bases]
    for name in subclasses:
        for above in map(sources.parent, sources.seen(name)):
            if isinstance(above, ast.ClassDef) and above.name not in subclasses:
                subclasses.append(above.name)
    return frozenset(bases + subclasses)


def owner_of(sources: Sources, node: ast.expr) -> Owner:
    if cls := sources.class_of_self(node):
        return Owner(family_of(sources, cls))
    if not isinstance(node, ast.Name):
        return Owner(name=name_of(node))
    variable = sources.variable(node)
    made = (_class_made(sources, value) for value in _values(sources, variable) if value)
    return Owner(frozenset(filter(None, made)), node.id, variable)


def _class_made(sources: Sources, value: ast.expr) -> str:
    """If it is the call of a class that the source defines or imports."""
    name = name_of(value.func) if isinstance(value, ast.Call) else ""
    defined = sources.definitions(name) if name else []
    is_class = all(isinstance(d, ast.ClassDef) for d in defined) if defined else name[:1].isupper()
    return name if is_class else ""


def _values(sources: Sources, variable: Variable) -> Iterator[ast.expr | None]:
    """All that it is given. None for what the source does not show."""
    for binding in sources.bindings(variable):
        if isinstance(binding, ast.arg):
            given = arguments_for(sources, binding)
            yield from given if given else (None,)
        elif not isinstance(getattr(binding, "ctx", None), ast.Del):
            value = assigned(sources, binding)
            if not isinstance(value, ast.Constant):
                yield value


def fit_of(sources: Sources, node: ast.expr, owner: Owner, depth: int = _DEEPEST_ALIAS) -> Fit:
    """How surely the expression is that object."""
    if cls := sources.class_of_self(node):
        if not owner.classes:
            return Fit.GUESS
        return Fit.EXACT if cls.name in owner.classes else Fit.NONE
    if name_of(node) in owner.classes:
        return Fit.EXACT
    variable = sources.variable(node) if isinstance(node, ast.Name) else None
    if variable and variable == owner.variable:
        return Fit.EXACT
    if made := _class_made(sources, node):
        if not owner.classes:
            return Fit.GUESS
        return Fit.EXACT if made in owner.classes else Fit.NONE
    is_namesake = bool(owner.name) and name_of(node) == owner.name
    if not is_namesake and sources.is_imported(node):
        is_module = isinstance(node, ast.Name) and not any(_values(sources, sources.variable(node)))
        if is_module:
            return Fit.NONE
    values = list(_values(sources, variable)) if variable and depth else [None]
    fits = {fit_of(sources, value, owner, depth - 1) if value else Fit.GUESS for value in values}
    if fits == {Fit.NONE}:
        return Fit.NONE
    if is_namesake:
        return Fit.EXACT
    is_own_instance = all(value and _class_made(sources, value) for value in values)
    if owner.variable and variable and is_own_instance:
        # Two globals that each make their own are two objects. A local may be handed on.
        is_global = isinstance(variable.scope, ast.Module)
        is_apart = is_global and all(
            value and _class_made(sources, value) for value in _values(sources, owner.variable)
        )
        return Fit.NONE if is_apart else Fit.GUESS
    return Fit.EXACT if Fit.EXACT in fits else Fit.GUESS


def _calls_seen(sources: Sources, names: tuple[str, ...]) -> Iterator[ast.Call]:
    for node in (each for name in names for each in sources.seen(name)):
        call = sources.parent(node)
        if isinstance(call, ast.Call) and call.func is node:
            yield call


def of_attribute(sources: Sources, name: str, owner: Owner) -> list[tuple[ast.expr, Fit]]:
    found: list[tuple[ast.expr, ast.expr]] = [(n, n.value) for n in sources.attributes(name)]
    for call in _calls_seen(sources, ("getattr",)):
        if len(call.args) > 1 and getattr(call.args[1], "value", None) == name:
            found.append((call, call.args[0]))
    fits = [(node, fit_of(sources, of, owner)) for node, of in found]
    return [(node, fit) for node, fit in fits if fit > Fit.NONE]


def is_attribute_reflected(sources: Sources, owner: Owner, mentions: list[ast.expr]) -> bool:
    """A base class's general machinery does not count, such as that of torch.nn.Module."""
    classes = {above for node in mentions for above in sources.ancestors(node)}
    objects = [n.value for n in sources.seen("__dict__") if isinstance(n, ast.Attribute)]
    for call in _calls_seen(sources, _REFLECTING):
        is_named = name_of(call.func) == "getattr" and any(
            isinstance(argument, ast.Constant) for argument in call.args[1:2]
        )
        if call.args and not is_named:
            first = call.args[0]
            objects += getattr(first, "elts", None) or getattr(first, "values", None) or [first]

    def is_in_base(node: ast.expr) -> bool:
        around = [each for each in sources.ancestors(node) if isinstance(each, ast.ClassDef)]
        return any(cls.name in owner.classes and cls not in classes for cls in around)

    return any(fit_of(sources, n, owner) is Fit.EXACT for n in objects if not is_in_base(n))


def is_variable_reflected(sources: Sources, variable: Variable) -> bool:
    for call in _calls_seen(sources, ("locals", "vars", "globals", "eval", "exec")):
        name = name_of(call.func)
        if isinstance(call.func, ast.Name) and not (name == "vars" and call.args):
            sees_globals = name not in ("locals", "vars")
            if sources.scope(call) is variable.scope and name != "globals":
                return True
            if sees_globals and sources.module(call) is variable.scope:
                return True
    return False


def callees(sources: Sources, call: ast.Call) -> list[Function]:
    """Those with source that it may call. Empty if it seems to call anything else."""
    if isinstance(call.func, ast.Name):
        return sources.callees(call)
    if not isinstance(call.func, ast.Attribute):
        return []
    of, found = call.func.value, list[Function]()
    for node in sources.definitions(call.func.attr):
        above = sources.parent(node)
        if isinstance(node, ast.ClassDef):
            continue
        if isinstance(above, ast.ClassDef):
            if fit_of(sources, of, Owner(family_of(sources, above))) is Fit.EXACT:
                found.append(node)
        elif sources.is_imported(of) and _imported_as(sources, of) in sources.import_names(node):
            found.append(node)
    return found


def arguments_for(sources: Sources, parameter: ast.arg) -> list[ast.expr]:
    """What the calls that can be seen pass for it."""
    function = sources.scope(parameter)
    if not isinstance(function, Function) or parameter not in parameters(function):
        return []
    passed = (sources.arguments(call, function).items() for call in sources.callers(function))
    return [value for pairs in passed for value, to in pairs if to is parameter]


def is_rebound_between(
    sources: Sources, mentions: list[ast.expr], binding: ast.expr, use: ast.expr
) -> bool:
    """Whether the use may see another value than the one from that binding, going by lines."""
    others = [node.lineno for node in mentions if is_written(node) and node is not binding]
    if use.lineno < binding.lineno:
        return any(line <= use.lineno or line > binding.lineno for line in others)
    skipped = _branches_after(sources, binding)
    return any(
        not any(line in branch for branch in skipped) or any(use.lineno in b for b in skipped)
        for line in others
        if binding.lineno < line < use.lineno
    )


def _branches_after(sources: Sources, node: ast.expr) -> list[range]:
    """The lines of each `else` that is passed over when the node is evaluated."""
    return [
        range(above.orelse[0].lineno, (above.end_lineno or 0) + 1)
        for above in sources.ancestors(node)
        if isinstance(above, ast.If) and above.orelse
        if above.body[0].lineno <= node.lineno < above.orelse[0].lineno
    ]
