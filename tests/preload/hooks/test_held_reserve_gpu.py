"""Reserve that PyTorch cannot give back, and the whole device's figure, on a real GPU."""

import ctypes
import os
import re
import subprocess
import textwrap
from pathlib import Path

import pytest

from support.stand_in import MIB

pytestmark = pytest.mark.gpu

PRELUDE = """
import ctypes, torch

rows = torch.ones(32 << 20, device="cuda")
weights = torch.ones(1, device="cuda", requires_grad=True)
stream = torch.cuda.Stream()
kept = []

class Spacious(torch.autograd.Function):
    forward = staticmethod(lambda _, x: x + 0)
    backward = staticmethod(lambda _, gradient: gradient * (rows * 2)[0])

def capture(work=lambda: rows.copy_(rows * 2), pool=None, make=torch._C._CUDAGraph):
    graph = make()  # The base class, whose methods go straight to C++.
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        graph.capture_begin(pool=pool, capture_error_mode="global")
        work()
        graph.capture_end()
    graph.replay()
    return graph
"""


def run(sweep, body, before="", **keywords):
    source = f"{PRELUDE}\n{textwrap.dedent(before)}\ndef train(i):\n    torch.zeros_like(rows)\n"
    source += f"    {body}\nfor i in range(6):\n    train(i)\n"
    return sweep(source, "--fail-on-leak", "--run-function", "train", **keywords)


SWITCH_OFF = "torch.cuda.memory.caching_allocator_enable(False)"


def test_tensors_leak_with_the_cache_switched_off(sweep):
    (leak,) = run(sweep, "kept.append(rows * 2)", SWITCH_OFF).findings("leak")
    assert leak["bytes_per_run"] == 128 * MIB and "kept" in "".join(leak["held_by"])


@pytest.mark.parametrize(
    ("body", "allocator"),
    [
        ("capture()", ""),
        ("capture()", "expandable_segments:True"),
        ("capture(lambda: torch.autograd.grad(Spacious.apply(weights), weights))", ""),
        ("capture(make=torch.cuda.CUDAGraph)", ""),
    ],
    ids=["plain", "expandable", "backward", "followed by the agent"],
)
def test_a_kept_graph_holds_its_pool(sweep, body, allocator):
    outcome = run(sweep, f"kept.append({body})", env={"PYTORCH_CUDA_ALLOC_CONF": allocator})
    (leak,) = outcome.findings("leak")
    assert leak["bytes_per_run"] == pytest.approx(128 * MIB, rel=0.1)


@pytest.mark.parametrize(
    ("body", "before"),
    [
        ("rows * 2", SWITCH_OFF),
        ("capture()", ""),
        ("kept.append(capture()); kept[-1].reset()", ""),
        ("kept.append(capture(pool=pool))", "pool = torch.cuda.graph_pool_handle()"),
        ("torch.ones((i + 2) << 25, device='cuda')", ""),
    ],
    ids=["no cache", "graph dropped", "graph reset", "pool shared", "cache grows"],
)
def test_no_alarm(sweep, body, before):
    assert run(sweep, body, before).exit_code == 0


@pytest.mark.skipif("PYTEST_XDIST_WORKER" in os.environ, reason="measures the whole GPU")
@pytest.mark.parametrize("source", ["NVML", "driver"])
def test_the_devices_figure_where_nvml_lists_no_process(sweep, source):
    """Each capture makes objects and segments, so books are taken in the middle of some."""
    ctypes.CDLL("libnvidia-ml.so.1")
    real = re.findall(r"/\S*libnvidia-ml\.so\S*", Path("/proc/self/maps").read_text())[0]
    build = ["cc", "-shared", "-fPIC", f'-DREAL="{real}"', f"-DSTARTS={int(source == 'NVML')}"]
    hiding = Path(__file__).with_name("hiding_nvml.c")
    subprocess.check_call([*build, hiding, "-ldl", "-o", sweep.folder / "libnvidia-ml.so.1"])
    before = """
        from ctypes import byref, c_size_t, c_void_p
        look_up = ctypes.CDLL("libc.so.6").dlvsym
        look_up.restype = c_void_p
        unhooked = look_up(c_void_p(ctypes.CDLL("libdl.so.2")._handle), b"dlsym", b"GLIBC_2.2.5")
        unhooked = ctypes.CFUNCTYPE(c_void_p, c_void_p, ctypes.c_char_p)(unhooked)
        allocate = unhooked(ctypes.CDLL("libcuda.so.1")._handle, b"cuMemAlloc_v2")
        allocate = ctypes.CFUNCTYPE(ctypes.c_int, c_void_p, c_size_t)(allocate)
    """
    body = "allocate(byref(c_void_p()), 1 << 30); capture(lambda: [rows * 2 for _ in range(8)])"
    folders = [sweep.folder, os.environ.get("LD_LIBRARY_PATH")]
    env = {"LD_LIBRARY_PATH": os.pathsep.join(map(str, filter(None, folders)))}
    outcome = run(sweep, body, before, env=env)
    books = [record for record in outcome.records if record["type"] == "books"]
    assert len(outcome.runs) == 6 and all(entry["driver"] < 0 for entry in books)
    unseen = [e["device_used"] - e["accounted"] for e in books if e.get("device_used")]
    assert unseen[-1] - unseen[0] == pytest.approx(6 << 30, rel=0.1)
