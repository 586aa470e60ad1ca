"""A case together with what the source says of it: all that a remedy is written from."""

import ast
import re
from collections.abc import Callable
from typing import TypeVar

from gpuleak._holders.advice import edits, lifetimes
from gpuleak._holders.advice.case import VARIABLES, Case, Edit, Location, Route
from gpuleak._holders.advice.program import Program, UnsureError, name_of
from gpuleak._holders.advice.stores import Stores, carrying, likeliest, stores_of
from gpuleak._holders.paths import joined
from gpuleak._holders.steps import Kind

_Result = TypeVar("_Result")


class Subject:
    def __init__(self, program: Program, case: Case) -> None:
        self.program = program
        self.case = case
        self.refusal: type[UnsureError] | None = None  # Why the last attempt gave nothing.
        self.stores = self.ask(lambda p: stores_of(p, case)) or Stores()
        self.carrying = carrying(program, self.stores) if case.waste == "graph" else ()
        self.store = likeliest(program, Stores(self.carrying) if self.carrying else self.stores)
        self.stored_at: Location | None = None
        if self.store:
            self.point_at(self.store.node)

    def ask(self, question: Callable[[Program], _Result]) -> _Result | None:
        try:
            return question(self.program)
        except UnsureError as error:
            self.refusal = type(error)
        except RecursionError:
            self.refusal = UnsureError
        return None

    def attempt(self, change: Callable[[Program], list[edits.Insertion]]) -> tuple[Edit, ...]:
        return self.ask(lambda program: edits.whole_lines(change(program))) or ()

    def point_at(self, node: ast.stmt | ast.expr) -> None:
        self.stored_at = edits.location(self.program, node)

    def made_by(self, *names: str, on: str = "", passing: str = "") -> ast.Call | None:
        """The user's one call of a library's function that makes the link."""
        calls = self.ask(lambda p: [call for name in names for call in p.calls(name)]) or []
        calls = [call for call in calls if not self.ask(lambda p, c=call: p.callees(c))]  # type: ignore[misc]
        if on:
            calls = [c for c in calls if name_of(getattr(c.func, "value", c.func)) == on]
        if len(calls) > 1 and passing:
            calls = [call for call in calls if passing in map(name_of, ast.walk(call))] or calls
        if len(calls) > 1:
            stack = self.ask(lambda program: lifetimes.on_stack(program, self.case)) or []
            calls = [call for call in calls if self.program.statement(call) in stack]
        if len(calls) != 1:
            return None
        self.point_at(calls[0])
        return calls[0]

    def passes(self, pattern: str) -> bool:
        """Whether a line of the path's signature starts like this."""
        return re.search(f"(?m)^(?:{pattern})", self.case.signature) is not None

    def code(self, route: Route) -> str:
        """An expression for its end, in the scope of the user's nearest variable. Or empty."""
        text = ""
        for place in reversed(route):
            step = place.step
            if "*" in step.text:
                break
            if step.kind in VARIABLES:
                return step.name + text if place.is_users else ""
            if step.kind not in (Kind.ATTRIBUTE, Kind.FIELD):
                break
            text = step.text + text
        return ""

    @property
    def holder(self) -> Route:
        """The path to the variable or the collection."""
        route = self.case.growing
        return route[:-1] if route[-1].step.is_folded and len(route) > 1 else route

    @property
    def name(self) -> str:
        """For prose: as the storing statement has it, or else as the path does."""
        written = edits.quote(self.store.target) if self.store else ""
        return written or self.code(self.holder) or joined([p.step.text for p in self.holder])

    @property
    def library(self) -> str:
        """The package that the link is inside, if it is not the user's."""
        named = [p for p in self.case.growing if p.step.kind in (*VARIABLES, Kind.ATTRIBUTE)]
        return named[-1].library if named and not self.stores.found else ""
