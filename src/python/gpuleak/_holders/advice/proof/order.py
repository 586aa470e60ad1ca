"""The order in which the statements of one function or module may run, as a graph of steps.

A step is a simple statement, a part of a compound one's header, or a gap between statements. Any
step may fail, and any `with` that is not known may swallow the error.
"""

import ast
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from gpuleak._holders.advice.program import Loop, UnsureError
from gpuleak._holders.advice.proof.meanings import Meanings
from gpuleak._holders.advice.proof.rebinding import always_runs

ENTRY, EXIT = 0, 1


class Gap(NamedTuple):
    before: ast.stmt | None
    after: ast.stmt | None


class _Jumps(NamedTuple):
    failed: tuple[int, ...] = ()
    loop: tuple[int, ...] = ()  # Where `break` and `continue` go.


def span(first: ast.AST, last: ast.AST | None = None) -> range:
    return range(getattr(first, "lineno", 0), getattr(last or first, "end_lineno", 0) + 1)


def may_swallow(meanings: Meanings, statement: ast.AST) -> bool:
    """Whether it is a `with` that may go on after an error."""
    with suppress(UnsureError):
        return not all(
            meanings.is_transparent(each.context_expr) for each in getattr(statement, "items", ())
        )
    return True


class Order:
    def __init__(self, meanings: Meanings, scope: ast.AST) -> None:
        self._meanings = meanings
        self._next: list[list[int]] = [[], []]
        self._failed: list[tuple[int, ...]] = [(), ()]  # Where an error may lead.
        self._steps: dict[ast.AST, int] = {scope: ENTRY}
        self.lines: dict[int, range] = {}
        self.gaps: dict[int, Gap] = {}
        self._link(self._block(getattr(scope, "body", []), [ENTRY], _Jumps()), EXIT)

    def step(self, node: ast.AST) -> int | None:
        """The one that has the node. A parameter's is the entry."""
        around = (node, *self._meanings.program.ancestors(node))
        return next((self._steps[each] for each in around if each in self._steps), None)

    def reached(
        self, starts: Iterable[int], ends: Collection[int], *, by_errors: bool = True
    ) -> set[int]:
        """The steps that may begin after one of `starts`, with none of `ends` done in between."""
        found: set[int] = set()
        pending = [(step, True) for step in starts]
        for step, goes_on in pending:
            following = {*self._next[step] * goes_on, *self._failed[step] * by_errors} - found
            found |= following
            pending += ((each, each not in ends) for each in following)
        return found

    def leading(self, goals: Iterable[int], ends: Collection[int]) -> set[int]:
        """The goals, and the steps from whose start one may come before any of `ends` is done."""
        earlier: list[list[int]] = [[] for _ in self._next]
        for step, following in enumerate(self._next):
            for each in (*following * (step not in ends), *self._failed[step]):
                earlier[each].append(step)
        found = set(goals)
        pending = list(found)
        for step in pending:
            pending += set(earlier[step]) - found
            found.update(earlier[step])
        return found

    def _link(self, sources: Iterable[int], step: int) -> None:
        for source in sources:
            self._next[source].append(step)

    def _add(
        self, sources: Iterable[int], jumps: _Jumps, lines: range = range(0), *parts: ast.AST | None
    ) -> int:
        step = len(self._next)
        self._next.append([])
        self._failed.append(jumps.failed)
        self._link(sources, step)
        self._steps.update(dict.fromkeys(filter(None, parts), step))
        if lines:
            self.lines[step] = lines
        return step

    def _block(self, body: Sequence[ast.stmt], ends: list[int], jumps: _Jumps) -> list[int]:
        """Each of these takes the steps that lead to it, and gives those that lead on."""
        for before, after in zip([None, *body], [*body, None], strict=True) if body else ():
            ends = [self._add(ends, jumps)]
            self.gaps[ends[0]] = Gap(before, after)
            ends = self._statement(after, ends, jumps) if after else ends
        return ends

    def _statement(self, node: ast.stmt, ends: list[int], jumps: _Jumps) -> list[int]:
        if isinstance(node, ast.If):
            test = self._add(ends, jumps, span(node, node.test), node.test)
            ends = self._block(node.body, [test], jumps)
            if node.orelse and node.orelse[0].col_offset == node.col_offset:  # `elif` has no gaps.
                return ends + self._statement(node.orelse[0], [test], jumps)
            return ends + self._block(node.orelse, [test], jumps)
        if isinstance(node, Loop):
            return self._loop(node, ends, jumps)
        if isinstance(node, ast.With | ast.AsyncWith):
            return self._with(node, ends, jumps)
        if isinstance(node, ast.Try):
            return self._try(node, ends, jumps)
        if isinstance(node, ast.Match):
            tests = [part for case in node.cases for part in (case.pattern, case.guard)]
            test = self._add(ends, jumps, span(node, node.subject), node.subject, *tests)
            return [test, *(end for c in node.cases for end in self._block(c.body, [test], jumps))]
        if hasattr(node, "handlers"):  # except*
            raise UnsureError
        step = self._add(ends, jumps, span(node), node)
        if isinstance(node, ast.Break | ast.Continue):
            self._link([step], jumps.loop[isinstance(node, ast.Continue)])
        elif isinstance(node, ast.Return):
            self._link([step], EXIT)
        return [] if isinstance(node, ast.Break | ast.Continue | ast.Return | ast.Raise) else [step]

    def _loop(self, node: Loop, ends: list[int], jumps: _Jumps) -> list[int]:
        if isinstance(node, ast.While):
            first = again = self._add(ends, jumps, span(node, node.test), node.test)
            done = [] if isinstance(node.test, ast.Constant) and node.test.value else [again]
        else:
            lines = span(node, node.iter)
            start = self._add(ends, jumps, lines, node.iter)
            again = self._add([] if always_runs(node) else [start], jumps, lines)
            first, done = self._add([start, again], jumps, lines, node.target), [again]
        left = self._add([], jumps)
        self._link(self._block(node.body, [first], jumps._replace(loop=(left, again))), again)
        return [left, *self._block(node.orelse, done, jumps)]

    def _with(self, node: ast.With | ast.AsyncWith, ends: list[int], jumps: _Jumps) -> list[int]:
        lines = span(node, node.items[-1].context_expr)
        left = self._add([], jumps, lines)
        for item in node.items:
            ends = [self._add(ends, jumps, lines, item)]
            jumps = jumps._replace(failed=(left,)) if may_swallow(self._meanings, node) else jumps
        self._link(self._block(node.body, ends, jumps), left)
        return [left]

    def _try(self, node: ast.Try, ends: list[int], jumps: _Jumps) -> list[int]:
        final = self._add([], jumps)
        inner = jumps._replace(failed=(final,)) if node.finalbody else jumps
        caught = self._add([], inner)
        ends = self._block(node.body, ends, inner._replace(failed=(caught,)))
        ends = self._block(node.orelse, ends, inner)
        for handler in node.handlers:
            test = self._add([caught], inner, span(handler)[:1], handler.type)
            ends = ends + self._block(handler.body, [test], inner)
        self._link(ends, final)
        ends = self._block(node.finalbody, [final], jumps)
        # A jump out of the `try` comes through here as an error does, and then goes its way.
        for end in ends if node.finalbody else ():
            self._failed[end] += (*jumps.loop, EXIT)
        return ends
