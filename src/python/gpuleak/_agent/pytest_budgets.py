"""`@pytest.mark.max_peak(SIZE)` fails a test that takes more than that at any moment."""

import sys
from collections.abc import Callable
from typing import Any

import pytest

import _gpuleak
from gpuleak._agent.records import blind_spot
from gpuleak._heap import format_size, parse_size


def _budget_of(marker: Any) -> int:
    given = [*marker.args, *marker.kwargs.values()]
    size = parse_size(str(given[0])) if len(given) == 1 else None
    if size is None:
        raise pytest.fail.Exception(
            'max_peak takes one size, such as 4096, "64M" or "0.5GiB", not '
            f"({', '.join(map(repr, given))}).",
            pytrace=False,
        )
    return size


class Budgets:
    """Both hooks come after pytest's own: the fixtures are made, and the test has passed."""

    def __init__(self, explain: Callable[[Any], str]) -> None:
        self._explain = explain  # Says where the test's peak was.
        self._budget: int | None = None

    @pytest.hookimpl(trylast=True)  # type: ignore[untyped-decorator]
    def pytest_runtest_setup(self, item: Any) -> None:
        marker = item.get_closest_marker("max_peak")
        self._budget = _budget_of(marker) if marker else None
        if marker:
            _gpuleak.take_rise()

    @pytest.hookimpl(trylast=True)  # type: ignore[untyped-decorator]
    def pytest_runtest_call(self, item: Any) -> None:
        if self._budget is None:
            return
        rise = _gpuleak.take_rise()
        if rise > self._budget:
            pytest.fail(
                f"The test's peak of {format_size(rise)} is {format_size(rise - self._budget)} "
                f"over its max_peak of {format_size(self._budget)}.\n{self._explain(item)}",
                pytrace=False,
            )
        if getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None):
            blind_spot(
                "JAX's arrays are only counted now and then, so a max_peak marker cannot vouch "
                "for a test in a process that uses JAX. Take the marker off.",
                unjudged=True,
            )
