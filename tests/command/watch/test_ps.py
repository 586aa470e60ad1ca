"""`gpuleak ps`, where a plain file in a private /dev stands in for the driver's device.

It lists other tests' processes too. So a test reads only its own entries, or runs it `alone`.
"""

import re
import sys

import pytest

from support.background import in_own_mounts, is_alive
from support.paths import COMMAND

pytestmark = pytest.mark.usefixtures("stand_in")


@pytest.fixture
def with_device():
    enter = in_own_mounts("mount -t tmpfs dev /dev; touch /dev/null /dev/nvidia0")
    return enter or pytest.skip("needs a mount namespace")


@pytest.fixture
def alone():
    """The start of a command that sees no process but those that it starts."""
    enter = in_own_mounts("true", "--pid", "--fork", "--mount-proc")
    return enter or pytest.skip("needs a PID namespace")


def entries(outcome):
    found = re.findall(r"(?ms)^pid (\d+)(.*?)(?:\n\n|\Z)", outcome.stdout)
    return {int(pid): text for pid, text in found}


def test_tells_orphans_from_owners_and_finds_their_run(sweep, background, with_device):
    killed = """
        import os, subprocess, sys, survivor
        device = open("/dev/nvidia0")
        print(os.getpid(), 300 << 20, file=open("nvml", "a"), flush=True)
        if os.fork() == 0:
            os.setsid()
            survivor.linger("fork")
        code = "import survivor; device = open('/dev/nvidia0'); survivor.linger('worker')"
        subprocess.Popen([sys.executable, "-c", code])
        survivor.wait_for("fork")
        survivor.die()
    """
    healthy = """
        import os, survivor
        device = open("/dev/nvidia0")
        print(os.getpid(), 64 << 20, file=open("nvml", "a"), flush=True)
        survivor.fork_and_linger("loader")
        survivor.linger("owner")
    """
    run = {"WANDB_RUN_ID": "k3x9\x1b[2J", "WANDB_SWEEP_ID": "s1", "WANDB_API_KEY": "hunter2"}
    dead = background.start([*with_device, *background.program(killed), "--token=hunter2"], run)
    dead.wait()
    background.start([*with_device, *background.program(healthy, "healthy.py")])
    fork, worker, loader, owner = map(background.pid_of, ["fork", "worker", "loader", "owner"])
    with (sweep.folder / "nvml").open("a") as listing:
        print(worker, 8 << 20, file=listing)

    outcome = sweep.gpuleak("ps", env={"STAND_IN_NVML": "nvml"})
    shown = entries(outcome)
    assert outcome.exit_code == 0
    assert "GPU 0: 372 MiB of 1 GiB in use" in outcome.stdout
    assert ["ORPHAN" in shown[pid] for pid in (fork, worker, loader, owner)] == [1, 1, 0, 0]
    assert f"300 MiB on GPU 0, listed under dead pid {dead.pid}" in shown[fork]
    assert "wandb sweep s1" in shown[fork] and "wandb run k3x9" in shown[worker]
    assert f"kill -KILL {fork}" in shown[fork]
    assert "64 MiB on GPU 0" in shown[owner] and "memory" not in shown[loader].split("parent")[1]
    assert "hunter2" not in outcome.stdout and "\x1b" not in outcome.stdout
    assert all(map(is_alive, (fork, worker, loader, owner)))


def test_says_what_it_cannot_see(sweep, alone):
    hidden = "import ctypes, subprocess, sys; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)"
    source = f"{hidden}; subprocess.run(sys.argv[1:], check=True)"  # 4 is PR_SET_DUMPABLE.
    unprivileged = ["setpriv", "--bounding-set=-all", COMMAND, "ps"]
    outcome = sweep.plain(source, python=[*alone, sys.executable], args=unprivileged)
    assert outcome.exit_code == 0
    assert "No permission to see the open files of 1 process," in outcome.stdout
    assert "NVML did not start (Driver Not Loaded)" in outcome.stdout

    sweep.write("nvml", f"{2**22 + 1} {5 << 20}\n")
    outcome = sweep.plain([*alone, COMMAND, "ps"], env={"STAND_IN_NVML": "nvml"})
    assert f"5 MiB on GPU 0 is listed under pid {2**22 + 1}," in outcome.stdout


def test_a_process_that_the_preload_missed_is_found_by_its_device(sweep, background, with_device):
    worker = """
        import os, sys, survivor
        device = open("/dev/nvidia0")
        if sys.argv[1] == "worker":
            print(os.getpid(), 40 << 20, file=open("nvml", "a"), flush=True)
        survivor.linger(sys.argv[1])
    """
    source = """
        import os, subprocess, sys, device, survivor
        device.alloc(2)
        del os.environ["LD_PRELOAD"]
        for name in ["worker", "monitor"]:
            subprocess.Popen([sys.executable, "worker.py", name])
            survivor.wait_for(name)
    """
    sweep.write("worker.py", worker)
    command = [*with_device, *background.program(source)]
    outcome = sweep(command, "--run-per-process", "--grace=0", env={"STAND_IN_NVML": "nvml"})
    (orphan,) = outcome.report["findings"]
    assert (orphan["process"]["pid"], orphan["bytes"]) == (background.pid_of("worker"), 40 << 20)


@pytest.mark.parametrize("count", [1, 2, 5])
@pytest.mark.parametrize("wide", [None, "1"], ids=["24 bytes", "32 bytes"])
def test_nvmls_entries_are_read_at_either_size(sweep, alone, wide, count):
    listed = [(str(mib), str(5_000_000 + mib)) for mib in range(1, count + 1)]
    path = sweep.write("nvml", "".join(f"{pid} {int(mib) << 20}\n" for mib, pid in listed))
    env = {"STAND_IN_NVML": path, "STAND_IN_NVML_WIDE": wide}
    outcome = sweep.plain([*alone, COMMAND, "ps"], env=env)
    assert re.findall(r"(\d+) MiB on GPU 0 is listed under pid (\d+)", outcome.stdout) == listed


@pytest.mark.parametrize(("listing", "shown"), [("/dev/null", "0"), (None, "1")])
def test_a_report_numbers_gpus_as_nvidia_smi_does_where_it_can_ask(sweep, listing, shown):
    source = """
        import device, gpuleak
        device.use(1)
        for _ in range(11):
            with gpuleak.run():
                device.alloc(100)
    """
    outcome = sweep(source, env={"STAND_IN_NVML": listing})
    final = outcome.stderr.partition("gpuleak: FAIL")[2]
    assert set(re.findall(r"GPU\s+(\d)\b(?!, 32 MiB: CUDA itself)", final)) == {shown}
    assert outcome.findings("leak")[0]["device"] == 1
    assert outcome.report["out_of_memory"][0]["device"] == 1
