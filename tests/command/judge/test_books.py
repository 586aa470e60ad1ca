"""The driver's figure is reconciled, so memory that no hook sees cannot pass. On the stand-in."""

import os
import textwrap

import pytest

from support.remedies import check_remedy
from support.stand_in import MIB

pytestmark = pytest.mark.usefixtures("stand_in")

PRELUDE = """
import ctypes, os
from ctypes import byref, c_size_t, c_void_p
from device import MIB, alloc, check, cuda, free

def make(function, *arguments):
    made = c_void_p()
    check(getattr(cuda, function)(byref(made), *arguments))
    return made

def unseen(mib):
    return make("stand_in_take", c_size_t(mib * MIB))

def filled_pool(mib):
    pool = make("cuMemPoolCreate", (ctypes.c_int * 22)(1, 0, 1, 0))
    fill(pool, mib)
    return pool

def fill(pool, mib):
    check(cuda.cuMemFreeAsync(alloc(mib, "cuMemAllocFromPoolAsync", pool, None), None))

def capture(*steps):
    check(cuda.cuStreamBeginCapture_v2(stream, 0))
    results = [step() for step in steps]
    graph = c_void_p()
    check(cuda.cuStreamEndCapture(stream, byref(graph)))
    return make("cuGraphInstantiateWithFlags", graph, c_size_t(0)), results[0]

def launch(executable):
    check(cuda.cuGraphLaunch(executable, stream))

stream = make("cuStreamCreate", 1)
"""


def program(body, times=6, before=""):
    return (
        f"{PRELUDE}{before}\ndef train(i):\n    free(alloc(2))\n"
        f"{textwrap.indent(textwrap.dedent(body).strip(), '    ')}\n"
        f"for i in range({times}):\n    train(i)\n"
    )


def in_runs(sweep, body, **keywords):
    return sweep(program(body, **keywords), "--fail-on-leak", "--run-function", "train")


def lines_of(outcome, finding):
    source = (outcome.out.parent / "program.py").read_text().splitlines()
    frames = [frame for frame in finding["allocated_at"] if frame["file"].endswith("program.py")]
    return " ".join(source[frame["line"] - 1] for frame in frames)


def test_the_parts_add_up_to_the_drivers_figure(sweep):
    outcome = sweep(PRELUDE + "alloc(100); alloc(1.5); unseen(40); print(cuda.stand_in_figure(0))")
    (books,) = outcome.report["books"]
    assert books["reconciled"]
    assert books["bytes"] == int(outcome.stdout) == sum(books["parts"].values())
    assert books["parts"]["allocations"] == 101.5 * MIB
    assert 72 * MIB <= books["parts"]["remainder"] <= 74 * MIB
    assert "GPU 0, 176 MiB: other allocations 102 MiB" in outcome.stderr


def test_a_locality_domain_is_memory_of_its_gpu(sweep):
    second_domain_of_second_gpu = "(ctypes.c_int * 8)(1, 0, 6, 0x0101)"
    body = f"make('cuMemCreate', c_size_t(32 * MIB), {second_domain_of_second_gpu}, c_size_t(0))"
    (leak,) = in_runs(sweep, body).findings("leak")
    assert (leak["memory"], leak["device"], leak["bytes_per_run"]) == ("device", 1, 32 * MIB)


def test_a_leak_by_an_unknown_route_fails(sweep):
    outcome = in_runs(sweep, "unseen(64)")
    (leak,) = outcome.findings("leak")
    assert outcome.exit_code == 23
    assert (leak["bytes_per_run"], leak["allocated_at"]) == (64 * MIB, [])
    assert leak["exhausts_at_run"] == pytest.approx(16, abs=1)
    assert "RTLD_DEEPBIND" in leak["advice"]


def test_the_same_with_no_runs_is_also_warned_of(sweep):
    outcome = sweep(program("unseen(4)", times=150), "--fail-on-leak")
    (leak,) = outcome.findings("leak")
    assert outcome.exit_code == 23 and leak["within_run"]
    assert leak["bytes"] == pytest.approx(600 * MIB, rel=0.1)
    assert outcome.stderr.count("gpuleak: leak:") == 1


@pytest.mark.parametrize("times", [3300, 4000, 4400])
def test_the_books_see_a_leak_in_the_last_fifth_of_the_work(sweep, times):
    body = f"i >= {times * 4 // 5} and i % 10 == 0 and unseen(4)"
    assert sweep(program(body, times=times), "--fail-on-leak").exit_code == 23


def test_a_family_of_hooks_that_is_switched_off(sweep):
    """libc's own dlsym gives the driver's functions, as it does to a library with RTLD_DEEPBIND."""
    before = textwrap.dedent("""
        look_up = ctypes.CDLL("libc.so.6").dlvsym
        look_up.restype = c_void_p
        real_dlsym = look_up(c_void_p(ctypes.CDLL("libdl.so.2")._handle), b"dlsym", b"GLIBC_2.2.5")
        real_dlsym = ctypes.CFUNCTYPE(c_void_p, c_void_p, ctypes.c_char_p)(real_dlsym)
        signature = ctypes.CFUNCTYPE(ctypes.c_int, c_void_p, c_size_t, c_void_p)
        cuda.cuMemAllocAsync = signature(real_dlsym(cuda._handle, b"cuMemAllocAsync"))
    """)
    (leak,) = in_runs(sweep, "alloc(32, 'cuMemAllocAsync', None)", before=before).findings("leak")
    assert (leak["bytes_per_run"], leak["allocated_at"]) == (32 * MIB, [])


