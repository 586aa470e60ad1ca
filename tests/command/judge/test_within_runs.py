"""Growth with no runs, and processes that do not reach their end."""

import json
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support.paths import built
from support.stand_in import MIB

HERE = Path(__file__).parent


def service(requests, kib):
    return [built("tests/command/judge/service"), requests, kib]


def losing_line(name):
    lines = (HERE / name).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith("// loses"))


def warnings(outcome):
    return [line for line in outcome.stderr.splitlines() if line.startswith("gpuleak: leak:")]


def test_a_native_service_that_is_stopped_is_reported_at_its_line(sweep, stand_in):
    outcome = sweep(service(400, 1024))
    (leak,) = outcome.report["findings"]
    assert (outcome.exit_code, outcome.report["result"]) == (-signal.SIGTERM, "fail")
    assert (leak["verdict"], leak["within_run"]) == ("leak", True)
    assert leak["allocated_at"][0]["line"] == losing_line("service.c")
    assert leak["bytes"] == pytest.approx(400 * MIB, rel=0.03)
    assert leak["bytes_per_1000_allocations"] > 0
    assert leak["over_time"][-1][1] == pytest.approx(leak["bytes"], rel=0.05)
    assert "cut short" in outcome.stderr
    (warning,) = warnings(outcome)
    assert f"service.c:{losing_line('service.c')}" in warning
    assert "GPU 0 is full in" in warning


def test_a_healthy_service_passes_only_once_it_has_done_enough(sweep, stand_in):
    assert sweep(service(400, 0)).report["result"] == "pass"
    idle = sweep(service(1, 0)).report
    assert idle["result"] == "unjudged"
    assert "cut short" in idle["unjudged_because"][0]


def test_several_processes_give_one_warning(sweep, stand_in):
    outcome = sweep(["sh", "-c", '"$@"; "$@"; "$@"', "sh", *service(200, 1024)])
    assert len(warnings(outcome)) == 1


def test_ten_times_the_work_adds_little_to_the_journal(sweep, stand_in):
    sizes = [
        sum(path.stat().st_size for path in sweep(service(requests, 1)).out.glob("*.jsonl"))
        for requests in (2_000, 20_000)
    ]
    assert sizes[1] < 1.6 * sizes[0]


@pytest.mark.parametrize("by_runs", [False, True], ids=["steps", "runs"])
def test_a_leaking_journal_cut_at_any_line_says_so_and_never_passes(sweep, stand_in, by_runs):
    program = [built("tests/command/watch/leaking_runs"), 8, 2] if by_runs else service(50, 2048)
    (journal,) = sweep(program).out.glob("*.jsonl")
    lines = [line for line in journal.read_text().splitlines(True) if '"type":"exit"' not in line]
    # The leak shows once a second run has kept the first one's memory, or three requests have.
    marks = [
        n for n, line in enumerate(lines) if ('"carry"' if by_runs else '"checkpoint"') in line
    ]
    visible = marks[1 if by_runs else 7]
    folder = sweep.folder / "cut"
    folder.mkdir()
    results = []
    for count in range(1, len(lines) + 1):
        (folder / journal.name).write_text("".join(lines[:count]))
        outcome = sweep.gpuleak("report", folder, out=folder)
        assert "cut short" in outcome.stdout, count
        results.append(outcome.report["result"])
        sweep.outcomes.clear()
    assert "pass" not in results[visible:]
    assert results[-1] == "fail"


THREADS = """
    import threading, device, gpuleak
    together = threading.Barrier(4)
    def work():
        device.use()
        with gpuleak.run():
            device.alloc(4)
            together.wait()
    threads = [threading.Thread(target=work) for _ in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
"""
COROUTINES = """
    import asyncio, device, gpuleak
    @gpuleak.run
    async def trial(mib):
        await asyncio.sleep(0.01 * mib)
        device.alloc(mib)
        await asyncio.sleep(0.1)
        if mib == 5:
            raise ValueError
        return mib
    async def main():
        print(await asyncio.gather(*map(trial, (2, 3, 4, 5)), return_exceptions=True))
    asyncio.run(main())
"""


