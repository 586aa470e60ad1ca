"""The user's source files as syntax trees, with their scopes. A file is parsed when first needed.

Nodes do not point to their parents, since the search must leave no reference cycle.
"""

import ast
import io
import os
import re
import stat
import symtable
import sys
import tokenize
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple, TypeVar, get_args

from gpuleak._holders import inspecting
from gpuleak._holders.advice.cells import NOTEBOOK, Cells

_MOST_READ_BYTES = 32 << 20
_MOST_PARSED_CHARACTERS = 1 << 20
# A few seconds' worth. A name such as `inputs` leads through all of TensorFlow, for minutes.
_MOST_LOOK_UPS = 1 << 20
_FILE_NAME = "<gpuleak>"
_QUIET = ("ignore", None, Warning, re.compile(_FILE_NAME), 0)
# It also matches prose, which at worst has a file read that is never imported.
_IMPORT = re.compile(
    r"\bfrom\s+(\.*)([\w.]*)\s+import\b\s*(\([^)]*\)|.*)|\bimport(?:_module\(|__\(| )(.*)"
)

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
Loop = ast.For | ast.AsyncFor | ast.While
_Scope = Function | ast.ClassDef
_Named = ast.Name | ast.Attribute | ast.arg | ast.alias | Definition | ast.Global | ast.Nonlocal
_Placed = ast.stmt | ast.Lambda
_Result = TypeVar("_Result")


class UnsureError(Exception):
    """The source does not show it, or there is too much source to read."""


class Source(NamedTuple):
    path: str
    text: str  # With "\n" for each line's end.
    encoding: str
    cells: Cells | None = None

    def place(self, line: int) -> tuple[str, int]:
        """The file and line that the user knows it by."""
        return self.cells.place(line) if self.cells else (self.path, line)


class Variable(NamedTuple):
    scope: ast.AST
    name: str


def name_of(node: ast.AST) -> str:
    """The identifier that it mentions or defines, if any."""
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute):
        return node.attr
    if isinstance(node, ast.arg):
        return node.arg
    return node.name if isinstance(node, Definition | ast.alias) else ""


def is_written(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)


def parameters(function: Function) -> list[ast.arg]:
    given = function.args
    rest = [each for each in (given.vararg, given.kwarg) if each]
    return [*given.posonlyargs, *given.args, *given.kwonlyargs, *rest]


def _parse(text: str) -> ast.Module | None:
    return _without_warnings(lambda: ast.parse(text, _FILE_NAME))


def compiles(text: str) -> bool:
    return _without_warnings(lambda: symtable.symtable(text, _FILE_NAME, "exec")) is not None


def _without_warnings(parse: Callable[[], _Result]) -> _Result | None:
    # catch_warnings() would also hide those of the program's other threads.
    filters: list[object] = warnings.filters  # type: ignore[assignment]
    filters.insert(0, _QUIET)
    try:
        return parse()
    except (SyntaxError, ValueError, RecursionError):
        return None
    finally:
        with suppress(ValueError):
            filters.remove(_QUIET)


def _read(path: str) -> Source | None:
    try:
        status = os.stat(path)
        # Code can claim any file name, and opening a pipe might block.
        if not stat.S_ISREG(status.st_mode) or status.st_size > _MOST_READ_BYTES:
            return None
        with open(path, "rb") as file:
            data = file.read()
        encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
        text = data.decode(encoding).replace("\r\n", "\n")
    except (OSError, SyntaxError, ValueError, LookupError):
        return None
    return None if "\r" in text else Source(path, text, encoding)


