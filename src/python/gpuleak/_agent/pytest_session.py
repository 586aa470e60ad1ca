"""Makes each test a run, and fails the session with the tests that leaked."""

import contextlib
import itertools
import json
import os
import subprocess
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

import _gpuleak
import gpuleak
from gpuleak import _heap
from gpuleak._agent import scopes, search
from gpuleak._agent.records import guarded
from gpuleak._heap import format_size

if TYPE_CHECKING:
    from gpuleak._holders import Holder

EXIT_CODES = {"pass": 0, "fail": 23, "unjudged": 24}
MIB = 1 << 20
SET_UP = 0  # In place of a run's number.


def _is_traceback(holder: "Holder") -> bool:
    """pytest keeps the last failure for the debugger, and leaves others' frames in cycles."""
    in_frames = holder.exception or any(step.kind.name == "FRAME" for step in holder.steps)
    return holder.last_traceback or (holder.garbage and in_frames)


def _is_any_traceback(holder: "Holder") -> bool:
    """Plugins keep a test's exception too: to report it, or to decide on another try."""
    return holder.exception or _is_traceback(holder)


def _blocks_of(run: int) -> set[_gpuleak.LiveBlock]:
    return set(_gpuleak.blocks_of(run))


def _read_report() -> Any:
    command = os.path.join(os.path.dirname(gpuleak.__file__), "gpuleak")
    words = [command, "_print", os.environ["GPULEAK_SWEEP"], os.environ["GPULEAK_OUT"]]
    return json.loads(subprocess.run(words, stdout=subprocess.PIPE, check=False).stdout)


def _sizes_by_test(report: Any, finding: Any) -> dict[str, int]:
    """What each test added to the finding."""
    steps = itertools.pairwise([(0, 0), *finding["timeline"]])
    return {report["runs"][at]["id"]: now - old for (_, old), (at, now) in steps if now > old}


def _describe_peak(peak: Any) -> str:
    own = [f"{each['file']}:{each['line']}" for each in peak["at"] if not each["library"]]
    parts = [f"{part['what']} {format_size(part['bytes'])}" for part in peak["contains"][:4]]
    return f"{format_size(peak['bytes'])}{f' at {own[0]}' if own else ''} ({', '.join(parts)})"


@_heap.uninterrupted
def explain_peak(item: Any) -> str:
    """Only a process's highest peak has a stack, so this may not know."""
    with contextlib.suppress(OSError, KeyError, ValueError):
        for peak in _heap.quietly(_read_report)["peaks"]:
            # Its fixtures belong to its run too.
            functions = {frame["function"].rpartition(".")[2] for frame in peak["at"]}
            if peak.get("run") == item.nodeid and item.name.partition("[")[0] in functions:
                return f"In use then, with what the test was given: {_describe_peak(peak)}"
    return "Run this test alone to see more: only a process's highest peak is explained."


def _summary(report: Any) -> Iterator[str]:
    from gpuleak._holders.paths import joined

    for finding in report["findings"]:
        if finding["gates"]:
            sizes = _sizes_by_test(report, finding)
            paths = [finding["held_by"], *finding.get("also_held_by", [])]
            for test in finding["runs"]:
                # Where several classes have one finding, each is shown with its own path.
                own = (p for p in paths if p and p[0].rpartition(".")[2] in test.split("::"))
                holder = joined(next(own, paths[0]))
                size = sizes.get(test, finding["bytes_per_run"]) / MIB
                yield f"{finding['verdict'].upper()} {test} - {size:.1f} MiB held by {holder}"
    for peak in report["peaks"]:
        if peak["gates"]:
            budget = report.get("max_peak_bytes", peak["bytes"])
            limit = "--max-peak" if peak["bytes"] > budget else "the baseline's"
            allowed = budget if peak["bytes"] > budget else peak["baseline"]["before"]
            yield (
                f"PEAK {peak.get('run', 'between tests')} - {_describe_peak(peak)}, "
                f"above {limit} {format_size(allowed)}"
            )
    if report["result"] == "unjudged":
        yield from (f"Could not judge: {reason}" for reason in report["unjudged_because"])
    if report["result"] == "pass":
        yield f"No leaks in {len(report['runs'])} tests."