def test_runs_that_all_overlap_are_compared_too(sweep, stand_in):
    outcome = sweep(THREADS, "--fail-on-leak")
    assert (outcome.exit_code, outcome.findings("leak")[0]["bytes"]) == (23, 16 * MIB)


def test_concurrent_coroutines_are_separate_runs(sweep, stand_in):
    outcome = sweep(COROUTINES)
    assert outcome.stdout == "[2, 3, 4, ValueError()]\n"
    assert [run["outlived"][0]["bytes"] // MIB for run in outcome.runs] == [2, 3, 4, 5]
    assert [run["status"] for run in outcome.runs] == ["finished"] * 3 + ["failed"]


def test_a_process_that_is_still_running_is_judged_as_such(sweep, stand_in):
    source = """
        import os, subprocess, sys, device
        for _ in range(100):
            device.alloc(1)
            device.free(device.alloc(2))
        subprocess.run([sys.argv[1], "report", os.environ["GPULEAK_OUT"]])
        os._exit(0)
    """
    outcome = sweep(source, "--fail-on-leak", args=[built("gpuleak")])
    assert "FAIL, still running" in outcome.stdout
    assert outcome.exit_code == 23


@pytest.mark.parametrize(
    ("rank", "size"), [("LOCAL_RANK", "WORLD_SIZE"), ("PMI_RANK", "PMI_SIZE")], ids=str
)
def test_ranks_with_two_runs_each_are_two_runs_and_no_pass(sweep, stand_in, rank, size):
    script = f'export {size}=2; {rank}=0 "$0" 2 4 & {rank}=1 "$0" 2 4; wait'
    outcome = sweep(["sh", "-c", script, built("tests/command/watch/leaking_runs")])
    assert (len(outcome.runs), outcome.report["result"]) == (2, "unjudged")


@pytest.mark.gpu
def test_on_a_gpu_a_service_built_by_nvcc_is_reported_at_its_line(sweep):
    program = sweep.folder / "service"
    nvcc = shutil.which("nvcc") or pytest.skip("needs nvcc")
    subprocess.run([nvcc, "-g", "-o", program, HERE / "service.cu"], check=True)
    outcome = sweep([program])
    (leak,) = outcome.findings("leak")
    assert (outcome.exit_code, leak["gates"]) == (-signal.SIGTERM, True)
    assert leak["allocated_at"][0]["line"] == losing_line("service.cu")
    assert leak["bytes"] == pytest.approx(500 * MIB, rel=0.03)


FILLING = """
    import os, shutil, sys, time, torch
    limit = 6 << 30
    torch.cuda.set_per_process_memory_fraction(limit / torch.cuda.mem_get_info()[1])
    net = torch.nn.Sequential(torch.nn.Linear(256, 1024), torch.nn.ReLU(), torch.nn.Linear(1024, 2))
    optimizer = torch.optim.Adam(net.cuda().parameters())
    rows = torch.randn(768, 256, device="cuda")
    report, history, warned = os.environ["GPULEAK_OUT"] + "/report.json", [], None
    try:
        while True:
            optimizer.zero_grad()
            net(rows[:32]).square().mean().backward()
            optimizer.step()
            history.append(net(rows).square().mean())
            time.sleep(0.005)
            failed_at = time.time()
            if not warned and os.path.exists(report):
                warned, used = time.time(), torch.cuda.memory_reserved() / limit
                shutil.copy(report, "early.json")
    except torch.OutOfMemoryError:
        print(used, failed_at - warned)
"""


@pytest.mark.gpu
def test_on_a_gpu_the_warning_is_early_and_its_forecast_holds(sweep):
    outcome = sweep(FILLING, "--fail-on-leak")
    used, seconds = map(float, outcome.stdout.split())
    (leak,) = (
        f for f in json.loads((sweep.folder / "early.json").read_text())["findings"] if f["gates"]
    )
    (warning,) = warnings(outcome)
    print(f"used {used:.3f}, forecast {leak['exhausts_in_seconds']} s, really {seconds:.1f} s")
    assert "history" in warning
    assert used < 0.25
    assert leak["bytes_per_step"] == pytest.approx(3 * MIB, rel=0.05)
    assert leak["exhausts_in_seconds"] == pytest.approx(seconds, rel=0.2)
    assert outcome.exit_code == 23
