"""Which survivors are orphans, when they are reported, and what --kill-orphans ends."""

import json
import shlex
import signal
import sys

import pytest

from support.background import is_alive, wait_until
from support.paths import COMMAND, preload

MIB = 1 << 20
OPTIONS = ["--run-per-process", "--fail-on-leak", "--grace", "0.3"]

pytestmark = pytest.mark.usefixtures("stand_in", "background")

KILLED_WITH_CHILD = """
    import device, survivor, sys
    device.alloc(16)
    survivor.fork_and_linger(*sys.argv[1:2])
    survivor.die()
"""


def shell(code):
    return ["sh", "-c", f'python() {{ {shlex.quote(sys.executable)} "$@"; }}; {code}']


def test_each_gpu_process_of_a_shell_loop_is_a_run(sweep):
    sweep.write("train.py", "import device, sys; device.alloc(8); sys.exit(int(sys.argv[1]))")
    loop = shell("for code in 0 3 0; do python train.py $code; python -c pass; done")
    outcome = sweep(loop, *OPTIONS)
    assert (outcome.exit_code, outcome.verdicts) == (0, [])
    assert [(run["tool"], run["status"], run["peak_bytes"]) for run in outcome.runs] == [
        ("process", status, 8 * MIB) for status in ("finished", "failed", "finished")
    ]
    without = sweep(loop, "--fail-on-leak")
    assert (without.exit_code, without.runs) == (0, [])


def test_a_process_that_is_a_run_runs_out_of_memory_in_that_run(sweep):
    outcome = sweep("import device; device.alloc(600); device.alloc(600)", *OPTIONS)
    (failure,) = outcome.report["out_of_memory"]
    assert (failure["run"], failure["this_run_bytes"], failure["setup_bytes"]) == (
        "1",
        600 * MIB,
        0,
    )
    assert (outcome.exit_code, outcome.runs[0]["status"]) == (1, "failed")


@pytest.mark.parametrize("bare", [False, True])
def test_reported_while_the_sweep_goes_on(sweep, background, bare):
    sweep.write("train.py", KILLED_WITH_CHILD)
    command = shell("python train.py; python -c 'import survivor; survivor.wait_for(\"go\")'")
    env = {"GPULEAK_OUT": "out", "GPULEAK_GRACE": "0.3", "GPULEAK_FAIL_ON_LEAK": "1"}
    if bare:
        process = background.start(command, {**env, "LD_PRELOAD": preload()})
    else:
        process = background.start([COMMAND, *command], env)
    pid = background.pid_of()
    wait_until(lambda: f"End it with: kill -KILL {pid}" in background.stderr)
    outcome = background.outcome(process)
    wait_until(lambda: (outcome.out / "report.json").exists() and outcome.findings("orphan"))
    assert process.poll() is None
    (sweep.folder / "go").touch()
    assert process.wait(60) == 23
    assert background.stderr.count("gpuleak: orphan: ") == 1


def test_nothing_hides_an_orphan_and_forks_are_one_finding(sweep, background):
    source = """
        import ctypes, os, device, gpuleak, survivor
        for name in "abc":
            with gpuleak.run(name):
                block = device.alloc(16)
                if name == "b" and os.fork() == 0:
                    os.setsid()
                    if os.fork() == 0:
                        os.closerange(0, 1024)
                        ctypes.CDLL(None).clearenv()
                        survivor.fork_and_linger("second")
                        survivor.linger("first")
                    os._exit(0)
                device.free(block)
        survivor.wait_for("first")
    """
    args = ["--api-key", "hunter2", "-c", "login('hunter2')"]
    outcome = sweep(source, "--fail-on-leak", "--grace=0.3", args=args)
    (orphan,) = outcome.report["findings"]
    assert (outcome.exit_code, orphan["bytes"]) == (23, 16 * MIB)
    assert set(orphan["process"]["pids"]) == set(map(background.pid_of, ["first", "second"]))
    assert orphan["runs"] == [outcome.runs[1]["id"]]
    assert orphan["process"]["command"].endswith("program.py --api-key ... -c login('...')")


