"""Where the sources and the build are. GPULEAK_BUILD names a build other than build/."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("GPULEAK_BUILD") or ROOT / "build").resolve()
COMMAND = BUILD / "gpuleak"
LIBRARY = BUILD / "libgpuleak.so"
PYTHON_FOLDER = BUILD / "python"


def built(path):
    """A file of the build. Its absence is an error, since a missing preload is only a warning."""
    path = BUILD / path
    if not path.exists():
        raise FileNotFoundError(f"{path} is not built. Run scripts/test, or set GPULEAK_BUILD.")
    return path


def preload():
    """LD_PRELOAD for a bare preload. The runtime that a sanitized build needs stays first."""
    return f"{os.environ.get('LD_PRELOAD', '')} {built(LIBRARY)}".strip()
