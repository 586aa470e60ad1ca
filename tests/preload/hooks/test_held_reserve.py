"""Reserve that PyTorch's allocator cannot give back is judged. On the stand-in: see allocator.c."""

import textwrap

import pytest

from support.paths import built
from support.stand_in import MIB

pytestmark = pytest.mark.usefixtures("stand_in")

PRELUDE = """
import ctypes, itertools, sys, threading
from ctypes import c_size_t, c_void_p
from device import MIB, alloc, free, use
import _gpuleak

torch = ctypes.CDLL(sys.argv[1])
torch.cached.restype = torch.uncached.restype = c_void_p
addresses = itertools.count(1 << 40, 1 << 32)
kept = []

def uncached(mib):
    return c_void_p(torch.uncached(mib * MIB))

def tensor(mib, segment=None):
    return c_void_p(torch.cached((segment or mib) * MIB, mib * MIB)), mib

def expanded(mib, pages):
    address = c_void_p(next(addresses))
    torch.expand(address, 16 * MIB, pages, mib * MIB)
    return address, mib

def drop(made):
    torch.free_tensor(made[0], c_size_t(made[1] * MIB))

def capture(work, pool, ends=(torch.capture_end,)):
    graph = (c_size_t * 2)()
    kept.append(graph)
    torch.capture_begin(graph, pool + 1)
    work()
    for end in ends:
        end(graph)
    return graph

def temporary():
    drop(tensor(32))

def elsewhere(work):
    thread = threading.Thread(target=lambda: (use(), work()))
    thread.start()
    thread.join()
"""


def run(sweep, body, times=6, hint=("--run-function", "train"), **keywords):
    body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    source = f"{PRELUDE}\ndef train(i):\n    free(alloc(2))\n{body}\n"
    source += f"for i in range({times}):\n    train(i)\n"
    library = built("tests/preload/hooks/libc10_cuda.so")
    return sweep(source, "--fail-on-leak", *hint, args=[library], **keywords)


def live_bytes(outcome, role):
    """Of one role, by the journal, when the program ended."""
    sites = {r["id"] for r in outcome.records if r["type"] == "site" and r["role"] == role}
    rows = [r["values"] for r in outcome.records if r["type"] == "changes"]
    return sum(row[at + 3] for row in rows for at in range(0, len(row), 4) if row[at + 1] in sites)


@pytest.mark.parametrize(
    "body",
    ["uncached(32)", "temporary(); uncached(32)", "elsewhere(lambda: uncached(32))"],
    ids=["alone", "beside the cache", "on threads"],
)
def test_blocks_that_the_allocator_never_reports_leak(sweep, body):
    outcome = run(sweep, body)
    (leak,) = outcome.findings("leak")
    assert leak["bytes_per_run"] == 32 * MIB and leak["allocated_at"]
    assert live_bytes(outcome, "block") == 6 * 32 * MIB


@pytest.mark.parametrize(
    "body",
    [
        "free(uncached(32))",
        "temporary()",
        "elsewhere(temporary)",
        "drop(expanded(32, 2))",
        "torch.graph_reset(capture(temporary, i))",
        "torch.graph_destroy(capture(temporary, i))",
        "capture(int if i else temporary, 0)",
        "capture(lambda: elsewhere(temporary), i)",
        "capture(lambda: (temporary(), _gpuleak.claim_capture()), i)",
        "kept.append((c_size_t * 2)()); torch.capture_begin(kept[-1], i); temporary()",
    ],
)
def test_no_alarm(sweep, body):
    outcome = run(sweep, body)
    assert outcome.exit_code == 0 and not outcome.findings("leak")


@pytest.mark.parametrize(
    "body",
    [
        "capture(temporary, i)",
        "capture(lambda: drop(expanded(20, 2)), i)",
        "made = []; capture(lambda: made.append(expanded(20, 2)), i); drop(made[0])",
        "capture(temporary, i, [torch.capture_end_pre])",
        "capture(temporary, i, [torch.capture_end_pre, torch.capture_end])",
    ],
    ids=["segment", "expandable segment", "output dropped later", "split end", "both ends"],
)
def test_a_kept_graph_holds_its_pool(sweep, body):
    outcome = run(sweep, body)
    (leak,) = outcome.findings("leak")
    assert leak["bytes_per_run"] == 32 * MIB
    assert "capture" in {frame["function"] for frame in leak["allocated_at"]}
    assert live_bytes(outcome, "held") == 6 * 32 * MIB


def test_the_same_with_no_runs(sweep):
    assert run(sweep, "capture(lambda: drop(tensor(8)), i)", 100, ()).exit_code == 23


def test_a_tensor_in_the_pool_is_counted_once(sweep):
    outcome = run(sweep, "capture(lambda: expanded(20, 2), i)")
    assert live_bytes(outcome, "held") == 6 * 12 * MIB
    assert live_bytes(outcome, "tensor") == 6 * 20 * MIB


@pytest.mark.parametrize(("ending", "mib"), [("", 192), ("torch.graph_reset(kept[i])", 0)])
def test_a_shared_pool_lasts_as_long_as_any_of_its_graphs(sweep, ending, mib):
    body = f"""
        capture(temporary, 0)
        if i: torch.graph_reset(kept[i - 1])
        if i == 5: {ending or "pass"}
    """
    assert live_bytes(run(sweep, body), "held") == mib * MIB


def test_a_capture_whose_beginning_is_not_hooked_is_no_pass(sweep):
    outcome = run(sweep, "torch.capture_end((c_size_t * 2)())")
    assert outcome.exit_code == 24
    assert any("graph's pool is not watched" in text for text in outcome.report["blind_spots"])


NEW, OLD, ON = "PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True"


@pytest.mark.parametrize(
    ("work", "settings", "advised"),
    [
        ("tensor(512)", {}, f"{OLD}={ON}"),
        ("tensor(512)", {NEW: "max_split_size_mb:64"}, f"{NEW}=max_split_size_mb:64,{ON}"),
        (
            "tensor(512)",
            {NEW: "unread:1", OLD: "expandable_segments:False, roundup_power2_divisions:[8:1,>:2]"},
            f"{OLD}='roundup_power2_divisions:[8:1,>:2],{ON}'",
        ),
        ("tensor(512)", {NEW: ON}, f"{OLD}={ON}"),
        ("expanded(512, 32)", {}, ""),
    ],
    ids=["no settings", "new variable", "both variables", "asked for in vain", "on already"],
)
def test_advice_on_expandable_segments_keeps_the_jobs_settings(sweep, work, settings, advised):
    body = f"""
        import os
        os.environ.update({settings})
        drop({work})
        _gpuleak.array_allocated(0, 256 * MIB, 0)
    """
    (event,) = run(sweep, body, times=1, env={NEW: "", OLD: ""}).report["out_of_memory"]
    assert "pieces that are too small" in event["advice"]
    assert event["advice"].partition("export ")[2] == advised
