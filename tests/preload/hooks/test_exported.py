"""A descriptor keeps the memory that was exported to it, on the stand-in and on a GPU alike."""

import textwrap

import pytest

from support.stand_in import MIB

PRELUDE = """
import ctypes, os
from ctypes import byref, c_int, c_size_t, c_void_p

cuda = ctypes.CDLL("libcuda.so.1")
context, kept = c_void_p(), []
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
assert cuda.cuCtxSetCurrent(context) == 0

def create():
    handle, exportable_on_device = c_void_p(), (c_int * 8)(1, 1, 1, 0)
    size, flags = c_size_t(64 << 20), c_size_t(0)
    assert cuda.cuMemCreate(byref(handle), size, exportable_on_device, flags) == 0
    return handle

def export(handle):
    number = c_int()
    assert cuda.cuMemExportToShareableHandle(byref(number), handle, 1, c_size_t(0)) == 0
    return number.value

def release(handle):
    assert cuda.cuMemRelease(handle) == 0
"""


@pytest.fixture(params=["stand-in", pytest.param("GPU", marks=pytest.mark.gpu)])
def run(request, sweep):
    if request.param == "stand-in":
        request.getfixturevalue("stand_in")

    def run(body, times=6, hint=("--run-function", "train")):
        body = textwrap.indent(f"handle = create()\n{body}", "    ")
        source = f"{PRELUDE}\ndef train():\n{body}\nfor _ in range({times}):\n    train()\n"
        return sweep(source, "--fail-on-leak", *hint)

    return run


@pytest.mark.parametrize(
    "body",
    [
        "export(handle); release(handle)",
        "first, second = export(handle), export(handle); release(handle); os.close(second)",
    ],
)
def test_an_open_descriptor_leaks(run, body):
    outcome = run(body)
    (leak,) = outcome.findings("leak")
    assert leak["bytes_per_run"] == 64 * MIB
    assert "create" in {frame["function"] for frame in leak["allocated_at"]}
    books = [record for record in outcome.records if record["type"] == "books"]
    remainders = [entry["driver"] - entry["accounted"] for entry in books]
    del remainders[0]  # It is from within cuMemCreate, when NVML may not yet charge the handle.
    assert max(remainders) - min(remainders) < 16 * MIB  # So it hides no other leak there.


def test_the_same_with_no_runs(run):
    assert run("export(handle); release(handle)", 100, ()).exit_code == 23


@pytest.mark.parametrize(("times", "hint"), [(6, ("--run-function", "train")), (100, ())])
@pytest.mark.parametrize(
    "body",
    [
        "os.close(export(handle)); release(handle)",
        "number = export(handle); release(handle); os.close(number)",
        "number = export(handle); release(handle); os.close(number); kept.append(open(__file__))",
        "os.close(export(handle)); other = create(); number = export(other)\n"
        "release(handle); release(other); os.close(number)",
    ],
    ids=["closed first", "closed last", "number reused", "number reused by an export"],
)
def test_a_closed_descriptor_keeps_nothing(run, body, times, hint):
    outcome = run(body, times, hint)
    assert outcome.exit_code == 0 and outcome.verdicts == []
