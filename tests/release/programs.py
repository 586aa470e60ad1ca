"""How each stored program is run: by the release to record its samples, and by the tests."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from support import stand_in
from support.paths import PYTHON_FOLDER, built
from support.releases import releases
from support.wandb_server import WandbServer, hurried

SAMPLES = Path(__file__).parent / "samples"
SOURCES = SAMPLES / "programs"
ON_THE_CPU = {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": 1, "HF_HUB_OFFLINE": 1}


def copied(sweep, name):
    return Path(shutil.copy(SOURCES / name, sweep.folder))


def holders(sweep):
    return sweep(copied(sweep, "holders.py"), env=ON_THE_CPU)


def libraries(sweep):
    copied(sweep, "libraries.py")
    with WandbServer(sweep.folder) as server:
        env = {name: None for name in os.environ if name.startswith("WANDB_")}
        env |= {**ON_THE_CPU, **releases("before-the-fixes"), **server.environment}
        return sweep(hurried("import wandb\nimport libraries"), env=env)


def moved(sweep):
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", copied(sweep, "moved.py")]
    env = {**ON_THE_CPU, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1, "PYTHONPATH": PYTHON_FOLDER}
    return sweep(command, env=env)


def driver(sweep):
    return sweep(copied(sweep, "driver.py"), "--grace=0.2", env=stand_in.environment())


def native(sweep, *args):
    copied(sweep, "gpuleak.h")
    sources = [copied(sweep, "native.c"), built("tests/stand_in/libcuda.so.1"), "-ldl"]
    subprocess.run(["cc", "-g", "-o", sweep.folder / "native", *sources], check=True)
    return sweep(["./native", *args], env=stand_in.environment())


def native_without_runs(sweep):
    return native(sweep, "unmarked")


PROGRAMS = {
    run.__name__: run for run in (holders, libraries, moved, driver, native, native_without_runs)
}
