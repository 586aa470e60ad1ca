"""Every mention of a variable, attribute or function. Where names alone cannot tell, it errs
towards one too many."""

import ast

from gpuleak._holders.advice.program import (
    Definition,
    Function,
    Loop,
    Program,
    Variable,
    is_written,
    name_of,
)

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


class Symbols:
    def __init__(self, program: Program) -> None:
        program.include_later_imports()
        self.program = program
        self._variables: dict[ast.AST, Variable] = {}

    def variable(self, node: ast.AST) -> Variable:
        """Of a name, a parameter or a definition. An import is not followed."""
        if node not in self._variables:
            self._variables[node] = self._find_variable(node, name_of(node))
        return self._variables[node]

    def _find_variable(self, node: ast.AST, name: str) -> Variable:
        program, inner = self.program, [node]
        if isinstance(node, ast.arg):
            return Variable(program.scope(node), name)
        for above in program.ancestors(node):
            if isinstance(above, Comprehension) and above.generators[0].iter not in inner:
                targets = (each for loop in above.generators for each in ast.walk(loop.target))
                if name in map(name_of, targets):
                    return Variable(above, name)
            # Defaults, decorators and bases belong to the scope around.
            elif isinstance(above, Function | ast.ClassDef) and inner[-1] in body_of(above):
                variable = program.declaration(above, name)
                if variable.scope is above or not self._in_comprehension(above):
                    return variable
            inner.append(above)
        return program.declaration(inner[-1], name)

    def _in_comprehension(self, node: ast.AST) -> bool:
        return any(isinstance(each, Comprehension) for each in self.program.within_scope(node))

    def star_imports(self, scope: ast.AST) -> list[ast.alias]:
        stars = [each for each in self.program.seen("*") if isinstance(each, ast.alias)]
        return [each for each in stars if self.program.scope(each) is scope]

    def imports(self, variable: Variable) -> list[ast.alias]:
        return [b for b in self.program.bound_in_scope(variable) if isinstance(b, ast.alias)]

    def own_mentions(self, variable: Variable) -> list[ast.expr]:
        names = (n for n in self.program.seen(variable.name) if isinstance(n, ast.Name))
        return [node for node in names if self.variable(node) == variable]

    def mentions(self, variable: Variable) -> list[ast.expr]:
        """Also wherever it may have been imported, under any name and by way of any module."""
        if isinstance(variable.scope, ast.ClassDef):
            return [*self.own_mentions(variable), *self.attributes(variable.name)]
        if not isinstance(variable.scope, ast.Module):
            return self.own_mentions(variable)
        found: list[ast.expr] = []
        for name in self.exported_names(variable.name):
            for node in self.program.mentions(name):
                if isinstance(node, ast.Attribute) and not self.program.class_of_self(node.value):
                    found.append(node)
                elif isinstance(node, ast.Name):
                    own = self.variable(node)
                    if own == variable or self.imports(own) or self.star_imports(own.scope):
                        found.append(node)
        return found

    def exported_names(self, name: str) -> list[str]:
        names = [name]
        for each in names:
            aliases = (n.asname for n in self.program.mentions(each) if isinstance(n, ast.alias))
            names += {alias for alias in aliases if alias and alias not in names}
        return names

    def attributes(self, name: str) -> list[ast.expr]:
        """Of any object."""
        return list(self.program.attributes(name))

    def bindings(self, variable: Variable) -> list[ast.AST]:
        """What gives it a value: targets, a parameter, imports, definitions."""
        bound = self.program.bound_in_scope(variable)
        found: list[ast.AST] = [b for b in bound if isinstance(b, Definition | ast.alias | ast.arg)]
        written = self.own_mentions(variable)
        if isinstance(variable.scope, ast.Module):
            attributes = self.program.attributes(variable.name)
            written += [each for each in attributes if self.program.is_imported(each.value)]
        return found + [n for n in written if isinstance(getattr(n, "ctx", None), ast.Store)]

    def members(self, name: str) -> list[ast.AST]:
        """What the bodies of classes bind to the name."""
        nodes = self.program.mentions(name)
        bound = [n for n in nodes if isinstance(n, Definition) or is_written(n)]
        bound = [n for n in bound if not isinstance(n, ast.Attribute)]
        return [n for n in bound if isinstance(self.program.scope(n), ast.ClassDef)]


def body_of(scope: Function | ast.ClassDef | ast.Module | Loop) -> list[ast.AST]:
    return [scope.body] if isinstance(scope, ast.Lambda) else list(scope.body)


def own_nodes(scope: Function | ast.Module | Loop) -> list[ast.AST]:
    """Without those of the functions and classes inside it."""
    nodes = body_of(scope)
    for node in nodes:
        if not isinstance(node, Function | ast.ClassDef):
            nodes += ast.iter_child_nodes(node)
    return nodes


def results(function: Function) -> list[ast.expr | None]:
    """What it returns. None stands for running off its end, or a bare return."""
    if isinstance(function, ast.Lambda):
        return [function.body]
    found = [node.value for node in own_nodes(function) if isinstance(node, ast.Return)]
    return found if _always_leaves(function.body) else [*found, None]


def _always_leaves(body: list[ast.stmt]) -> bool:
    last = body[-1] if body else None
    if isinstance(last, ast.If):
        return _always_leaves(last.body) and _always_leaves(last.orelse)
    if isinstance(last, ast.With):
        return _always_leaves(last.body)
    return isinstance(last, ast.Return | ast.Raise)


def is_resumable(function: Function) -> bool:
    """Whether its body runs at some other time than its call."""
    yields = any(isinstance(node, ast.Yield | ast.YieldFrom) for node in own_nodes(function))
    return yields or isinstance(function, ast.AsyncFunctionDef)
