"""CUB's real caching allocator, in a library that Python calls."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support.paths import built
from support.stand_in import MIB, environment


@pytest.mark.parametrize("where", ["stand-in", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_its_cache_is_not_accused_but_its_lost_blocks_are(sweep, where):
    nvcc = shutil.which("nvcc") or pytest.skip("needs nvcc")
    command = [nvcc, "-g", "-shared", "-Xcompiler=-fPIC", Path(__file__).with_name("cub_user.cu")]
    if where == "stand-in":
        runtime = built("tests/stand_in/libcudart_stand_in.so")
        command += ["--cudart", "none", "-L", runtime.parent, "-lcudart_stand_in"]
        sweep.env.update(environment())
    without_sanitizer = {**os.environ, "LD_PRELOAD": ""}  # nvcc crashes under one.
    subprocess.run([*command, "-o", sweep.folder / "user.so"], env=without_sanitizer, check=True)

    def run(size, loses_one):
        program = f"""
            import ctypes, gpuleak
            library = ctypes.CDLL("./user.so")
            for depth in range(6):
                with gpuleak.run():
                    assert library.work(ctypes.c_size_t({size}), {loses_one}) & 1
            """
        return sweep(program, "--fail-on-leak")

    healthy = run("(256 << 10) << depth", False)
    assert (healthy.exit_code, healthy.verdicts) == (0, []), healthy
    assert any("CUB's caching allocator" in text for text in healthy.report["blind_spots"])

    leaking = run(4 * MIB, True)
    (leak,) = leaking.findings("leak")
    assert leak["bytes_per_run"] == 4 * MIB
    # From deep in the library, the callers that matter are the two on either side of its edge.
    lines = [line.strip() for line in leaking.stderr.splitlines()]
    at = next(at for at, line in enumerate(lines) if line.startswith("called from"))
    assert " ".join(lines[at : at + 3]).count(" in work program.py:") == 1, leaking
    assert "CUstream_st" not in leaking.stderr
