import os
from pathlib import Path

import pytest

from support.forked import run_forked
from support.sweep import Sweep

PROGRAMS = Path(__file__).parent / "programs"

# No library may call home, whether or not the tests have a network namespace of their own.
QUIET = {
    "DO_NOT_TRACK": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "RAY_USAGE_STATS_ENABLED": "0",
    "OMP_NUM_THREADS": "1",
}


def prepare(sweep):
    inherited = [sweep.env.get("PYTHONPATH"), os.environ.get("PYTHONPATH")]
    path = os.pathsep.join(filter(None, [str(PROGRAMS), *inherited]))
    sweep.env.update(QUIET, PYTHONPATH=path)
    return sweep


@pytest.fixture(autouse=True)
def _prepared(sweep):
    prepare(sweep)


@pytest.fixture
def forked(sweep):
    return lambda *arguments: run_forked(sweep, *arguments)


@pytest.fixture(scope="module")
def scripts(request, tmp_path_factory):
    """The outcomes of the module's SCRIPTS, which share its IMPORTS."""
    sweep = prepare(Sweep(tmp_path_factory.mktemp("scripts")))
    yield run_forked(sweep, request.module.IMPORTS, request.module.SCRIPTS)
    sweep.close()
