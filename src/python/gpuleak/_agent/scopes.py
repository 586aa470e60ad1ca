"""Settles which of several nested boundaries is the run.

Every tool's idea of a run is a scope. At most one scope owns a run at a time:

- an explicit scope beats a detected one, and once there has been one, no detected scope owns a run;
- an inner hard scope beats whatever detected scope is around it;
- of two soft scopes, the outer one wins.

A winner that opens inside the owner takes its run over. Losers only add their labels. Once a
tool has opened a scope, runs are no longer inferred.
"""

import enum
import os
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

import _gpuleak
from gpuleak import _heap
from gpuleak._agent import host, peaks, ranks, search
from gpuleak._agent.records import Scalar, clean_value, encode, guarded, parameters


class Strength(enum.IntEnum):
    INFERRED = 0  # Guessed from what the program does.
    SOFT = 1  # The tool's run ends while the user's locals are alive.
    HARD = 2  # It ends after the user's function has returned.
    EXPLICIT = 3  # The user said what a run is.


class _Strand(threading.local):
    """What runs one thing after another: a thread, or while it is resumed, a coroutine."""

    coroutine: int | None = None


strand = _Strand()


def _this_strand() -> int:
    return strand.coroutine or threading.get_ident()


@dataclass(eq=False)
class Run:
    number: int
    owner: "Scope"
    # Each scope that labels it, with the number of runs that the scope had labelled by then.
    labels: "dict[Scope, int]" = field(default_factory=dict)


@dataclass(eq=False)
class Scope:
    """Holds strings and numbers only, so that it can never be the holder of a leak."""

    tool: str
    strength: Strength
    thread: int = field(default_factory=_this_strand)
    id: str | None = None
    name: str | None = None
    params: dict[str, Scalar] = field(default_factory=dict)
    team: str | None = None  # Processes that name the same one share their runs.
    run: Run | None = None  # The latest that it owned or labelled.
    runs_labelled: int = 0
    lost: bool = False  # It opened inside a scope that beat it.

    @property
    def owns_run(self) -> bool:
        return self.run is not None and self.run.owner is self

    @property
    def is_on_this_thread(self) -> bool:
        return self.thread == _this_strand()

    @guarded("label a run")
    def describe(self, *, id: object = None, name: object = None, params: object = None) -> None:
        """Add what the tool knows of its run. May be called until the scope is left."""
        self.id = self.id if id is None else clean_value(str(id))
        self.name = self.name if name is None else clean_value(str(name))
        self.params.update(parameters(params))
        if self.run:
            _write_label(self.run)

    @guarded("end a run", unjudged=True)
    def leave(self, *, failed: bool = False, soft: bool | None = None) -> None:
        """`soft` says whether the user's locals are alive, if the strength does not."""
        with _lock:
            if self not in _open:  # Left already, or entered before a fork.
                return
            _open.remove(self)
            if not (self.run and self.owns_run):
                return
        try:
            _at_boundary()
        finally:
            is_soft = self.strength <= Strength.SOFT if soft is None else soft
            _gpuleak.end(self.run.number, failed, is_soft)
            # Breaks the cycles, which would otherwise be work for the program's collector.
            self.run.labels.clear()
            self.run = None
        if self.tool != "function":  # No variable has what that is returning.
            host.search_if_due()


_lock = threading.RLock()
_open: list[Scope] = []
_weakest_owner = Strength.EXPLICIT if _gpuleak.run_function else Strength.INFERRED

# What is done at each boundary, and before a search in mid-run. Each guards itself.
checks: list[Callable[[], object]] = [ranks.note_rank]
# Called once, inside the first scope that is not inferred.
at_first_tool: list[Callable[[Scope], object]] = []


def expect_explicit_runs() -> None:
    global _weakest_owner
    _weakest_owner = Strength.EXPLICIT


def runs_are_explicit() -> bool:
    return _weakest_owner is Strength.EXPLICIT


def runs_are_inferred() -> bool:
    return _weakest_owner is Strength.INFERRED


def run_checks() -> None:
    for check in checks:
        check()


def _at_boundary() -> None:
    search.explain_out_of_memory()
    run_checks()


