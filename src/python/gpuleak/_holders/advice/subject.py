"""A case together with what the source says of it: all that a remedy is written from."""

import ast
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from gpuleak._holders.advice import edits, inside, lifetimes
from gpuleak._holders.advice.case import VARIABLES, Case, Edit, LibraryLine, Location, Route
from gpuleak._holders.advice.inside import Inside, Node
from gpuleak._holders.advice.installed import package_of, release_of
from gpuleak._holders.advice.program import Function, Program, UnsureError, name_of
from gpuleak._holders.advice.stores import (
    Stores,
    can_repeat,
    carrying,
    find_stores,
    likeliest,
    returns,
    stores_of,
)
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
        self.inside: Inside | None = None  # A library's statement, once a rule has looked for it.
        self.change = ""  # What that library would have to do.
        self.covered: list[Case] = []  # The rivals that its remedy deals with too.

    def rivals(self) -> "Iterator[Subject]":
        """The other holders that would keep the memory for long."""
        for rival in self.case.rivals:
            case = replace(rival, stack=self.case.stack)
            if rival.is_lasting and not rival.cycle and case not in self.covered:
                yield Subject(self.program, case)

    @property
    def stored_in(self) -> LibraryLine | None:
        if self.inside is None:
            return None
        file, line, function, _ = edits.location(self.inside.program, self.inside.node)
        return LibraryLine(file, line, function, *release_of(file))

    def look_inside(self) -> bool:
        """Whether a library makes the link. `stored_at` is then the user's call of its function."""
        is_users = any(can_repeat(self.program, store.node) for store in self.stores.found)
        is_users |= bool(self.stores.found) and self.case.growing[-1].is_users
        if not self.inside and not is_users and self.program.reads:
            self._adopt(self.ask(lambda program: inside.find_store(program, self.case)))
        return self.inside is not None

    def _adopt(self, found: Inside | None) -> None:
        if found:
            self.inside, self.store, self.stored_at = found, None, None
            self._users_call()

    def _users_call(self) -> ast.Call | None:
        """Of the library's function that has the statement."""
        function = self.inside.program.scope(self.inside.node) if self.inside else None
        if not self.inside or not isinstance(function, ast.FunctionDef):
            return None
        owner = self.inside.program.parent(function)
        if function.name == "__init__" or not isinstance(owner, ast.ClassDef):
            return self.made_by(name_of(owner if function.name == "__init__" else function))
        # Many classes have an `update`, so the user's variable must be one that the path names.
        names = [place.step.name for place in self.case.growing if place.step.name]
        names.append(self.users_name(owner.name).rpartition(".")[2])
        return next(filter(None, (self.made_by(function.name, on=n) for n in names if n)), None)

    def locate(self, word: str, find: Callable[[Program], Sequence[Node]]) -> Node | None:
        """The user's one such statement, or with none, a library's in a file that has the word."""
        found = self.ask(find) or []
        if len(found) == 1:
            self.point_at(found[0])
            return found[0]
        if not found:
            self.locate_inside(word, find, self.case)
        return self.inside.node if self.inside else None

    def locate_inside(
        self, word: str, find: Callable[[Program], Sequence[Node]], case: Case
    ) -> bool:
        """The same, only in libraries, and with the stack of that case."""
        if self.program.reads:
            self._adopt(self.ask(lambda program: inside.locate(program, case, word, find)))
        return self.inside is not None

    def registered_by(self, *names: str, on: str = "") -> None:
        """Finds the call that was given the function beyond the link, also in a library."""
        code = self.case.code
        name = code.name.rpartition(".")[2] or "?"  # Most nodes have an empty name.

        def calls(program: Program) -> list[ast.Call]:
            found = [call for each in names for call in program.calls(each)]
            found = [c for c in found if on in ("", name_of(getattr(c.func, "value", c.func)))]
            lines = [c for c in found if c.lineno <= code.line <= (c.end_lineno or 0)]
            passing = [call for call in found if name in map(name_of, ast.walk(call))]
            # A library's call must be tied to the function, by its name, its line or its package.
            found = [
                c for c in found if package_of(program.source(c).path) == package_of(code.file)
            ]
            return passing or [c for c in lines if program.source(c).path == code.file] or found

        own = self.ask(calls) or []
        is_own = any(name in map(name_of, ast.walk(call)) for call in own)
        if not is_own and (package_of(code.file) or not own):
            for each in names if not on else (on,):
                if not self.inside:
                    self.locate_inside(each, calls, self.case)
        if not self.inside:
            self.made_by(*names, on=on, passing=name)

    def users_name(self, function: str) -> str:
        """The one variable that the user's code gives the result of this function or class."""
        calls = self.ask(lambda program: program.calls(function)) or []
        targets = [getattr(self.program.parent(call), "targets", [None])[0] for call in calls]
        names = {edits.quote(t) if isinstance(t, ast.Name | ast.Attribute) else "" for t in targets}
        return names.pop() if len(names) == 1 else ""

    def owners_name(self) -> str:
        """What the user calls the object that has the link, where no path leads to it."""
        program = self.inside.program if self.inside else self.program
        store = self.inside.store if self.inside else self.store
        target = store.target if store else None
        while isinstance(target, ast.Subscript):
            target = target.value
        owner = getattr(target, "value", None)
        if owner is None or program.class_of_self(owner):
            return self.users_name(self.case.path[-1].owner)
        function = program.scope(owner)
        results = returns(program, function) if isinstance(function, Function) else []
        if {ast.unparse(each) for each in results} == {ast.unparse(owner)}:
            return self.users_name(name_of(function))
        return "" if self.inside else edits.quote(owner)

    def latest_alike(self) -> Route:
        """To the one live object of the lost ones' class that each round makes anew. Or empty."""

        def rounds(route: Route) -> int:
            found = (self.ask(lambda program: find_stores(program, route[:1])) or Stores()).found
            in_loop = any(self.program.loops(store.node) for store in found)
            return in_loop + any(can_repeat(self.program, store.node) for store in found)

        ranks = {routes[0]: min(map(rounds, routes)) for routes in self.case.alike}
        best = [route for route, rank in ranks.items() if rank and rank == max(ranks.values())]
        return best[0] if len(best) == 1 else ()

    def called_at(self, method: str, receiver: str = "", passing: str | None = None) -> str:
        """Where the user's code already calls that method. Empty if it does not.

        Only the files on the path and the stack count: a call elsewhere is for something else.
        """
        files = [*(file for file, _ in self.case.stack), *(p.file for p in self.case.growing)]
        files = [os.path.abspath(file) for file in files if file]
        for call in self.ask(lambda program: program.calls(method)) or []:
            source = self.program.source(call)
            if source.path not in files and not source.cells:
                continue
            owner = name_of(getattr(call.func, "value", call.func))
            is_given = passing is None or passing.rpartition(".")[2] in filter(
                None, map(name_of, call.args)
            )
            if is_given and (not receiver or owner == receiver.rpartition(".")[2]):
                place = edits.location(self.program, call)
                return f"{os.path.basename(place.file)}:{place.line}"
        return ""

    def already(self, method: str, receiver: str = "") -> str:
        """What to say instead of advising a call that is there. Empty if it is not."""
        place = self.called_at(method, receiver)
        return place and (
            f"It piles up before your call at {place} frees it. If nothing needs it for that long, "
            "make that call more often, and on every path, as after an error."
        )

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
        named = [
            p
            for p in inside.as_written(self.case.growing)
            if p.step.kind in (*VARIABLES, Kind.ATTRIBUTE)
        ]
        return named[-1].library if named and not self.stores.found else ""
