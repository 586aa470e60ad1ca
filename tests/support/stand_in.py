"""The stand-in CUDA driver. Under the `stand_in` fixture, programs find it as libcuda.so.1, and
Python programs can `import device`: see stand_in/device.py."""

import os

from support.paths import ROOT, built

MIB = 1 << 20


def environment():
    folders = {
        "LD_LIBRARY_PATH": built("tests/stand_in/libcuda.so.1").parent,
        "PYTHONPATH": ROOT / "tests/stand_in",
    }
    joined = {
        name: os.pathsep.join(filter(None, [str(folder), os.environ.get(name)]))
        for name, folder in folders.items()
    }
    return {**joined, "PYTHONDONTWRITEBYTECODE": "1"}
