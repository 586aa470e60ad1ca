"""The books on a real GPU, beside what nvidia-smi says."""

import subprocess
import sys
import textwrap

import pytest

from support.remedies import check_remedy
from support.stand_in import MIB

pytestmark = pytest.mark.gpu

PROGRAM = """
import gc, os, subprocess, sys
import torch
from torch import nn

def shown():
    query = "nvidia-smi --query-compute-apps=pid,used_memory --format=csv,noheader,nounits"
    rows = [row.split(", ") for row in subprocess.getoutput(query).splitlines()]
    return next(int(mib) for pid, mib in rows if int(pid) == os.getpid())

def step(net, x):
    optimizer = torch.optim.SGD(net.parameters(), lr=0.01)
    net(x).float().square().mean().backward()
    optimizer.step()

def captured(pool=None):
    net, x = nn.Linear(256, 256).cuda(), torch.ones(65536, 256, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad():
        net(x)
        with torch.cuda.graph(graph, pool=pool):
            total = net(x).sum()
    graph.replay()
    print("result", total.item())
    return graph

def compiled(i):
    width = 1024 + 64 * i
    net = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width)).cuda()
    fast = torch.compile(net, mode="reduce-overhead", dynamic=False)
    for _ in range(4):
        net.zero_grad()
        step(fast, torch.ones(8192, width, device="cuda"))

def transform(i):
    for n in range(10):
        x = torch.ones(1_000_003 + 2 * (10 * i + n), device="cuda", dtype=torch.cfloat)
        print("result", torch.fft.fft(x)[0].item())

torch.manual_seed(0)
kept = []
{before}

def train(i):
{body}

figures = []
for i in range({runs}):
    train(i)
    if {tidy}:
        gc.collect()
        torch.cuda.empty_cache()
        figures.append(shown())
print("figures", *figures)
"""


def source(body, before="", runs=6, tidy=True):
    body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    return PROGRAM.format(body=body, before=textwrap.dedent(before), runs=runs, tidy=tidy)


def in_runs(sweep, *arguments, **keywords):
    return sweep(source(*arguments, **keywords), "--fail-on-leak", "--run-function", "train")


def assert_agrees(outcome):
    figures = [int(word) * MIB for word in outcome.stdout.partition("figures")[2].split()]
    per_run = (figures[-1] - figures[0]) / (len(figures) - 1)
    # What was held after the first run is left out on both sides.
    timelines = [dict(leak["timeline"]) for leak in outcome.findings("leak")]
    reported = sum(held[max(held)] - held.get(0, 0) for held in timelines) / (len(figures) - 1)
    print(f"per run: nvidia-smi {per_run / MIB:.1f} MiB, gpuleak {reported / MIB:.1f} MiB")
    assert outcome.exit_code == 23
    assert reported == pytest.approx(per_run, rel=0.1)


IN_A_POOL = """
    kept.append(torch.cuda.MemPool())
    with torch.cuda.use_mem_pool(kept[-1]):
        torch.ones(16 << 20, device="cuda")
"""


def test_kept_graphs_hold_their_pools(sweep):
    outcome = in_runs(sweep, "kept.append(captured())")
    assert_agrees(outcome)
    assert "graph_pool_handle" in outcome.findings("leak")[0]["advice"]
    shared = in_runs(sweep, "kept.append(captured(pool))", "pool = torch.cuda.graph_pool_handle()")
    for repaired in (shared, in_runs(sweep, "captured()")):
        check_remedy("Private pools", outcome, repaired, output="result .*")


def test_kept_mem_pools(sweep):
    outcome = in_runs(sweep, IN_A_POOL)
    assert_agrees(outcome)
    assert "`kept`" in outcome.findings("leak")[0]["advice"]


def test_compiled_graphs(sweep):
    outcome = in_runs(sweep, "compiled(i)")
    assert_agrees(outcome)
    assert "torch._dynamo.reset()" in outcome.findings("leak")[0]["advice"]


def test_no_alarm_for_compiled_graphs_with_a_reset(sweep):
    assert in_runs(sweep, "torch._dynamo.reset(); compiled(i)").exit_code == 0


def test_plans(sweep):
    outcome = in_runs(sweep, "transform(i)")
    assert_agrees(outcome)
    line = outcome.findings("leak")[0]["advice"].splitlines()[-1]
    check_remedy("cuFFT plans", outcome, in_runs(sweep, "transform(i)", line), output="result .*")


def test_graphs_that_pile_up_with_no_runs(sweep):
    outcome = sweep(source("kept.append(captured())", runs=30, tidy=False), "--fail-on-leak")
    assert outcome.exit_code == 23 and "kept" in "".join(outcome.findings("leak")[0]["held_by"])


