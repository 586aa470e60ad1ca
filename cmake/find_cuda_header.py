"""Prints the first folder that has a cuda.h from CUDA 12 or later, or exits 1.

A toolkit comes before NVIDIA's nvidia-cuda-runtime wheel, which unpacks onto Python's path.
"""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

OLDEST_VERSION = 12000


def candidates() -> Iterator[Path]:
    for variable in ("CUDA_HOME", "CUDA_PATH"):
        if toolkit := os.environ.get(variable):
            yield Path(toolkit, "include")
    if nvcc := shutil.which("nvcc"):
        yield Path(nvcc).resolve().parent.parent / "include"
    yield Path("/usr/local/cuda/include")
    for folder in sys.path:
        yield from sorted(Path(folder).glob("nvidia/cu*/include"), reverse=True)


def version(folder: Path) -> int:
    try:
        match = re.search(rb"#define\s+CUDA_VERSION\s+(\d+)", (folder / "cuda.h").read_bytes())
    except OSError:
        return 0
    return int(match[1]) if match else 0


if __name__ == "__main__":
    for folder in candidates():
        if version(folder) >= OLDEST_VERSION:
            print(folder)
            sys.exit(0)
    sys.exit(1)
