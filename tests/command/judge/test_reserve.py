"""Reserve is accused only where something holds it. A tiny array library stands on the stand-in."""

import textwrap

import pytest

from support.paths import built
from support.stand_in import MIB

pytestmark = pytest.mark.usefixtures("stand_in")

LIBRARY = """
import ctypes, itertools, sys, _gpuleak
from ctypes import byref, c_size_t, c_void_p
from device import MIB, alloc, check, cuda, free
from gpuleak._holders import readers

host_cache, idle = ctypes.CDLL(sys.argv[1]), []
host_cache.pin.restype = c_size_t
addresses = itertools.count(1 << 40, 1 << 30)

class Array:
    def __init__(self, address, mib):
        self.address, self.size = address, mib * MIB

class Pinned(Array):
    def __init__(self, mib):
        fitting = [block for block in idle if block[1] == mib]
        block = fitting[0] if fitting else (host_cache.pin(c_size_t(mib * MIB)), mib)
        idle[:] = [other for other in idle if other != block]
        super().__init__(*block)

    def __del__(self):
        idle.append((self.address, self.size // MIB))

def array(address, mib):
    _gpuleak.array_allocated(address, mib * MIB, 0)
    return Array(address, mib)

def segment(mib):
    handle, address = c_void_p(), next(addresses)
    _gpuleak.filling_pool(True)
    check(cuda.cuMemCreate(byref(handle), c_size_t(mib * MIB), (ctypes.c_int * 8)(1, 0, 1), 0))
    _gpuleak.filling_pool(False)
    check(cuda.cuMemMap(c_size_t(address), c_size_t(mib * MIB), c_size_t(0), handle, 0))
    return address

def read(_, thing):
    return [readers.Extent(thing.address, thing.size, "cuda:0")]

readers.READERS.append(("__main__", "Array", lambda cls: readers.ClassReader(cls, read)))
kept = []
"""


def run(sweep, body, *, times=6, hint=("--run-function", "train"), ending=""):
    body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    source = f"{LIBRARY}\ndef train(i):\n    free(alloc(2))\n{body}\n"
    source += f"for i in range({times}):\n    train(i)\n{ending}"
    libraries = [built(f"tests/preload/stack/lib{name}_cuda.so") for name in ("torch", "c10")]
    return sweep(source, "--fail-on-leak", *hint, args=libraries)


@pytest.mark.parametrize("ending", ["", "kept.clear()"])
def test_pinned_blocks_with_a_holder_leak(sweep, ending):
    (leak,) = run(sweep, "kept.append(Pinned(8))", ending=ending).findings("leak")
    assert (leak["memory"], leak["bytes_per_run"]) == ("pinned", 8 * MIB)
    assert leak["held_by"][0] == "__main__.kept" and "non_blocking" in leak["advice"]


def test_the_same_with_no_runs(sweep):
    (leak,) = run(sweep, "kept.append(Pinned(2))", times=100, hint=()).findings("leak")
    assert leak["memory"] == "pinned" and leak["held_by"][0] == "__main__.kept"


@pytest.mark.parametrize("hint", [("--run-function", "train"), ()])
@pytest.mark.parametrize("body", ["Pinned(2 + i)", "kept[:] = [Pinned(2 + i) for _ in range(2)]"])
def test_idle_pinned_blocks_are_cache(sweep, body, hint):
    outcome = run(sweep, body, times=12 if hint else 60, hint=hint)
    assert outcome.exit_code == 0
    assert "kept" in body or not any(run["outlived"] for run in outcome.runs)


def test_a_pool_with_its_own_allocator_is_counted_once(sweep):
    body = """
        allocator = ctypes.CFUNCTYPE(c_size_t)(lambda: alloc(32).value)
        ctypes.CDLL(sys.argv[2]).allocate_with(allocator)
        kept.append(array(next(addresses), 32))
    """
    (leak,) = run(sweep, body).findings("leak")
    assert leak["bytes_per_run"] == 32 * MIB and leak["held_by"][0] == "__main__.kept"


def test_a_holder_is_told_what_it_pins(sweep):
    ending = "_gpuleak.array_allocated(0, 512 * MIB, 0)\nimport gpuleak\nwith gpuleak.run(): pass"
    outcome = run(sweep, "kept.append(array(segment(128), 2))", ending=ending)
    assert outcome.findings("leak")[0]["pins_bytes"] == 768 * MIB
    (event,) = outcome.report["out_of_memory"]
    assert event["advice"].startswith("12 MiB in `__main__.kept[*]` pins 768 MiB of segments.")


def test_growing_reserve_does_not_excuse_a_buffer_that_grows(sweep):
    body = """
        if i % 8 == 0:
            segment(2 + i)
        new = array(next(addresses), 1 + i)
        if kept:
            _gpuleak.array_freed(kept.pop().address)
        kept.append(new)
    """
    assert run(sweep, body, times=80, hint=()).exit_code == 23


def test_a_global_that_the_program_emptied_is_no_leak(sweep):
    ending = "while kept: _gpuleak.array_freed(kept.pop().address)\nfree(alloc(2))"
    outcome = run(sweep, "kept.append(array(next(addresses), 8))", times=40, hint=(), ending=ending)
    assert outcome.exit_code == 0