class Program:
    def __init__(self, *, reads: bool = True) -> None:
        self.reads = reads  # Or it stands for a program with no source.
        self._sources: dict[str, Source | None] = {}
        self._modules: dict[str, str] | None = None  # Their files, by name.
        self._trees: dict[str, ast.Module | None] = {}
        self._source_by_tree: dict[ast.AST, Source] = {}
        self._parents: dict[ast.AST, ast.AST] = {}
        self._mentions: dict[str, list[ast.AST]] = defaultdict(list)
        self._searched: set[str] = set()
        self._bound: dict[Variable, list[ast.AST]] = defaultdict(list)
        self._declared: dict[Variable, ast.AST] = {}
        self._read_bytes = self._parsed = self._look_ups = 0
        self._placed: dict[ast.AST | None, list[_Placed]] = {}  # By tree, outermost first.
        # A file is indexed whole, so these answers never change.
        self._scopes: dict[ast.AST, ast.AST] = {}
        self._declarations: dict[tuple[ast.AST, str], Variable] = {}
        self._cells: Cells | None = None
        self._has_later_imports = False
        self.libraries: Program | None = None  # See installed.py.

    def _files(self) -> dict[str, str]:
        if self._modules is None and self.reads:
            files = {
                name: inspecting.file_of(inspecting.attributes(module))
                for name, module in inspecting.entries(sys.modules)
            }
            self._modules = {
                name: path
                for name, path in files.items()
                if path and not path.endswith((".so", ".pyc")) and inspecting.is_users_file(path)
            }
        return self._modules or {}

    @property
    def module_count(self) -> int:
        """Of those that have been imported."""
        return len(self._files())

    def _notebook(self) -> Cells:
        if self._cells is None:
            cells = self._cells = Cells(lambda text: _parse(text) is not None)
            self._sources[NOTEBOOK] = (
                Source(NOTEBOOK, cells.text, "utf-8", cells) if cells.text else None
            )
        return self._cells

    @property
    def is_notebook(self) -> bool:
        return bool(self._notebook().text)

    def _source(self, path: str) -> Source | None:
        if path in self._notebook().offsets or path == NOTEBOOK:
            return self._sources[NOTEBOOK]
        path = os.path.abspath(path)
        if path not in self._sources:
            if self._read_bytes > _MOST_READ_BYTES:
                raise UnsureError
            source = self._sources[path] = _read(path)
            self._read_bytes += len(source.text) if source else 0
        return self._sources[path]

    def sources(self) -> list[Source]:
        for path in (*self._files().values(), NOTEBOOK) if self.reads else ():
            self._source(path)
        return [source for source in self._sources.values() if source]

    def module_file(self, name: str, level: int = 0, importer: str = "") -> str:
        """Of a module that an import names, whether or not that has run. Empty for a library's."""
        if not level and (name in self._files() or name in sys.modules):
            return self._files().get(name, "")
        folders = [each for each in sys.path if type(each) is str]
        if level:
            folders = [os.path.normpath(os.path.join(importer, *[".."] * level))]
        for folder in folders:
            stem = os.path.abspath(os.path.join(folder, *name.split(".")))
            for path in (os.path.join(stem, "__init__.py"), f"{stem}.py"):
                if inspecting.is_users_file(path) and os.path.isfile(path):
                    return path
        return ""

    def include_later_imports(self) -> None:
        """A job may fail before it comes to an import, and an edit is for the job that goes on."""
        pending = [] if self._has_later_imports else self.sources()
        for source in pending:
            for dots, package, members, modules in _IMPORT.findall(source.text):
                words = re.findall(r"\w[\w.]*", members or modules)
                names = [package, *(f"{package}.{word}" for word in words)] if members else words
                for name in names:
                    path = self.module_file(name, len(dots), source.path)
                    is_new = path and os.path.abspath(path) not in self._sources
                    if is_new and (found := self._source(path)):
                        pending.append(found)
                        self._searched.clear()
        self._has_later_imports = True

    def _may_read(self, path: str) -> bool:
        return inspecting.is_users_file(path)

    def offset_of(self, path: str) -> int:
        """What to add to a line of this file for the line in its tree."""
        return self._notebook().offsets.get(path, 0)

    def tree(self, path: str) -> ast.Module | None:
        source = self._source(path) if self.reads and path and self._may_read(path) else None
        if source is None:
            return None
        if source.path not in self._trees:
            if self._parsed + len(source.text) > _MOST_PARSED_CHARACTERS:
                raise UnsureError
            self._parsed += len(source.text)
            tree = _parse(source.text)
            self._trees[source.path] = tree
            if tree:
                self._source_by_tree[tree] = source
                self._index(tree)
        return self._trees[source.path]

    def _index(self, tree: ast.Module) -> None:
        pending: list[tuple[ast.AST, ast.AST]] = [(tree, tree)]
        placed, parents = self._placed.setdefault(tree, []), self._parents
        # A failed isinstance() is slow, and most nodes are of none of these classes.
        named, scopes, places = (set(get_args(each)) for each in (_Named, _Scope, _Placed))
        places.update(ast.stmt.__subclasses__())
        for node, scope in pending:
            cls = type(node)
            if cls in named:
                self._index_name(node, scope)
            if cls in places:
                placed.append(node)  # type: ignore[arg-type]
            inner = node if cls in scopes else scope
            for field in node._fields:
                value = getattr(node, field, None)
                for child in value if type(value) is list else (value,):
                    if child is not None and type(child) is not str and isinstance(child, ast.AST):
                        parents[child] = node
                        if child._fields or type(child) in places:
                            pending.append((child, inner))

    def _index_name(self, node: ast.AST, scope: ast.AST) -> None:
        if name := name_of(node):
            self._mentions[name].append(node)
        if type(node) is ast.Name or type(node) is ast.Attribute:
            if type(node) is ast.Name and type(node.ctx) is not ast.Load:
                self._bound[Variable(scope, name)].append(node)
        elif isinstance(node, ast.Global | ast.Nonlocal):
            self._declared.update({Variable(scope, each): node for each in node.names})
        else:
            if isinstance(node, ast.alias):
                name = node.asname or name.partition(".")[0]
            self._bound[Variable(scope, name)].append(node)

    def parent(self, node: ast.AST) -> ast.AST:
        return self._parents[node]

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        self._look_ups += 1
        while node in self._parents:
            node = self._parents[node]
            yield node

    def _spend(self, look_ups: int = 0) -> None:
        self._look_ups += look_ups
        if self._look_ups > _MOST_LOOK_UPS:
            raise UnsureError

    def within_scope(self, node: ast.AST) -> Iterator[ast.AST]:
        """Its ancestors, ending with its function, class or module."""
        for above in self.ancestors(node):
            yield above
            if isinstance(above, _Scope):
                return

    def scope(self, node: ast.AST) -> ast.AST:
        if node not in self._scopes:
            self._scopes[node] = [node, *self.within_scope(node)][-1]
        return self._scopes[node]

    def loops(self, node: ast.AST) -> list[Loop]:
        """Those around it in its own scope, innermost first."""
        return [above for above in self.within_scope(node) if isinstance(above, Loop)]

    def statement(self, node: ast.AST) -> ast.stmt:
        return next(n for n in (node, *self.ancestors(node)) if isinstance(n, ast.stmt))

    def module(self, node: ast.AST) -> ast.AST:
        return [node, *self.ancestors(node)][-1]

    def source(self, node: ast.AST) -> Source:
        return self._source_by_tree[self.module(node)]

    def mentions(self, name: str) -> list[ast.AST]:
        """In all of the user's files."""
        if name not in self._searched:
            word = re.compile(rf"\b{re.escape(name)}\b")
            having = [s for s in self.sources() if name in s.text and word.search(s.text)]
            unparsed = sum(len(each.text) for each in having if each.path not in self._trees)
            if self._parsed + unparsed > _MOST_PARSED_CHARACTERS:
                raise UnsureError
            for source in having:
                self.tree(source.path)
            self._searched.add(name)
        return self._mentions[name]

    def attributes(self, name: str) -> list[ast.Attribute]:
        return [node for node in self.mentions(name) if isinstance(node, ast.Attribute)]

    def calls(self, name: str) -> list[ast.Call]:
        pairs = [(node, self.parent(node)) for node in self.mentions(name)]
        return [call for node, call in pairs if isinstance(call, ast.Call) and call.func is node]

    def resolve(self, scope: ast.AST, name: str) -> Variable:
        """What the name means in that scope. An imported one is the variable where it came from."""
        variable = self.declaration(scope, name)
        return self._imported(variable) or variable

    def declaration(self, scope: ast.AST, name: str) -> Variable:
        """The same, within its own file."""
        if (scope, name) not in self._declarations:
            self._declarations[scope, name] = self._find_declaration(scope, name)
        return self._declarations[scope, name]

    def _find_declaration(self, scope: ast.AST, name: str) -> Variable:
        for at in (scope, *self.ancestors(scope)):
            variable = Variable(at, name)
            if isinstance(self._declared.get(variable), ast.Global):
                break
            is_visible = at is scope or not isinstance(at, ast.ClassDef)
            if is_visible and variable in self._bound and variable not in self._declared:
                return variable
        return Variable(self.module(scope), name)

    def bound_in_scope(self, variable: Variable) -> list[ast.AST]:
        """The targets, parameters, imports and definitions that are written in its own scope."""
        return self._bound.get(variable, [])

    def seen(self, name: str) -> list[ast.AST]:
        """Its mentions in the files that have been parsed."""
        return list(self._mentions.get(name, ()))

    def _imported(self, variable: Variable) -> Variable | None:
        for node in self._bound.get(variable, ()):
            statement = self.parent(node)
            if isinstance(statement, ast.ImportFrom):
                for module, path in self._files().items():
                    if f".{module}".endswith(f".{statement.module}") and (tree := self.tree(path)):
                        return Variable(tree, name_of(node))
        return None

    def variable(self, node: ast.Name | ast.arg) -> Variable:
        return self.resolve(self.scope(node), name_of(node))

    def uses(self, variable: Variable) -> list[ast.expr]:
        """Every mention, also as `module.name` or under another name in another file."""
        is_global = isinstance(variable.scope, ast.Module)
        nodes = list(self.mentions(variable.name) if is_global else self._mentions[variable.name])
        for node in list(nodes):
            if isinstance(node, ast.alias) and node.asname:
                nodes += self._mentions[node.asname]
        self._spend()
        found: list[ast.expr] = []
        for node in nodes:
            is_plain = isinstance(node, ast.Name) and self.variable(node) == variable
            if is_plain or (
                is_global and isinstance(node, ast.Attribute) and self.is_imported(node.value)
            ):
                found.append(node)  # type: ignore[arg-type]
        return found

    def bindings(self, variable: Variable) -> list[ast.AST]:
        """What gives it a value: targets, a parameter, an import, a definition."""
        written = [node for node in self.uses(variable) if is_written(node)]
        return list(dict.fromkeys([*self._bound.get(variable, ()), *written]))

    def is_imported(self, node: ast.expr) -> bool:
        while isinstance(node, ast.Attribute):
            node = node.value
        if not isinstance(node, ast.Name):
            return False
        scopes = [Variable(at, node.id) for at in self.ancestors(node)]
        bound = next((self._bound[each] for each in scopes if each in self._bound), [])
        return any(isinstance(each, ast.alias) for each in bound)

    def class_of_self(self, node: ast.expr) -> ast.ClassDef | None:
        """If it is the first parameter of a method."""
        if not isinstance(node, ast.Name):
            return None
        function = self.variable(node).scope
        if not isinstance(function, Function) or not self.is_method(function):
            return None
        owner = self.parent(function)
        is_first = [each.arg for each in parameters(function)[:1]] == [node.id]
        return owner if is_first and isinstance(owner, ast.ClassDef) else None

    def is_method(self, function: Function) -> bool:
        decorators = map(name_of, getattr(function, "decorator_list", ()))
        return isinstance(self.parent(function), ast.ClassDef) and "staticmethod" not in decorators

    def callees(self, call: ast.Call) -> list[Function]:
        """The user's functions that it may call, going by the name."""
        name = name_of(call.func)
        if not name:
            return []
        found: list[Function] = []
        is_plain = isinstance(call.func, ast.Name)
        nodes = self.mentions(name)
        if isinstance(call.func, ast.Name):
            nodes = self._bound.get(self.variable(call.func), [])
        self._spend(len(nodes))
        for node in nodes:
            if isinstance(node, ast.ClassDef):
                found += [
                    f for f in node.body if isinstance(f, ast.FunctionDef) and f.name == "__init__"
                ]
            elif isinstance(node, Function):
                owner = getattr(call.func, "value", call.func)
                in_class = isinstance(self.parent(node), ast.ClassDef)
                if is_plain or in_class or self.is_imported(owner):
                    found.append(node)
        return found

    def callers(self, function: Function) -> list[ast.Call]:
        name = name_of(function)
        if name == "__init__":
            name = name_of(self.parent(function))
        return [call for call in self.calls(name) if function in self.callees(call)] if name else []

    def arguments(self, call: ast.Call, function: Function) -> dict[ast.expr, ast.arg | None]:
        """The parameter that each argument goes to. None if that cannot be told."""
        positional = [*function.args.posonlyargs, *function.args.args][self.is_method(function) :]
        by_name = {each.arg: each for each in parameters(function)}
        found: dict[ast.expr, ast.arg | None] = {}
        for value in call.args:
            positional = [] if isinstance(value, ast.Starred) else positional
            found[value] = positional.pop(0) if positional else None
        return found | {word.value: by_name.get(word.arg or "") for word in call.keywords}

    def function_at(self, path: str, first_line: int) -> ast.AST | None:
        """The one that a code object with this first line was made from."""
        tree = self.tree(path)
        first_line += self.offset_of(path) if tree else 0
        for node in self._placed.get(tree, ()):
            if isinstance(node, Function) and first_line_of(node) == first_line:
                return node
        return None

    def statement_at(self, path: str, line: int) -> ast.stmt | None:
        """The innermost one that has the line."""
        tree, found = self.tree(path), None
        line += self.offset_of(path) if tree else 0
        for node in self._placed.get(tree, ()):
            if isinstance(node, ast.stmt) and node.lineno <= line <= (node.end_lineno or 0):
                found = node
        return found


def first_line_of(node: ast.stmt | ast.expr) -> int:
    return min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])
