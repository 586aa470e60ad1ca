import os

import pytest

from support.paths import ROOT


@pytest.fixture
def buffers(sweep, stand_in):
    """Lets programs import Buffer and DeviceBuffer, which stand in for tensors in any Python."""
    sweep.env["PYTHONPATH"] += os.pathsep + str(ROOT / "tests/python/holders/programs")
