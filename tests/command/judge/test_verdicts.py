"""Each verdict's edges, with memory that has no Python holder and so is grouped by its stack."""

import pytest

from support.stand_in import MIB

pytestmark = pytest.mark.usefixtures("stand_in")

SWEEP = """
    import sys, device, gpuleak
    runs, window, size = int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
    blocks = []
    for _ in range(runs):
        with gpuleak.run():
            blocks.append(device.alloc(size))
            device.free(device.alloc(2))
            if len(blocks) > window:
                device.free(blocks.pop(0))
"""


@pytest.mark.parametrize(
    ("runs", "window", "size", "verdicts", "exit_code"),
    [
        (6, 0, 4, [], 0),
        (6, 1, 4, ["late"], 0),
        (8, 3, 4, ["kept"], 0),
        (3, 99, 4, ["leak"], 23),
        (6, 5, 4, ["leak"], 23),  # Still rising in the later half.
        (40, 10, 4, ["kept"], 0),
        (40, 11, 4, ["kept"], 0),  # It has levelled off, however many runs it holds.
        (2, 99, 4, ["kept"], 24),
        (2, 0, 4, [], 0),
        (6, 99, 0.1, [], 0),
        (30, 99, 0.1, ["leak"], 23),  # The tolerance applies to the whole, not to each run.
    ],
)
def test_verdict(sweep, runs, window, size, verdicts, exit_code):
    outcome = sweep(SWEEP, "--fail-on-leak", args=[runs, window, size])
    assert (outcome.verdicts, outcome.exit_code) == (verdicts, exit_code)


def test_letting_go_of_a_trifle_does_not_excuse_the_rest(sweep):
    source = """
        import device, gpuleak
        blocks = []
        for run in range(3):
            with gpuleak.run():
                blocks += [device.alloc(size) for size in (4, 0.001)]
                if run:
                    device.free(blocks.pop(-3))
        list(map(device.free, blocks))
    """
    assert sweep(source, "--fail-on-leak").exit_code == 23


def test_a_stored_sweep_can_be_judged_with_another_tolerance(sweep):
    out = sweep(SWEEP, args=[6, 99, 4]).out
    judged = sweep.gpuleak("report", "--fail-on-leak", "--tolerance", "64 MiB", out, out=out)
    assert (judged.exit_code, judged.verdicts) == (0, [])


def test_a_fingerprint_survives_new_lines_and_another_folder(sweep):
    first = sweep(SWEEP, args=[4, 99, 4])
    moved = sweep(sweep.write("elsewhere/program.py", "    pass\n" + SWEEP), args=[5, 99, 3])
    (before,), (after,) = first.findings("leak"), moved.findings("leak")
    assert before["allocated_at"] != after["allocated_at"]
    assert before["fingerprint"] == after["fingerprint"]


FILLING = """
    import sys, device, gpuleak
    device.alloc(24)
    last = None
    for n in range(int(sys.argv[2])):
        try:
            with gpuleak.run():
                block = device.alloc(300 if sys.argv[1] == "leak" else 600)
                if last and sys.argv[1] == "late":
                    device.free(last)
                last = block
        except MemoryError:
            if sys.argv[1] == "late":
                device.free(last)
                last = None
"""


def test_runs_after_the_gpu_is_full_do_not_hide_the_trend(sweep):
    outcome = sweep(FILLING, "--fail-on-leak", args=["leak", 23])
    assert (outcome.exit_code, outcome.verdicts) == (23, ["leak"])
    first = outcome.report["out_of_memory"][0]
    parts = ["requested", "earlier_runs", "setup", "this_run", "capacity"]
    assert [first[f"{part}_bytes"] // MIB for part in parts] == [300, 900, 24, 0, 1024]
    assert (first["run"], first["allocated_at"][-1]["line"]) == ("4", 7)
    assert "GPU 0 (1 GiB) had no room for 300 MiB in run 4\n" in outcome.stderr


def test_late_memory_gates_once_it_costs_a_run(sweep):
    outcome = sweep(FILLING, "--fail-on-leak", args=["late", 6])
    assert (outcome.exit_code, outcome.verdicts) == (23, ["late"])


def test_the_forecast_names_the_run_that_will_not_fit(sweep):
    (leak,) = sweep(SWEEP, args=[5, 99, 100]).findings("leak")
    full = sweep(SWEEP, args=[20, 99, 100])
    assert leak["exhausts_at_run"] == int(full.report["out_of_memory"][0]["run"]) == 11
    assert full.exit_code == 1  # The program's own failure comes first.


def test_beside_a_gpu_cpu_tensors_neither_gate_nor_take_the_blame(sweep):
    source = """
        import torch, device, gpuleak
        kept = []
        for _ in range(4):
            with gpuleak.run():
                kept.append(torch.empty(1 << 20))
                device.free(device.alloc(2))
        device.alloc(1000)
        try:
            device.alloc(1000)
        except MemoryError:
            pass
    """
    outcome = sweep(source, "--fail-on-leak")
    assert outcome.exit_code == 0
    (failure,) = outcome.report["out_of_memory"]
    assert [(h["held_by"], h["bytes"]) for h in failure["holders"]] == [(["native"], 1000 * MIB)]
    assert [(f["verdict"], f["memory"]) for f in outcome.report["findings"]] == [("leak", "cpu")]
