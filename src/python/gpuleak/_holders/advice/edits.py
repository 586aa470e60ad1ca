"""Every edit only inserts text, so comments, layout and the rest of each line stay as they are."""

import ast
import codecs
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from gpuleak import _heap
from gpuleak._holders.advice.case import Edit, Location
from gpuleak._holders.advice.comments import keep_reason
from gpuleak._holders.advice.installed import is_installed
from gpuleak._holders.advice.program import (
    Function,
    Program,
    Source,
    UnsureError,
    compiles,
    first_line_of,
    name_of,
)

_LONGEST_LINE = 400
_LONGEST_QUOTE = 80


class Insertion(NamedTuple):
    source: Source
    line: int
    column: int  # In bytes of UTF-8, as `ast` counts.
    text: str


def has_secret(text: str) -> bool:
    return _heap.hide_secrets_in_code(text) != text


def quote(node: ast.AST) -> str:
    """The code, if it is fit to be shown in a sentence. Otherwise empty."""
    text = ast.unparse(node)
    return "" if len(text) > _LONGEST_QUOTE or has_secret(text) else text


def head(node: ast.stmt | ast.expr) -> str:
    """A statement's first line, as it would be written on one. Empty if it is not fit to show."""
    text = ast.unparse(node)
    line = next(each for each in text.split("\n") if not each.startswith("@"))
    return "" if len(line) > _LONGEST_LINE // 2 or has_secret(line) else line


def location(program: Program, node: ast.stmt | ast.expr) -> Location:
    scope = program.scope(node)
    name = "<lambda>" if isinstance(scope, ast.Lambda) else name_of(scope) or "<module>"
    source = program.source(node)
    return Location(*source.place(node.lineno), name, keep_reason(source, node))


def around(program: Program, node: ast.expr, before: str, after: str) -> list[Insertion]:
    source = program.source(node)
    both = [
        Insertion(source, node.lineno, node.col_offset, before),
        Insertion(source, node.end_lineno or 0, node.end_col_offset or 0, after),
    ]
    return [insertion for insertion in both if insertion.text]


def _indent(source: Source, statement: ast.stmt) -> str:
    """Of a statement that begins its line."""
    line = source.text.split("\n")[first_line_of(statement) - 1]
    indent = line[: len(line) - len(line.lstrip(" \t"))]
    if len(indent) != statement.col_offset:
        raise UnsureError
    return indent


def above(program: Program, statement: ast.stmt, code: str) -> Insertion:
    """A line of its own before the statement."""
    source = program.source(statement)
    indent = _indent(source, statement)
    return Insertion(source, first_line_of(statement), len(indent), f"{code}\n{indent}")


def decorating(program: Program, function: ast.stmt, code: str) -> Insertion:
    """Below its other decorators: one that registers a route or a task keeps what it is given."""
    source = program.source(function)
    indent = _indent(source, function)
    return Insertion(source, function.lineno, len(indent), f"{code}\n{indent}")


def below(program: Program, statement: ast.stmt, code: str) -> Insertion:
    """Lines of its own after a statement."""
    source = program.source(statement)
    indent, number = _indent(source, statement), statement.end_lineno or 0
    line = source.text.split("\n")[number - 1].encode()
    if line[statement.end_col_offset :].strip()[:1] not in (b"", b"#"):
        raise UnsureError  # Another statement shares its line.
    return Insertion(source, number, len(line), f"\n{code}".replace("\n", f"\n{indent}"))


def indent_unit(program: Program, statement: ast.stmt) -> str:
    return "\t" if "\t" in _indent(program.source(statement), statement) else "    "


def first_statement(block: ast.AST) -> ast.stmt:
    """Of a loop or function, past its docstring, declarations and imports."""
    for statement in getattr(block, "body", ()) if not isinstance(block, ast.Lambda) else ():
        is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
        if not is_text and not isinstance(statement, ast.Global | ast.Nonlocal | ast.Import):
            return statement  # type: ignore[no-any-return]
    raise UnsureError


def under(program: Program, statement: ast.stmt, head: str) -> list[Insertion]:
    """Puts it into the block of a `with`."""
    source = program.source(statement)
    indent = _indent(source, statement)
    if body := getattr(statement, "body", None):
        unit = _indent(source, body[0]).removeprefix(indent)
    else:
        unit = indent_unit(program, statement)
        below(program, statement, "")  # No other statement may share its line.
    for node in ast.walk(statement):
        if isinstance(node, ast.Constant | ast.JoinedStr) and node.lineno != node.end_lineno:
            raise UnsureError  # Indenting would change the text.
    lines = source.text.split("\n")
    rest = range(statement.lineno + 1, (statement.end_lineno or 0) + 1)
    return [
        Insertion(source, statement.lineno, len(indent), f"{head}\n{indent}{unit}"),
        *(
            Insertion(source, number, len(indent), unit)
            for number in rest
            if lines[number - 1].strip() and lines[number - 1].startswith(indent)
        ),
    ]


def importing(program: Program, node: ast.stmt | ast.expr, module: str) -> list[Insertion]:
    """What it takes for the module to be in scope at the node."""
    tree = program.module(node)
    variable = program.resolve(program.scope(node), module)
    bindings = program.bindings(variable)
    if not all(isinstance(b, ast.alias) and b.name.split(".")[0] == module for b in bindings):
        raise UnsureError  # The name means something else.
    for statement in map(program.statement, bindings):
        if program.parent(statement) is variable.scope and statement.lineno < node.lineno:
            return []
    if variable.scope is not tree:
        raise UnsureError
    for statement in getattr(tree, "body", ()):
        is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
        if not is_text and getattr(statement, "module", "") != "__future__":
            return [above(program, statement, f"import {module}")]
    raise UnsureError


def need_builtins(program: Program, node: ast.AST, *names: str) -> None:
    if any(program.bindings(program.resolve(program.scope(node), name)) for name in names):
        raise UnsureError  # The name means something else.


def suspends(block: Function | ast.stmt) -> bool:
    return any(isinstance(n, ast.Yield | ast.YieldFrom | ast.Await) for n in ast.walk(block))


def whole_lines(insertions: Iterable[Insertion]) -> tuple[Edit, ...]:
    by_source: dict[Source, dict[int, list[Insertion]]] = defaultdict(lambda: defaultdict(list))
    for insertion in dict.fromkeys(insertions):
        by_source[insertion.source][insertion.line].append(insertion)
    edits = []
    for source, by_line in by_source.items():
        if is_installed(source.path):
            raise UnsureError
        lines = source.text.split("\n")
        shown = _heap.hide_secrets_in_code(source.text).split("\n")
        encoding = codecs.lookup(source.encoding).name.removesuffix("-sig").replace("_", "-")
        for number, here in sorted(by_line.items()):
            before = lines[number - 1]
            if len(before) > _LONGEST_LINE or shown[number - 1] != before:
                raise UnsureError
            data = before.encode()
            for each in sorted(here, key=lambda each: each.column)[::-1]:
                data = data[: each.column] + each.text.encode() + data[each.column :]
            lines[number - 1] = data.decode()
            if has_secret(lines[number - 1]):
                raise UnsureError
            edits.append(Edit(*source.place(number), before, lines[number - 1], encoding))
        if not compiles("\n".join(lines)):
            raise UnsureError
    return tuple(edits)