@_heap.uninterrupted
def _outcome() -> tuple[str, list[str]]:
    try:
        report = _heap.quietly(_read_report)  # Or parsing it sets off many collections.
        return report["result"], list(_summary(report))
    except (OSError, KeyError, ValueError) as error:
        return "unjudged", [f"Could not judge: there is no report ({error})."]


class Session:
    def __init__(self, config: Any) -> None:
        self._config = config
        self._failed = False
        self._raised = False
        self._unspared: set[_gpuleak.LiveBlock] = set()  # What tests that raised have left.
        self._of_ended_classes: set[_gpuleak.LiveBlock] = set()
        self._lines: list[str] = []
        # Before any test, so that a model in a test module or a conftest.py begins no run.
        scopes.expect_explicit_runs()

    @contextlib.contextmanager
    def _captured(self) -> Iterator[None]:
        """Keeps the line about each run from among pytest's dots."""
        capture = self._config.pluginmanager.get_plugin("capturemanager")
        if capture:
            capture.resume_global_capture()
        try:
            yield
        finally:
            if capture:
                capture.suspend_global_capture()

    # The whole protocol: a test's fixtures are let go only after its teardown has been reported.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)  # type: ignore[untyped-decorator]
    def pytest_runtest_protocol(self, item: Any) -> Generator[None]:
        params = getattr(getattr(item, "callspec", None), "params", None)
        self._failed = self._raised = False
        with self._captured():
            scope = scopes.enter("pytest", scopes.Strength.EXPLICIT, id=item.nodeid, params=params)
        yield
        with self._captured():
            try:
                if scope.run and scope.owns_run:
                    self._settle(scope.run.number)
            finally:
                scope.leave(failed=self._failed, soft=True)

    @guarded("tell a test's memory from pytest's", unjudged=True)
    def _settle(self, run: int) -> None:
        if self._of_ended_classes:
            for block in self._of_ended_classes & _blocks_of(SET_UP):
                _gpuleak.hand_over(block.address)
            self._of_ended_classes.clear()
        left = _blocks_of(run)
        if self._raised:
            # Small ones wait for each other, as a search for each would be slow.
            left = self._unspared = left | self._unspared
        if sum(block.size for block in left) >= max(_gpuleak.tolerance, 1):
            live = [b for n in {block.run for block in left} for b in _blocks_of(n) & left]
            search.count_as_set_up(live, _is_any_traceback if self._raised else _is_traceback)
            left.clear()

    @pytest.hookimpl(tryfirst=True)  # type: ignore[untyped-decorator]
    def pytest_runtest_makereport(self, call: Any) -> None:
        self._raised |= call.excinfo is not None

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._failed |= report.failed

    @pytest.hookimpl(hookwrapper=True)  # type: ignore[untyped-decorator]
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None]:
        """A fixture of a wider scope is made within the first test that uses it."""
        if fixturedef.scope == "function":
            yield
            return
        earlier = _blocks_of(SET_UP) if fixturedef.scope == "class" else None
        before = _gpuleak.set_up(True)
        try:
            yield
        finally:
            _gpuleak.set_up(before)
        if earlier is not None:
            # A class's set-up is for its own tests. What outlives them is the last one's.
            made = _blocks_of(SET_UP) - earlier
            fixturedef.addfinalizer(lambda: self._of_ended_classes.update(made))

    @pytest.hookimpl(trylast=True)  # type: ignore[untyped-decorator]
    def pytest_sessionfinish(self, session: Any) -> None:
        with self._captured():
            scopes.conclude()
        if hasattr(self._config, "workerinput"):  # xdist's controller speaks for its workers.
            return
        result, self._lines = _outcome()
        session.exitstatus = session.exitstatus or EXIT_CODES[result]

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._lines:
            terminalreporter.section("gpuleak")
        for line in self._lines:
            terminalreporter.line("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line))