def test_a_started_program_with_memory_is_its_parents_runs_orphan(sweep, background):
    sweep.write("worker.py", "import device, survivor; device.alloc(12); survivor.linger()")
    source = """
        import subprocess, sys, device, survivor
        device.alloc(2)
        subprocess.Popen([sys.executable, "worker.py"], start_new_session=True)
        survivor.wait_for("survivor")
    """
    outcome = sweep(source, *OPTIONS)
    (orphan,) = outcome.report["findings"]
    assert (outcome.exit_code, orphan["bytes"], orphan["runs"]) == (23, 12 * MIB, ["1"])
    assert orphan["process"]["pid"] == background.pid_of()


def test_helpers_without_memory_and_workers_that_leave_are_not_orphans(sweep, background):
    source = """
        import os, sys, time, device, survivor
        survivor.fork_and_linger("forked-before")
        device.alloc(16)
        if os.fork() == 0:
            os.execv(sys.executable, ["python", "-c", "import survivor; survivor.linger('helper')"])
        survivor.wait_for("helper")
        parent = os.getpid()
        if os.fork() == 0:
            while os.getppid() == parent:
                time.sleep(0.05)
            time.sleep(0.5)
        os._exit(0)
    """
    outcome = sweep(source, *OPTIONS, "--grace", "600", "--kill-orphans")
    assert (outcome.exit_code, outcome.verdicts) == (0, [])
    assert all(is_alive(background.pid_of(name)) for name in ["forked-before", "helper"])


def test_real_data_loader_workers_of_a_killed_run_leave_in_time(sweep):
    source = """
        import multiprocessing, pathlib, time, torch, survivor
        from torch.utils.data import DataLoader
        model = torch.ones(1 << 20)
        loader = DataLoader(
            range(2), num_workers=2, multiprocessing_context="fork", persistent_workers=True
        )
        list(loader)  # A worker that starts after the kill would never notice it.
        for worker in multiprocessing.active_children():  # One that is awake would leave at once.
            threads = pathlib.Path(f"/proc/{worker.pid}/task")
            while not all(") S " in each.read_text() for each in threads.glob("*/stat")):
                time.sleep(0.01)
        survivor.die()
    """
    sweep.write("train.py", source)
    outcome = sweep(shell("LD_LIBRARY_PATH= python train.py; true"), *OPTIONS, "--grace=60")
    assert (outcome.exit_code, [run["status"] for run in outcome.runs]) == (0, ["killed"])
    assert "for 2 processes with memory to end" in outcome.stderr


def test_kills_only_its_own(sweep, background):
    sweep.write("train.py", KILLED_WITH_CHILD)
    ignore = "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN)\n    import device,"
    sweep.write("stubborn.py", KILLED_WITH_CHILD.replace("import device,", ignore))
    shared = {"out": "out", "env": {"GPULEAK_SWEEP": "both"}}
    sweep(shell("python train.py other; true"), *OPTIONS, **shared)
    outcome = sweep(
        shell("python train.py meek; python stubborn.py own; true"),
        *OPTIONS,
        "--kill-orphans",
        **shared,
    )
    pids = [background.pid_of(name) for name in ["other", "meek", "own"]]
    assert (outcome.exit_code, list(map(is_alive, pids))) == (23, [True, False, False])
    ended = {
        each["process"]["pid"]: each["process"]["ended"] for each in outcome.findings("orphan")
    }
    assert ended == dict(zip(pids, [False, True, True], strict=True))


