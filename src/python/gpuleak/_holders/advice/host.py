"""The remedies for holders of host memory. None has an edit: what may go is for the user to say."""

import ast

from gpuleak._holders.advice.case import Advice, Case, Remedy, When
from gpuleak._holders.advice.program import name_of
from gpuleak._holders.advice.remedies import for_cache
from gpuleak._holders.advice.stores import can_repeat
from gpuleak._holders.advice.subject import Subject
from gpuleak._holders.roots import Origin

GARBAGE = (
    Remedy(
        When.ANY,
        "These objects are in reference cycles, and the collector goes by how many objects there "
        "are, not by their size. Call it once for each epoch or run, never in each step:\n"
        "    gc.collect()",
    ),
)
NATIVE = (
    Remedy(
        When.ANY,
        "No variable leads to these Python objects. If a comprehension or a call such as list() is "
        "still gathering them, take them one at a time. Otherwise look for the close or unregister "
        "call of the library that they were handed to.",
    ),
)
_MADE_EMPTY = ("defaultdict", "deque")
_MAKES_FIGURE = ("figure", "subplots", "subplot_mosaic")


def is_figures(case: Case) -> bool:
    return "matplotlib._pylab_helpers.Gcf.figs" in case.signature


def _for_figures(subject: Subject) -> str:
    calls = subject.ask(lambda p: [call for name in _MAKES_FIGURE for call in p.calls(name)]) or []
    calls = [call for call in calls if can_repeat(subject.program, call)]
    if len(calls) == 1:
        subject.point_at(calls[0])
    return (
        "pyplot keeps each figure until it is closed. Close it once it has been saved or shown:\n"
        "    plt.close()"
    )


def _for_others(subject: Subject) -> str:
    last = subject.case.growing[-1]
    subject.look_inside()
    if text := for_cache(subject):
        return text
    if subject.library:
        return (
            f"`{subject.name}` is inside {subject.library}, and keeps growing. Look for the "
            "setting that limits it, or the call that empties it."
        )
    if not last.step.is_folded:
        return (
            f"`{subject.name}` keeps getting larger. Keep only what is read later, or write each "
            "part to a file as it comes."
        )
    limit = (
        "If it is a cache, drop old entries, as functools.lru_cache(maxsize=N) does"
        if "builtins.dict" in last.classes
        else "If only the latest matter, use collections.deque(maxlen=N)"
    )
    return (
        f"Each item in `{subject.name}` stays in host memory. Keep only what is read later, or "
        f"write each to a file as it comes. {limit}."
    )


def is_assigned_whole(subject: Subject) -> bool:
    """Whether all that fills it is a statement such as `data = load(size)`."""
    statement = subject.store.node if subject.store else None
    if not isinstance(statement, ast.Assign) or isinstance(statement.targets[0], ast.Subscript):
        return False
    value = statement.value  # What is made empty is filled by something else.
    return isinstance(value, ast.ListComp | ast.DictComp | ast.SetComp) or (
        isinstance(value, ast.Call) and bool(value.args) and name_of(value.func) not in _MADE_EMPTY
    )


def advise(subject: Subject, is_worker: bool, has_graph: bool) -> Advice:
    if subject.case.origin is Origin.NATIVE and len(subject.holder) == 1:
        return NATIVE
    text = _for_figures(subject) if is_figures(subject.case) else _for_others(subject)
    if has_graph:
        text = (
            f"`{subject.name}` keeps the record of each step's operations, even after backward(). "
            "If only the values are needed, store them with `.item()` or `.detach()`."
        )
    if is_worker:
        text += "\nEach worker has its own copy, which no other process sees."
    return (Remedy(When.ANY, text, (), subject.stored_at, subject.stored_in),)