def test_no_alarm_for_a_cache_of_graphs_that_is_full(sweep):
    body = "kept.append(captured()) if i < 8 else kept[i % 8].replay()"
    assert sweep(source(body, runs=1000, tidy=False), "--fail-on-leak").exit_code == 0


def test_a_library_opened_with_deepbind(sweep):
    sweep.write("engine.cu", 'extern "C" void work() { void *p; cudaMalloc(&p, 64 << 20); }')
    command = "nvcc -shared -Xcompiler=-fPIC engine.cu -o e.so"
    subprocess.check_call(command.split(), cwd=sweep.folder)
    before = "import ctypes; engine = ctypes.CDLL('./e.so', os.RTLD_DEEPBIND)"
    outcome = in_runs(sweep, "engine.work(); torch.ones(8)", before)
    assert_agrees(outcome)
    assert outcome.findings("leak")[0]["allocated_at"] == []


@pytest.mark.parametrize("hint", [["--run-function", "train"], []], ids=["runs", "no runs"])
def test_pinned_tensors_have_holders(sweep, hint):
    body = "kept.append(torch.ones(1 << 20, device='cuda').{})\nprint('result', len(kept))"
    outcome, repaired = (
        sweep(source(body.format(copy), runs=40, tidy=False), "--fail-on-leak", *hint)
        for copy in ("to('cpu', non_blocking=True)", "cpu()")
    )
    check_remedy("Pinned tensors", outcome, repaired)
    (leak,) = outcome.findings("leak")
    assert leak["memory"] == "pinned" and "kept" in "".join(leak["held_by"])
    assert leak["bytes"] == pytest.approx(160 * MIB, rel=0.1)


def test_small_tensors_pin_segments(sweep):
    outcome = sweep("""
        import torch
        def take(mib):
            return torch.empty(mib << 20, dtype=torch.uint8, device="cuda")
        torch.cuda.set_per_process_memory_fraction((600 << 20) / torch.cuda.mem_get_info()[1])
        notes, rest = [], []
        for _ in range(4):
            take(128)
            notes.append(take(4))
            rest.append(take(124))
        del rest
        take(256)
    """)
    (event,) = outcome.report["out_of_memory"]
    assert event["holders"][0]["pins_bytes"] == 512 * MIB
    assert "16 MiB in `__main__.notes[*]` pins 512 MiB" in event["advice"]


ARCHITECTURES = """
    import torchvision
    names = '''resnet18 vgg11 densenet121 mobilenet_v3_small efficientnet_b0 convnext_tiny vit_b_32
        swin_t regnet_y_400mf shufflenet_v2_x1_0 squeezenet1_1 mnasnet0_5'''.split()
"""
ENCODER = """
    layer = nn.TransformerEncoderLayer(256, 4, batch_first=True)
    net = nn.TransformerEncoder(layer, 2).cuda().bfloat16()
    def batch(length):
        x = torch.ones(8, length, 256, dtype=torch.bfloat16).pin_memory()
        return x.cuda(non_blocking=True)
"""
HEALTHY = {
    "twelve architectures": (
        "step(torchvision.models.get_model(names[i]).cuda(), torch.ones(4, 3, 224, 224).cuda())",
        ARCHITECTURES,
        12,
    ),
    "300 new lengths": ("step(net, batch(16 + i * 7 % 300))", ENCODER, 300),
    "ever longer inputs": ("step(net, batch(64 + 64 * i))", ENCODER, 60),
}


@pytest.mark.parametrize("hint", [["--run-function", "train"], []], ids=["runs", "no runs"])
@pytest.mark.parametrize("name", HEALTHY)
def test_no_alarm(sweep, name, hint):
    outcome = sweep(source(*HEALTHY[name], tidy=False), "--fail-on-leak", *hint)
    assert outcome.exit_code == 0 and "gpuleak: leak" not in outcome.stderr
    assert outcome.report["books"][0]["reconciled"]
    assert "workspace" not in outcome.stderr


def test_no_alarm_beside_a_process_that_leaks(sweep):
    neighbour = "import torch, sys\nfor n, _ in enumerate(sys.stdin): "
    neighbour += "globals()[f'kept{n}'] = torch.ones(32 << 20).cuda(); print(flush=True)"
    before = f"""
        other = subprocess.Popen([{sys.executable!r}, "-c", {neighbour!r}], stdin=-1, stdout=-1,
                                 env={{**os.environ, "LD_PRELOAD": ""}})
    """
    body = """
        other.stdin.write(b"more\\n"); other.stdin.flush(); assert other.stdout.readline()
        step(nn.Linear(512, 512).cuda(), torch.ones(512, 512).cuda())
    """
    outcome = in_runs(sweep, body, before)
    assert outcome.exit_code == 0 and outcome.report["books"][0]["reconciled"]
