"""Finds the runs of a plain loop from what repeats. _adapters/_torch_models.py reports the models.

A run is one pass through a loop of the user's that makes a new model, prepares it (gives it an
optimizer, or loads it for evaluation) and then uses it. Where no such loop is in sight, it is
each new model that gets an optimizer from the same line.

Memory between two runs is the later one's, so ending a run early accuses nobody, while ending it
late charges it with the next one's data. A run that has done work ends at the first of these:

- its loop starts again, which only Python 3.12 and later report;
- its model is freed, where that is not reported;
- the next model is made.
"""

import os
import sys
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field

import _gpuleak
from gpuleak import _heap
from gpuleak._agent import positions, repeats, scopes
from gpuleak._agent.iterations import Watcher
from gpuleak._agent.positions import Loop, Position

# With one of these loaded, a model that is trained outside any loop is likelier to be set-up.
SWEEP_TOOLS = ("optuna", "ray.tune", "hydra", "wandb", "mlflow")

Adopt = Callable[[], object]  # Hands the new model's tensors to the run that owns new memory.


@dataclass(eq=False)
class Series:
    """The runs that one thread is going through."""

    thread: threading.Thread = field(default_factory=threading.current_thread)
    # What its runs look like.
    loops: frozenset[Loop] = frozenset()
    watched: bool = False  # The end of each pass through the loops is reported.
    prepared_at: Position = ()
    trains: bool = False
    # The current run.
    scope: scopes.Scope | None = None
    is_prepared: bool = False
    work_at_start: int = 0
    model: "weakref.ref[object] | None" = None  # Its callback ends the run.

    @property
    def has_worked(self) -> bool:
        return repeats.work() > self.work_at_start

    def is_next_run(self, position: Position) -> bool:
        """Whether a new model at this position in the loops belongs to the next run."""
        if self.scope is None and self.watched:
            return True
        finished = self.scope is None or (self.is_prepared and self.has_worked)
        return finished and positions.has_come_round(self.prepared_at, position)

    def begin(self, adopt: Adopt) -> None:
        for series in list(_series.values()):
            if series is self or not series.thread.is_alive():
                series.end()
                _series.pop(series.thread, None)
        _series[self.thread] = self
        adopt()  # Out of the last run, before what that left is listed.
        self.scope = scopes.enter("loop", scopes.Strength.INFERRED)
        self.is_prepared = False
        self.work_at_start = repeats.work()
        adopt()  # Out of set-up, or from among overlapping runs.

    def end(self, failed: bool = False) -> None:
        scope, self.scope, self.model = self.scope, None, None
        if scope:
            scope.leave(failed=failed)

    def expect(self, loops: frozenset[Loop], position: Position, trains: bool) -> None:
        self.loops, self.prepared_at, self.trains, self.model = loops, position, trains, None
        self.watched = _watcher.watch(loops, position)

    def note_prepared(self, model: object, trains: bool) -> None:
        if self.scope and (trains or not self.trains):
            self.is_prepared = True
            if not (self.watched or self.model):
                self.model = weakref.ref(model, self._on_model_freed)

    @_heap.uninterrupted
    def _on_model_freed(self, _: object, is_late: Callable[[], bool] = sys.is_finalizing) -> None:
        self.model = None
        if is_late():  # The modules' globals are gone.
            return
        # A model that is dropped unused was only a means of building the real one.
        if self.thread is not threading.current_thread() or self.has_worked:
            self.end()


_series: dict[threading.Thread, Series] = {}


@_heap.uninterrupted
def _on_iteration_end(loop: Loop, failed: bool) -> None:
    series = _series.get(threading.current_thread())
    if series and series.scope and loop in series.loops and (failed or series.has_worked):
        series.end(failed)


_watcher = Watcher(_on_iteration_end)


def model_made(position: Position, adopt: Adopt) -> None:
    series = _series.get(threading.current_thread())
    if series is None:
        repeats.count(position)
    elif positions.is_inside(position, series.loops) and series.is_next_run(position):
        series.begin(adopt)


def adopt_first_pass(loops: frozenset[Loop]) -> None:
    """A loop is recognised only partway through its first pass, which until then was set-up."""
    if not loops:
        return
    places = [
        (os.fsencode(loop.code.co_filename), loop.code.co_name, *loop.lines) for loop in loops
    ]
    for block in _gpuleak.blocks_of(0):
        if any(_gpuleak.passes_through(block.site, *place) for place in places):
            _gpuleak.hand_over(block.address)


def _may_be_set_up(position: Position) -> bool:
    importing = any(step.code.co_filename.startswith("<frozen importlib") for step in position)
    marks_runs = "gpuleak" in vars(sys.modules["__main__"])
    return importing or marks_runs or any(tool in sys.modules for tool in SWEEP_TOOLS)


def _begins_run_without_loop(series: Series, position: Position, times: int) -> bool:
    if not series.prepared_at:
        return times > 1 or not _may_be_set_up(position)
    if repeats.place_of(position) == repeats.place_of(series.prepared_at):
        return series.scope is None or series.has_worked
    return series.scope is None and times > 1


def model_prepared(
    model: object, made_at: Position, position: Position, adopt: Adopt, *, trains: bool
) -> None:
    """A new model has been given its first optimizer, or has been loaded."""
    series = _series.get(threading.current_thread()) or Series()
    loops = positions.loops_around(made_at, position)
    times = repeats.count(position) if trains else 0
    if positions.is_inside(position, series.loops):
        if loops and trains and not series.trains:  # What was loaded first only serves training.
            series.expect(loops, position, trains)
    elif loops:
        # A model from before the first loop that is still in use is no run beside the loop's.
        if series.scope and not (series.loops and series.has_worked):
            adopt()
            series.work_at_start = repeats.work()
        else:
            series.begin(adopt)
        adopt_first_pass(loops)
        series.expect(loops, position, trains)
    elif trains and _begins_run_without_loop(series, position, times):
        series.begin(adopt)
        series.expect(loops, position, trains)
    else:
        return
    series.note_prepared(model, trains)


def note_shared_model() -> None:
    """Processes that train one model in shared memory, as in Hogwild, are a single run."""
    series = _series.get(threading.current_thread())
    if series and series.scope:
        series.scope.team = f"{os.uname().nodename} {os.getppid()}"
        series.scope.describe()


def _give_way(_: scopes.Scope) -> None:
    """A tool has spoken. It has taken over the run around it, and no more are inferred."""
    for series in list(_series.values()):
        series.end()
    _series.clear()


scopes.at_first_tool.append(_give_way)
os.register_at_fork(after_in_child=_series.clear)
