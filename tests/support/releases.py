"""Other releases of libraries, which scripts/test installs from tests/*/releases/NAME.txt."""

import os
import sys
from pathlib import Path


def releases(*names):
    """The variables with which a program imports these. An earlier name hides a later one."""
    folders = [Path(sys.prefix) / "releases" / name / "site-packages" for name in names]
    for folder in folders:
        if not (folder / "installed.txt").exists():
            raise FileNotFoundError(f"{folder} is not installed. Run scripts/test.")
    return {"PYTHONPATH": os.pathsep.join(map(str, folders))}