def test_a_later_process_with_the_same_pid_is_spared(sweep, background):
    """The roster names a holder whose pid now belongs to a bystander, which started later."""
    bystander = background.start(["sleep", "600"])
    source = """
        import glob, json, sys, device
        device.alloc(2)
        (path,) = glob.glob("out/*.roster")
        record = next(r for r in map(json.loads, open(path)) if r["type"] == "holds")
        ticks = int(open(f"/proc/{sys.argv[1]}/stat").read().split()[21]) - int(sys.argv[2])
        record["who"] = f"{sys.argv[1]}-{ticks}-{record['who'].split('-')[2]}"
        print(json.dumps(record), file=open(path, "a"))
    """
    outcome = sweep(source, *OPTIONS, "--kill-orphans", args=[bystander.pid, 1], out="out")
    assert (outcome.exit_code, bystander.poll()) == (0, None)
    (sweep.folder / "out").rename(sweep.folder / "first")
    outcome = sweep(source, *OPTIONS, "--kill-orphans", args=[bystander.pid, 0], out="out")
    assert (outcome.exit_code, bystander.poll()) == (23, -signal.SIGTERM)


@pytest.mark.parametrize(("listed", "sizes"), [("os.getpid()", [300 * MIB]), ("", [])])
def test_nvml_has_the_last_word_on_the_amount(sweep, listed, sizes):
    source = f"""
        import os, device, survivor
        device.alloc(16)
        open("nvml", "w").writelines(f"{{pid}} {300 * MIB}\\n" for pid in [{listed}])
        survivor.fork_and_linger()
    """
    outcome = sweep(source, *OPTIONS, env={"STAND_IN_NVML": "nvml"})
    assert [(each["bytes"], each["device"]) for each in outcome.findings("orphan")] == [
        (size, 0) for size in sizes
    ]
    assert "estimate" not in json.dumps(outcome.report["blind_spots"])


def test_cpu_tensors_beside_a_gpu_neither_gate_nor_are_killed(sweep, background):
    sweep.write("gpu.py", "import device; device.alloc(2)")
    sweep.write("cpu.py", "import torch, survivor; data = torch.ones(1 << 20); survivor.linger()")
    wait = "python -c 'import survivor; survivor.wait_for(\"survivor\")'"
    real_driver = "LD_LIBRARY_PATH= python cpu.py"
    outcome = sweep(shell(f"python gpu.py; {real_driver} & {wait}"), *OPTIONS, "--kill-orphans")
    (orphan,) = outcome.report["findings"]
    assert (orphan["memory"], orphan["gates"], orphan["bytes"] // MIB) == ("cpu", False, 4)
    assert (outcome.exit_code, len(outcome.runs), is_alive(background.pid_of())) == (0, 1, True)


def test_an_interrupted_wait_is_no_pass(sweep, background):
    program = background.program(
        "import device, survivor; device.alloc(4); survivor.fork_and_linger()"
    )
    process = background.start([COMMAND, "--out=out", *OPTIONS, "--grace=600", *program])
    wait_until(lambda: "waiting up to 600 s for 1 process" in background.stderr)
    process.terminate()
    assert process.wait(60) == -signal.SIGTERM
    assert "cut short" in background.outcome(process).report["unjudged_because"][0]


@pytest.mark.parametrize(("child", "result"), [("leaves", "pass"), ("stays", "fail")])
def test_bare_preload_judges_the_first_processs_children_once_it_has_ended(
    sweep, background, child, result
):
    source = """
        import os, sys, time, device, survivor
        device.alloc(4)
        parent = os.getpid()
        if os.fork() == 0:
            while os.getppid() == parent:
                time.sleep(0.05)
            survivor.linger() if sys.argv[1] == "stays" else os._exit(0)
    """
    env = {"GPULEAK_RUN_PER_PROCESS": "1", "GPULEAK_FAIL_ON_LEAK": "1", "GPULEAK_GRACE": "1.5"}
    outcome = sweep.preloaded(source, args=[child], env=env)
    assert outcome.exit_code == 24
    assert "use the gpuleak command" in " ".join(outcome.stderr.split())
    wait_until(lambda: outcome.report["result"] == result)
