"""The steps at which a variable or an attribute is bound, and those at which it may be read."""

import ast
import os
import re
import sys

from gpuleak._holders.advice.program import (
    Function,
    Program,
    UnsureError,
    Variable,
    is_written,
    name_of,
    parameters,
)
from gpuleak._holders.advice.proof import effects
from gpuleak._holders.advice.proof.meanings import UNKNOWN, Library, Meanings
from gpuleak._holders.advice.proof.order import ENTRY, Order
from gpuleak._holders.advice.proof.rebinding import leading_to, reads_of, runs_in
from gpuleak._holders.advice.proof.symbols import own_nodes

_PROMPTS = ("builtins.breakpoint", "pdb.set_trace", "ipdb.set_trace", "IPython.embed")
# They look up the names in a text among their caller's variables, as in `cProfile.run("fit(x)")`.
_RUN_TEXT = ("run", "query", "eval", "evaluate", "sql")
_IMPORTS_MAIN = re.compile(r"\b(from __main__ import|import __main__)\b")
_BINDS_BY_TEXT = ast.ExceptHandler | ast.MatchAs | ast.MatchStar | ast.MatchMapping
_FINDS_MODULES = (
    r"\bsys\.modules\b|\bimport_module\b|\b__import__\b|\bgetmodule\b|\bimport modules\b"
)


class Life:
    def __init__(
        self, program: Program, order: Order, own: list[ast.AST], others: list[ast.AST]
    ) -> None:
        """`own` are its mentions in the scope, and `others` all else there that may read it."""
        self.order = order
        self.others = others
        self.reads: list[ast.AST] = []
        self.binds: dict[int, ast.AST] = {}
        self.deletes: set[int] = set()
        self.ends: set[int] = set()  # After these, it no longer has the value that it had.
        for node in own:
            step, above = self.step(node), program.parent(node)
            if isinstance(getattr(node, "ctx", None), ast.Del):
                self.deletes.add(step)
                self.ends.add(step)
            elif not is_written(node) and not isinstance(node, ast.arg):
                self.reads.append(node)
            elif not isinstance(above, ast.AnnAssign) or above.value:
                self.binds[step] = node
                if isinstance(above, ast.AugAssign):
                    self.reads.append(node)
                if not isinstance(above, ast.NamedExpr):  # That may be skipped.
                    self.ends.add(step)

    def step(self, node: ast.AST) -> int:
        step = self.order.step(node)
        if step is None:
            raise UnsureError
        return step


