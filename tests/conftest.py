import os
import signal
import subprocess
import sys

import pytest

from support.background import Background
from support.gpu import has_gpu
from support.paths import PYTHON_FOLDER
from support.pythons import OWN_VERSION, VERSIONS, find_python, find_pythons
from support.stand_in import environment as stand_in_environment
from support.sweep import Sweep
from support.wandb_server import WandbServer

sys.path.insert(0, str(PYTHON_FOLDER))

# Their tests are the longest, and one that began last would leave the other cores idle.
FIRST = ("tests/examples/", "tests/python/advice/", "tests/python/adapters/", "tests/preload/")
# Each worker would make these module fixtures anew, so the tests that share one go to one worker.
COSTLY_FIXTURES = {"browser", "current", "early_2025", "scripts"}


def compile_the_package():
    """As pip does. Where Python may not write bytecode, every program would compile it again."""
    for python in find_pythons().values():
        subprocess.run([python, "-I", "-m", "compileall", "-qq", PYTHON_FOLDER], check=False)


def pytest_sessionstart(session):
    if not hasattr(session.config, "workerinput"):
        compile_the_package()
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # Spinning takes another test's core.
    os.environ.setdefault("PYTHONHASHSEED", "0")  # So that a failure comes every time or never.
    os.environ.pop("GITHUB_ACTIONS", None)  # It would add annotations to gpuleak's output.
    # A script's background job ignores these two, and so would every program that a test starts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    if os.environ.get("GPULEAK_REQUIRE_GPU") == "1" and not has_gpu():
        raise pytest.UsageError("GPULEAK_REQUIRE_GPU=1, but the CUDA driver finds no GPU.")


@pytest.hookimpl(tryfirst=True)  # Before xdist reads its marks.
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: [not item.nodeid.startswith(folder) for folder in FIRST])
    for item in items:
        if item.nodeid.startswith("tests/packaging/"):
            item.add_marker(pytest.mark.xdist_group("wheel"))
        elif costly := COSTLY_FIXTURES & set(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group(f"{item.path.stem}.{min(costly)}"))
        if item.get_closest_marker("gpu") and not has_gpu():
            item.add_marker(pytest.mark.skip(reason="needs a GPU"))


@pytest.fixture
def sweep(request, tmp_path):
    """Runs programs in tmp_path. See support/sweep.py."""
    is_ordinary = any(map(request.node.get_closest_marker, ("gpu", "ordinary_imports")))
    runner = Sweep(tmp_path, quick_imports=not is_ordinary)
    yield runner
    runner.close()


@pytest.fixture
def stand_in(sweep):
    """Gives `sweep`'s programs the stand-in CUDA driver. See support/stand_in.py."""
    sweep.env.update(stand_in_environment())


@pytest.fixture(
    params=[pytest.param(v, marks=pytest.mark.each_python(own=v == OWN_VERSION)) for v in VERSIONS]
)
def python(request):
    """Repeats a test with the path of each supported interpreter, which may have no packages."""
    missing = pytest.fail if os.environ.get("GPULEAK_REQUIRE_PYTHONS") == "1" else pytest.skip
    return find_python(request.param) or missing(
        f"Python {request.param} was not found; name it in GPULEAK_TEST_PYTHONS"
    )


@pytest.fixture
def wandb_server(sweep, tmp_path_factory, monkeypatch):
    """A stand-in for wandb's server that `sweep`'s programs use. See support/wandb_server.py."""
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    with WandbServer(tmp_path_factory.mktemp("wandb")) as server:
        sweep.env.update(server.environment)
        yield server


@pytest.fixture
def background(sweep):
    """Starts programs without waiting, and lets their survivors go. See support/background.py."""
    runner = Background(sweep)
    yield runner
    runner.release()
