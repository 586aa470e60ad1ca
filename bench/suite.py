"""A real library's tests, with and without `pytest --gpuleak`.

GPyTorch's are short and make many small tensors, so what a test and a tensor cost both show.
"""

import math
import os
import subprocess
import sys
import tarfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from costs import Setting
from results import Row, compare_rounds

RELEASES = {"gpytorch": "1.15.2", "linear_operator": "0.6.1"}
FOLDERS = ("constraints", "distributions", "kernels", "likelihoods", "means", "mlls", "priors")
# The library still uses this decorator, which recent releases of PyTorch have dropped.
CONFTEST = "import torch\ntorch.jit.script = getattr(torch.jit, 'script', lambda f: f)\n"
PAIRS = 6


def _sources(setting: Setting) -> list[Path]:
    cache = setting.build / "bench/sources"
    for name, version in RELEASES.items():
        archive = cache / f"{name}-{version}.tar.gz"
        if not archive.exists():
            fetch = ["download", "-q", "--no-deps", f"--no-binary={name}", f"{name}=={version}"]
            subprocess.run([sys.executable, "-m", "pip", *fetch, "-d", cache], check=True)
        with tarfile.open(archive) as files:
            files.extractall(setting.scratch, filter="data")
    return [setting.scratch / f"{name}-{version}" for name, version in RELEASES.items()]


def rows(setting: Setting) -> Iterator[Row]:
    sources = _sources(setting)
    (sources[0] / "conftest.py").write_text(CONFTEST)
    command = [sys.executable, "-m", "pytest", "-q", "--tb=no", "-W", "ignore"]
    command += ["-p", "no:cacheprovider", "-p", "gpuleak._pytest_plugin"]
    command += [f"test/{folder}" for folder in FOLDERS]
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(map(str, [setting.build / "python", *sources])),
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "CUDA_VISIBLE_DEVICES": "",
        "OMP_NUM_THREADS": "1",
    }

    def run(core: int, *options: str) -> tuple[float, str]:
        began = time.perf_counter()
        done = subprocess.run(
            ["taskset", "-c", str(core), *command, *options],
            cwd=sources[0],
            env={**environment, "GPULEAK_OUT": str(setting.scratch / f"out-{core}")},
            capture_output=True,
            text=True,
        )
        if done.returncode not in (0, 1):
            raise SystemExit(f"bench: pytest failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
        return time.perf_counter() - began, done.stdout.splitlines()[-1].partition(" in ")[0]

    def pair(core: int) -> list[tuple[float, str]]:
        """Both on one core, and on every other core in the other order."""
        order = -1 if core % 2 else 1
        return [run(core, *options) for options in [(), ("--gpuleak",)][::order]][::order]

    cores = sorted(os.sched_getaffinity(0))
    run(cores[0], "--gpuleak")  # Writes the bytecode, and fills the file cache.
    with ThreadPoolExecutor(len(cores)) as pool:
        rounds = range(math.ceil((2 if setting.quick else PAIRS) / len(cores)))
        pairs = [result for _ in rounds for result in pool.map(pair, cores)]
    samples = {"bare": [p[0][0] for p in pairs], "--gpuleak": [p[1][0] for p in pairs]}
    outcomes = " or ".join(sorted({outcome for p in pairs for _, outcome in p}))
    yield from compare_rounds(f"GPyTorch's tests, {outcomes}", "s", samples)
