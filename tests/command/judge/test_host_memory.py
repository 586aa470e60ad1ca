"""Host memory that is not tensors is pointed out when it keeps rising, and never judged."""

import re

import pytest

JOB = """
import contextlib, ctypes, sys, device, gpuleak
how, kept = sys.argv[1], []
for step in range(12):
    with gpuleak.run() if sys.argv[2] == "runs" else contextlib.nullcontext():
        for _ in range(8):
            device.free(device.alloc(2))
        if how != "loads" or step < 4:
            kept.append(bytearray(b"x") * ((60 if how == "loads" else 20) << 20))
        if how == "pins":
            address = ctypes.byref(ctypes.c_char.from_buffer(kept[-1]))
            device.check(device.cuda.cuMemHostRegister_v2(address, ctypes.c_size_t(20 << 20), 0))
"""


def remarks(outcome):
    return [text for text in outcome.report["blind_spots"] if "host profiler" in text]


@pytest.mark.parametrize("shape", ["runs", "loop"])
def test_a_steady_rise_is_measured_and_still_passes(sweep, stand_in, shape):
    outcome = sweep(JOB, "--fail-on-leak", args=["leaks", shape])
    assert (outcome.exit_code, outcome.verdicts) == (0, []), outcome
    (remark,) = remarks(outcome)
    assert 200 <= float(re.search(r"by ([\d.]+) MiB", remark)[1]) <= 240
    assert "Host memory that is not tensors" in outcome.stderr


@pytest.mark.parametrize("shape", ["runs", "loop"])
def test_data_that_is_loaded_at_the_start_is_no_rise(sweep, stand_in, shape):
    assert remarks(sweep(JOB, args=["loads", shape])) == []


def test_memory_that_gpuleak_follows_is_not_counted_again(sweep, stand_in):
    outcome = sweep(JOB, args=["pins", "runs"])
    assert [leak["memory"] for leak in outcome.findings("leak")] == ["pinned"]
    assert remarks(outcome) == []
