"""How each stored program is run: by the release to record its samples, and by the tests."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from support import stand_in
from support.paths import COMMAND, PYTHON_FOLDER, built
from support.releases import releases
from support.wandb_server import HURRIED_WANDB, Run, WandbServer, hurried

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


def run_compiled(sweep, name, *args):
    sources = [copied(sweep, f"{name}.c"), built("tests/stand_in/libcuda.so.1"), "-ldl"]
    subprocess.run(["cc", "-g", "-o", sweep.folder / name, *sources], check=True)
    return sweep([f"./{name}", *args], env=stand_in.environment())


def native(sweep, *args):
    copied(sweep, "gpuleak.h")
    return run_compiled(sweep, "native", *args)


def native_without_runs(sweep):
    return native(sweep, "unmarked")


def training(sweep, *outputs):
    return sweep(copied(sweep, "training.py"), args=outputs, env=ON_THE_CPU)


def training_with_leaks(sweep):
    return training(sweep, "history", "cycle")


def training_with_a_deque(sweep):
    return training(sweep, "recent")


def trials(sweep):
    return sweep(copied(sweep, "trials.py"), env={**ON_THE_CPU, "GLOO_SOCKET_IFNAME": "lo"})


def gathering(sweep):
    return sweep(copied(sweep, "gathering.py"), env=ON_THE_CPU)


def asked(sweep):
    return sweep(copied(sweep, "asked.py"), args=[built(COMMAND)], env=ON_THE_CPU)


def unseen(sweep, runs=6):
    return sweep(copied(sweep, "unseen.py"), args=[runs], env=stand_in.environment())


def unseen_in_two_runs(sweep):
    return unseen(sweep, 2)


def exhausted(sweep):
    return sweep(copied(sweep, "exhausted.py"), env=stand_in.environment())


def misfit(sweep):
    return sweep(copied(sweep, "misfit.py"), env=stand_in.environment())


def native_service(sweep):
    return run_compiled(sweep, "service")


def agent(sweep):
    runs = [Run("a1", parameters={"stays": False}), Run("a2", parameters={"stays": True})]
    with WandbServer(sweep.folder) as server:
        path = server.add_sweep({"program": str(copied(sweep, "agent_run.py"))}, runs)
        env = {name: None for name in os.environ if name.startswith("WANDB_")}
        env |= {**stand_in.environment(), **server.environment}
        return sweep([*HURRIED_WANDB, "agent", path], "--grace=0.2", env=env)


def by_name(*programs):
    return {run.__name__: run for run in programs}


# By the release that recorded them.
RELEASES = {
    "first": by_name(holders, libraries, moved, driver, native, native_without_runs),
    "bff967b": by_name(
        training,
        training_with_leaks,
        training_with_a_deque,
        trials,
        gathering,
        asked,
        unseen,
        unseen_in_two_runs,
        exhausted,
        misfit,
        native_service,
        agent,
    ),
}
PROGRAMS = {name: run for programs in RELEASES.values() for name, run in programs.items()}
# The others exit with 0.
EXIT_CODES = {"exhausted": 1, "native_service": -signal.SIGKILL}