@pytest.mark.parametrize(
    "body",
    [
        "unseen(8)",
        "unseen(300 if i == 3 else 0)",
        "check(cuda.stand_in_give_back(unseen(64 * i)))",
        "fill(pool, 64 * (i + 1))",
        "capture(lambda: alloc(64, 'cuMemAllocAsync', stream))",
    ],
)
def test_no_alarm(sweep, body):
    outcome = in_runs(sweep, body, before="pool = filled_pool(1)")
    assert outcome.exit_code == 0 and outcome.verdicts == []


def test_rounding_by_the_driver_is_no_second_leak(sweep):
    (leak,) = in_runs(sweep, "for _ in range(60): alloc(1.125)").findings("leak")
    assert leak["bytes_per_run"] == 67.5 * MIB


def test_code_that_loads_on_first_use_is_no_leak(sweep):
    source = PRELUDE + "for _ in range(3): free(alloc(2)); unseen(10)\n" * 24
    assert sweep(source, "--fail-on-leak").exit_code == 0


def test_two_runs_that_rise_are_not_a_pass(sweep):
    assert in_runs(sweep, "unseen(128)", times=2).exit_code in (23, 24)  # Time takes books too.


@pytest.mark.parametrize(
    ("body", "name", "destroy"),
    [
        ("made = [make('cuModuleLoadData', b'67108864')]", "CUDA modules", "cuModuleUnload"),
        ("made = [filled_pool(64)]", "CUDA memory pools", "cuMemPoolDestroy"),
        (
            "made = [make('cuStreamCreate', 1) for _ in range(117)]",
            "CUDA streams",
            "cuStreamDestroy_v2",
        ),
    ],
)
def test_objects_name_their_line(sweep, body, name, destroy):
    repaired = in_runs(sweep, f"{body}\nprint(len(made))\nlist(map(cuda.{destroy}, made))")
    outcome = in_runs(sweep, f"{body}\nprint(len(made))")
    check_remedy("Streams, modules", outcome, repaired)
    (leak,) = outcome.findings("leak")
    assert leak["held_by"] == ["native", name] and body in lines_of(outcome, leak)
    assert leak["bytes_per_run"] == pytest.approx(64 * MIB, rel=0.02)
    assert outcome.report["books"][0]["parts"]["cuda_objects"] >= 320 * MIB


def test_each_kind_of_object_has_a_fingerprint_of_its_own(sweep):
    bodies = (
        "make('cuModuleLoadData', b'67108864')",
        "for _ in range(99): make('cuStreamCreate', 1)",
    )
    assert len({in_runs(sweep, body).findings("leak")[0]["fingerprint"] for body in bodies}) == 2


def test_a_stream_is_not_blamed_for_more_than_it_can_take(sweep):
    (leak,) = in_runs(sweep, "make('cuStreamCreate', 1); unseen(64)").findings("leak")
    assert leak["allocated_at"] == []


def test_a_graph_allocates_when_it_is_launched(sweep):
    outcome = in_runs(
        sweep,
        """
        executable, _ = capture(lambda: alloc(16, 'cuMemAllocAsync', stream))
        launch(executable)
        launch(executable)
        """,
    )
    (leak,) = outcome.findings("leak")
    assert leak["bytes_per_run"] == 16 * MIB and "capture(lambda" in lines_of(outcome, leak)


@pytest.mark.parametrize(
    ("freeing", "exit_code"),
    [
        ("launch(capture(lambda: cuda.cuMemFreeAsync(address, stream))[0])", 0),
        ("capture(lambda: cuda.cuMemFreeAsync(address, stream))", 23),
        ("free(address)", 0),
    ],
)
def test_a_graph_frees_when_it_is_launched(sweep, freeing, exit_code):
    allocating = "executable, address = capture(lambda: alloc(16, 'cuMemAllocAsync', stream))"
    assert in_runs(sweep, f"{allocating}\nlaunch(executable)\n{freeing}").exit_code == exit_code


@pytest.mark.parametrize(("replays", "exit_code"), [(1000, 0), (0, 23)])
def test_launches_are_work_that_shows_a_cache_to_be_full(sweep, replays, exit_code):
    source = PRELUDE + textwrap.dedent(f"""
        def forward():
            free(alloc(1))
            return alloc(8)
        kept = [forward() for _ in range(12)]
        executable, _ = capture(int)
        for _ in range({replays}):
            launch(executable)
    """)
    assert sweep(source, "--fail-on-leak").exit_code == exit_code


def test_another_process_on_the_gpu_is_not_ours(sweep):
    sweep.env["STAND_IN_NVML"] = sweep.folder / "others"
    body = f"open('others', 'w').write(f'{os.getpid()} {{(i + 1) * 100 * MIB}}')"
    outcome = in_runs(sweep, body)
    assert outcome.exit_code == 0 and outcome.report["books"][0]["bytes"] < 40 * MIB


def test_without_the_drivers_figure_that_is_said(sweep):
    sweep.env["STAND_IN_NVML_HOST_PIDS"] = "1"
    outcome = in_runs(sweep, "unseen(64)", before="alloc(8)")
    assert outcome.exit_code == 24 and not outcome.report["books"][0]["reconciled"]
    assert any("--pid=host" in text for text in outcome.report["unjudged_because"])
    assert "GPU 0, at least" in outcome.stderr


def test_time_brings_on_the_books_where_no_hook_does(sweep):
    source = PRELUDE + textwrap.dedent("""
        import threading, time
        threading.Thread(target=time.sleep, args=[60], daemon=True).start()
        alloc(8)
        for _ in range(100):
            unseen(4)
            time.sleep(0.04)
    """)
    assert sweep(source, "--fail-on-leak").exit_code == 23