def _write_label(run: Run) -> None:
    if run.owner not in run.labels:  # It has ended.
        return
    ranked = sorted(run.labels, key=lambda scope: (scope is not run.owner, -scope.strength))

    def first(value_of: Callable[[Scope], str | None]) -> str | None:
        for scope in ranked:
            if value := value_of(scope):
                # One wandb run may hold several of ours, such as folds.
                return value if run.labels[scope] == 1 else f"{value}/{run.labels[scope]}"
        return None

    name = first(lambda scope: scope.name)
    record = encode(
        "label",
        run=run.number,
        tool=run.owner.tool,
        inferred=run.owner.strength is Strength.INFERRED,
        in_run_function=any(scope.tool == "function" for scope in ranked),
        id=first(lambda scope: scope.id),
        name=name,
        team=run.owner.team,
        params=parameters({k: v for scope in reversed(ranked) for k, v in scope.params.items()}),
        labels={scope.tool: scope.id for scope in ranked if scope.id},
    )
    _gpuleak.label(run.number, name, record)


def _attach(scope: Scope, run: Run) -> None:
    if scope not in run.labels:
        scope.runs_labelled += 1
        run.labels[scope] = scope.runs_labelled
    scope.run = run


def _around(scope: Scope) -> list[Scope]:
    """The open scopes that this one is inside, outermost first."""
    own = [other for other in _open if other.thread == scope.thread]
    if own:
        return own
    # A thread that is in the same tool is running beside us, not around us.
    beside = {other.thread for other in _open if other.tool == scope.tool}
    foreign = [other for other in _open if other.thread not in beside]
    return foreign if len({other.thread for other in foreign}) == 1 else []


def _beats(inner: Scope, outer: Scope) -> bool:
    if inner.strength == outer.strength:
        return inner.strength >= Strength.HARD
    return inner.strength > outer.strength


def _begin(scope: Scope, around: list[Scope]) -> None:
    _at_boundary()
    search.search_survivors(at_exit=False)
    host.begin_run()
    number = _gpuleak.begin()
    if number:
        run = Run(number, scope)
        for labeller in [*around, scope]:
            _attach(labeller, run)


@guarded("begin a run", unjudged=True)
def _place(scope: Scope, supersedes: bool) -> None:
    global _weakest_owner
    with _lock:
        around = _around(scope)
        _open.append(scope)
        owner = next((other for other in around if other.owns_run), None)
        if owner is None and _gpuleak.open_here():  # Begun through the C API, or joined.
            if scope.strength < Strength.EXPLICIT:
                return
        elif owner and owner.run:
            run = owner.run
            _attach(scope, run)
            _gpuleak.join(run.number)
            if _beats(scope, owner) or (supersedes and owner.tool == scope.tool):
                run.owner = scope
            scope.lost = not scope.owns_run
        if scope.strength is Strength.EXPLICIT:
            _weakest_owner = Strength.EXPLICIT
        elif scope.strength is not Strength.INFERRED:
            _weakest_owner = max(_weakest_owner, Strength.SOFT)
        # A scope whose run was taken over still keeps the ones that it beats from being runs. One
        # that lost does not: a logger that the first fit() opened may never be closed.
        outranked = any(
            not (other.lost or other.tool == scope.tool or _beats(scope, other)) for other in around
        )
        if owner is None and scope.strength >= _weakest_owner and not outranked:
            _begin(scope, around)


def enter(
    tool: str,
    strength: Strength,
    *,
    id: object = None,
    name: object = None,
    params: object = None,
    supersedes: bool = False,
) -> Scope:
    """Open a scope on this thread. With `supersedes`, it beats its own tool's outer scope."""
    scope = Scope(tool, strength)
    try:
        _place(scope, supersedes)
        scope.describe(id=id, name=name, params=params)
        while at_first_tool and not runs_are_inferred():
            at_first_tool.pop()(scope)
    except BaseException:  # From a signal handler that waited. The caller will never get the scope.
        scope.leave(failed=True, soft=True)
        raise
    return scope


@_heap.uninterrupted
def _finish() -> None:
    _gpuleak.finish = lambda: None
    host.note_end()
    for scope in reversed(_open.copy()):
        scope.leave(failed=hasattr(sys, "last_value"), soft=True)
    _at_boundary()
    search.search_survivors(at_exit=True)
    search.check_edits()
    host.conclude()
    peaks.conclude()


def conclude() -> None:
    """Take the program as ended, where exit handlers would come too late or not at all."""
    _gpuleak.finish()
    _gpuleak.finish_runs()


def _forget_parents_scopes() -> None:
    global _lock
    _lock = threading.RLock()
    _gpuleak.finish = _finish
    _open.clear()


_gpuleak.finish = _finish
os.register_at_fork(after_in_child=_forget_parents_scopes)
