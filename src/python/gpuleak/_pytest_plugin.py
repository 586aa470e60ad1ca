"""`pytest --gpuleak`. pytest loads this in every session, so it does nothing until asked."""

import os
import sys
from collections.abc import Generator
from typing import Any

import pytest


def pytest_addoption(parser: Any) -> None:
    parser.getgroup("gpuleak").addoption(
        "--gpuleak",
        action="store_true",
        help="make each test a run, and fail the session if one leaves GPU memory behind",
    )


def _is_own_program() -> bool:
    folder, name = os.path.split(sys.argv[0])
    return (os.path.basename(folder) if name == "__main__.py" else name) in ("pytest", "py.test")


def _start_again_under_gpuleak() -> None:
    if "libgpuleak.so" in os.environ.get("LD_PRELOAD", ""):
        raise pytest.UsageError(
            "--gpuleak: the library is preloaded, but its Python agent did not start. "
            "`gpuleak doctor` says why."
        )
    if not _is_own_program():
        raise pytest.UsageError(
            "--gpuleak cannot restart a program that calls pytest.main(). Start that program as "
            "`gpuleak python ...`."
        )
    from gpuleak.__main__ import become_command

    become_command(["--fail-on-leak", "--", sys.executable, *sys.orig_argv[1:]])


# Outermost: before output is captured, and before a conftest.py has done anything twice.
@pytest.hookimpl(hookwrapper=True, tryfirst=True)  # type: ignore[untyped-decorator]
def pytest_load_initial_conftests(early_config: Any) -> Generator[None]:
    if _is_wanted(early_config.known_args_namespace) and "_gpuleak" not in sys.modules:
        _start_again_under_gpuleak()
    yield


def _is_wanted(options: Any) -> bool:
    runs_no_tests = ("help", "collectonly", "showfixtures", "markers", "setupplan")
    return options.gpuleak and not any(getattr(options, name, False) for name in runs_no_tests)


def pytest_configure(config: Any) -> None:
    config.addinivalue_line(
        "markers",
        "max_peak(size): with --gpuleak, fail if the test takes more GPU memory than this",
    )
    if not _is_wanted(config.option):
        return
    if "_gpuleak" not in sys.modules:
        raise pytest.UsageError(
            "--gpuleak did not reach this process. Start it under `gpuleak`, or with LD_PRELOAD."
        )
    from gpuleak._agent.pytest_budgets import Budgets
    from gpuleak._agent.pytest_session import Session, explain_peak

    config.pluginmanager.register(Session(config), "gpuleak-session")
    config.pluginmanager.register(Budgets(explain_peak), "gpuleak-budgets")