class Lives:
    def __init__(self, meanings: Meanings) -> None:
        self.meanings = meanings
        self._program = meanings.program
        self._orders: dict[ast.AST, Order] = {}

    def _life(self, scope: ast.AST, own: list[ast.AST], others: list[ast.AST]) -> Life:
        if scope not in self._orders:
            self._orders[scope] = Order(self.meanings, scope)
        return Life(self._program, self._orders[scope], own, others)

    def of_variable(self, variable: Variable) -> Life:
        program, meanings, (scope, name) = self._program, self.meanings, variable
        if not isinstance(scope, ast.FunctionDef | ast.AsyncFunctionDef | ast.Module):
            raise UnsureError
        bound, nodes = program.bound_in_scope(variable), own_nodes(scope)
        captures = (n for n in nodes if isinstance(n, _BINDS_BY_TEXT))
        if not all(isinstance(each, ast.Name | ast.arg) for each in bound) or any(
            name == getattr(each, "name", getattr(each, "rest", "")) for each in captures
        ):
            raise UnsureError
        own: list[ast.AST] = [each for each in bound if isinstance(each, ast.arg)]
        others = self._unnamed_reads(variable, nodes)
        for node in program.seen(name):
            meant = meanings.symbols.variable(node) if isinstance(node, ast.Name) else None
            if meant == variable and program.scope(node) is runs_in(meanings, node) is scope:
                own.append(node)
            elif meant == variable and is_written(node):
                raise UnsureError
            # In a class's body, `x = x` reads the global.
            elif meant == variable or (
                meant and isinstance(meant.scope, ast.ClassDef) and meant.scope in nodes
            ):
                others.append(node)
        calls = leading_to(meanings, others, until=scope)
        if calls is None:
            raise UnsureError
        places = {node: runs_in(meanings, node) for node in (*others, *calls)}
        # A library that is given an object may call its methods, whatever its class.
        for at in set(places.values()) - {scope}:
            if isinstance(at, ast.Module) or isinstance(program.parent(at), ast.ClassDef):
                raise UnsureError
        # A default or a decorator is evaluated where the function is defined.
        return self._life(scope, own, [n for n in places if scope in program.ancestors(n)])

    def _unnamed_reads(self, variable: Variable, nodes: list[ast.AST]) -> list[ast.AST]:
        program, scope = self._program, variable.scope
        found: list[ast.AST] = [*program.attributes("f_locals"), *program.calls("getargvalues")]
        for call in (
            call for word in _RUN_TEXT for call in map(program.parent, program.seen(word))
        ):
            if isinstance(call, ast.Call) and scope in program.ancestors(call):
                words = re.findall(r"\w+", " ".join(_texts(call)))
                found += [call] * (variable.name in words)
        is_first = isinstance(scope, Function) and variable.name in map(
            name_of, parameters(scope)[:1]
        )
        for call in (node for node in nodes if isinstance(node, ast.Call)):
            word, is_bare = name_of(call.func), isinstance(call.func, ast.Name)
            if word in effects.SEES_OWN_SCOPE:
                found += [call] * (is_bare and not call.args)
            elif word in ("eval", "exec") or (word == "super" and is_first):
                found += [call] * is_bare
            elif any(each.endswith(f".{word}") for each in _PROMPTS):
                found += [call] * any(each in _PROMPTS for each in self.meanings.names(call.func))
        if isinstance(scope, ast.Module):
            found += self._reads_of_global(variable)
            if not all(_is_brief(program, each) for each in found):
                raise UnsureError
        return found

    def _reads_of_global(self, variable: Variable) -> list[ast.AST]:
        program, meanings, (module, name) = self._program, self.meanings, variable
        is_prompted = sys.flags.inspect or hasattr(sys, "ps1") or os.environ.get("PYTHONINSPECT")
        if is_prompted or program.is_notebook or any(map(_IMPORTS_MAIN.search, _texts(module))):
            raise UnsureError
        found: list[ast.AST] = [
            *program.attributes("f_globals"),
            *program.attributes("__globals__"),
        ]
        for word in ("globals", "eval", "exec"):
            for node in program.seen(word):
                if isinstance(node, ast.Name) and program.module(node) is module:
                    found.append(call := program.parent(node))
                    if word != "globals":
                        found += self._left_by_text(call, variable)
        if self._is_imported(module):
            for alias in (*program.mentions(name), *program.mentions("__all__")):
                source = meanings.imported(alias) if isinstance(alias, ast.alias) else None
                is_listed = name_of(alias) == "__all__" and program.module(alias) is module
                if is_listed or source == UNKNOWN or not isinstance(source, Library | None):
                    raise UnsureError
            own = meanings.symbols.own_mentions(variable)
            found += (each for each in meanings.symbols.mentions(variable) if each not in own)
            found += meanings.reflections(name, module)
        return found

    def _left_by_text(self, call: ast.AST, variable: Variable) -> list[ast.AST]:
        """Code that is run from text may define functions, which go by names that nothing binds."""
        if any(variable.name in text for text in _texts(call)):
            raise UnsureError
        symbols = self.meanings.symbols
        calls = (n.func for n in ast.walk(variable.scope) if isinstance(n, ast.Call))
        names = (each for each in calls if isinstance(each, ast.Name))
        unbound = (n for n in names if not self._program.bound_in_scope(symbols.variable(n)))
        return [each for each in unbound if self.meanings.of(each) == {UNKNOWN}]

    def _is_imported(self, module: ast.AST) -> bool:
        """Whether any of the user's code may get hold of it."""
        program = self._program
        path = program.source(module).path
        stem = os.path.basename(path.removesuffix(".py").removesuffix("/__init__"))
        words = rf"\b({re.escape(stem)}|__main__)\b"
        pattern = rf"\b(from +[\w.]*|import\b([\w., ]*|\s*\([^)]*)){words}|{_FINDS_MODULES}"
        if any(re.search(pattern, each.text) for each in program.sources()):
            return True
        if os.path.abspath(program.module_file("__main__")) != path:
            raise UnsureError  # A library has loaded it, and may read what it likes.
        return False

    def of_attribute(self, owner: Variable, name: str) -> tuple[ast.AST, Life]:
        """Of one that a single function uses as it would a variable, with that function."""
        program, meanings = self._program, self.meanings
        stores = [
            each
            for each in program.attributes(name)
            if is_written(each)
            and not isinstance(getattr(program.parent(each), "value", None), ast.Constant)
        ]
        if not stores or not meanings.of(owner) <= meanings.of(stores[0].value):
            raise UnsureError
        scope, text = program.scope(stores[0]), ast.unparse(stores[0])
        reads = reads_of(meanings, scope, stores[0])
        calls = leading_to(meanings, [stores[0]])
        if reads is None or calls is None or not isinstance(scope, ast.FunctionDef):
            raise UnsureError
        own: list[ast.AST] = list({*reads, *stores})
        if any(runs_in(meanings, each) is not scope or ast.unparse(each) != text for each in own):
            raise UnsureError
        life = self._life(scope, own, [])
        is_recursive = any(runs_in(meanings, call) is scope for call in calls)
        if is_recursive or ENTRY in life.order.leading(map(life.step, life.reads), life.ends):
            raise UnsureError
        return scope, life


def _texts(node: ast.AST) -> list[str]:
    values = (each.value for each in ast.walk(node) if isinstance(each, ast.Constant))
    return [each for each in values if isinstance(each, str)]


def _is_brief(program: Program, node: ast.AST) -> bool:
    """Whether the module's own table, if that is what it gives, is let go within the statement."""
    word = name_of(getattr(node, "func", node))
    if word not in (
        "globals",
        "locals",
        "vars",
        "f_locals",
        "f_globals",
        "__globals__",
        "__dict__",
    ):
        return not isinstance(node, ast.stmt)  # As in `run = exec`.
    above = program.parent(node)
    if isinstance(above, ast.Attribute) and above.attr in ("items", "keys", "values"):
        above = program.parent(program.parent(above))
    is_method = isinstance(above, ast.Attribute) and above.attr in ("get", "update", "copy")
    is_spread = isinstance(above, ast.keyword) and above.arg is None
    looks = ast.Subscript | ast.Compare | ast.BinOp | ast.For | ast.comprehension
    return is_method or is_spread or isinstance(above, looks)
