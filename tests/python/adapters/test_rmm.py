"""The real RMM and PyTorch's real pluggable allocator, on the stand-in runtime and on a GPU."""

import importlib.util
import subprocess
import textwrap
from pathlib import Path

import pytest

from support.releases import releases
from support.stand_in import MIB, environment

ON_STAND_IN = "import runtime, rmm; runtime.replace_copies()\n"
POOL = "rmm.reinitialize(pool_allocator=True, initial_pool_size=512 << 20)\n"
TORCH = Path(importlib.util.find_spec("torch").origin).parent
needs_cuda_build = pytest.mark.skipif(
    not (TORCH / "lib/libtorch_cuda.so").exists(), reason="this PyTorch has no CUDA"
)
RELEASES = pytest.mark.parametrize("older", [(), ("rmm-25.12",)], ids=["26.10", "25.12"])


@pytest.fixture(params=["stand-in", pytest.param("gpu", marks=pytest.mark.gpu)])
def run(request, sweep):
    def run_program(program, *older):
        installed = releases(*older, "rmm")["PYTHONPATH"]
        if not all(Path(folder, "rmm").exists() for folder in installed.split(":")):
            pytest.skip("that RMM has no wheel for this Python")
        env = {} if request.param == "gpu" else environment()
        folders = [installed, env.get("PYTHONPATH")]
        env["PYTHONPATH"] = ":".join(filter(None, folders))
        prelude = "import rmm\n" if request.param == "gpu" else ON_STAND_IN
        return sweep(prelude + textwrap.dedent(program), "--fail-on-leak", env=env)

    return run_program


def leaks(outcome):
    return {leak["held_by"][0]: leak["bytes"] / MIB for leak in outcome.findings("leak")}


EVERY_RESOURCE = """
    import gpuleak
    from rmm import mr
    cuda, size = mr.CudaMemoryResource(), 64 << 20
    pool = lambda upstream, size=size: mr.PoolMemoryResource(upstream, size)
    resources = {
        "plain": cuda,
        "managed": mr.ManagedMemoryResource(),
        "in_order": mr.CudaAsyncMemoryResource(initial_pool_size=256),
        "pooled": pool(cuda),
        "growing": pool(cuda, 0),
        "managed_pool": pool(mr.ManagedMemoryResource()),
        "pool_in_pool": pool(pool(cuda, 2 * size)),
        "arena": mr.ArenaMemoryResource(cuda, size),
        "fixed": mr.FixedSizeMemoryResource(pool(cuda), 4 << 20, 4),
    }
    globals().update({name: [] for name in resources})
    for _ in range(6):
        with gpuleak.run():
            for name, resource in resources.items():
                rmm.mr.set_current_device_resource(resource)
                scratch = rmm.DeviceBuffer(size=4 << 20)
                if LEAKS:
                    globals()[name].append(rmm.DeviceBuffer(size=4 << 20))
                del scratch
"""


@RELEASES
def test_each_resources_buffers_are_counted_once(run, older):
    outcome = run(EVERY_RESOURCE.replace("LEAKS", "True"), *older)
    assert list(leaks(outcome).values()) == [24] * 9, outcome
    assert len(outcome.report["findings"]) == 9 and outcome.report["unjudged_because"] == []
    clean = run(EVERY_RESOURCE.replace("LEAKS", "False"), *older)
    assert (clean.exit_code, clean.verdicts, clean.report["blind_spots"]) == (0, [], []), clean


def test_a_pool_that_fills_with_no_runs_is_explained(run):
    outcome = run("""
        import rmm.statistics
        rmm.reinitialize(pool_allocator=True, initial_pool_size=0, maximum_pool_size=256 << 20)
        rmm.statistics.enable_statistics()
        frames = []
        try:
            while True:
                frames.append(rmm.DeviceBuffer(size=2 << 20))
        except MemoryError:
            print(len(frames))
    """)
    assert leaks(outcome) == {"__main__.frames": 2 * int(outcome.stdout)}, outcome
    assert ".copy_to_host()" in outcome.stderr and "pins" not in outcome.stderr
    (failure,) = (r for r in outcome.records if r["type"] == "out_of_memory")
    assert failure["requested"] == 2 * MIB
    checks = [r for r in outcome.records if r["type"] == "check"]
    assert checks and all(
        r["allocator"] == "RMM" and r["tracked"] == r["allocated"] for r in checks
    )


def test_a_buffer_that_another_thread_is_making_is_not_read(run):
    outcome = run("""
        import gpuleak, threading
        asked, never = threading.Event(), threading.Event()
        waits = rmm.mr.CallbackMemoryResource(lambda *_: asked.set() or never.wait(), id)
        threading.Thread(target=lambda: rmm.DeviceBuffer(size=1, mr=waits), daemon=True).start()
        asked.wait()
        kept = []
        for _ in range(4):
            with gpuleak.run():
                kept.append(rmm.DeviceBuffer(size=8 << 20))
    """)
    assert (outcome.exit_code, leaks(outcome)) == (23, {"__main__.kept": 32}), outcome


def test_a_count_below_rmms_own_is_no_pass(run):
    outcome = run(
        POOL + "import gpuleak, _gpuleak, rmm.statistics\n"
        "rmm.statistics.enable_statistics()\n"
        "seen, missed = rmm.DeviceBuffer(size=256), rmm.DeviceBuffer(size=512)\n"
        "_gpuleak.array_freed(missed.ptr)\n"
    )
    assert outcome.exit_code == 24, outcome
    assert "but RMM counts 768" in outcome.report["unjudged_because"][0]


def test_what_other_resources_take_through_the_statistics_is_no_miscount(run):
    outcome = run(
        POOL + "import rmm.statistics\n"
        "rmm.statistics.enable_statistics()\n"
        "small = rmm.mr.FixedSizeMemoryResource(rmm.mr.get_current_device_resource(), 1024, 16)\n"
        "buffer = rmm.DeviceBuffer(size=256, mr=small)\n"
    )
    assert (outcome.exit_code, outcome.report["unjudged_because"]) == (0, []), outcome


SPILLS = """
    from rmm import mr
    cache = []
    def spill(size):
        had_any = bool(cache)
        cache.clear()
        return had_any
    def fill(upstream, size):
        adaptor = mr.FailureCallbackResourceAdaptor(upstream, spill)
        for _ in range(8):
            cache.append(rmm.DeviceBuffer(size=size, mr=adaptor))
        print(len(cache))
        cache.clear()
        return adaptor
    if ON_STAND_IN:  # A real GPU is left its room.
        fill(mr.CudaMemoryResource(), 600 << 20)
    adaptor = fill(mr.PoolMemoryResource(mr.CudaMemoryResource(), 64 << 20, 64 << 20), 20 << 20)
    kept = rmm.DeviceBuffer(size=48 << 20, mr=adaptor)
    try:
        rmm.DeviceBuffer(size=32 << 20, mr=adaptor)
    except MemoryError:
        pass
""".replace("ON_STAND_IN", '"runtime" in globals()')


@RELEASES
def test_only_a_failure_that_spilling_cannot_mend_is_out_of_memory(run, older):
    outcome = run(SPILLS, *older)
    assert {line for line in outcome.stdout.splitlines() if line.isdigit()} == {"2"}, outcome
    (failure,) = outcome.report["out_of_memory"]
    assert failure["requested_bytes"] == 32 * MIB and "maximum_pool_size" in failure["advice"]
    assert "GPU 0's pool had no room" in outcome.stderr


@pytest.mark.parametrize("call", ["", "ThreadPoolExecutor().submit"])
def test_a_handler_that_frees_too_little_and_gives_up_is_out_of_memory(run, call):
    outcome = run(f"""
        from concurrent.futures import ThreadPoolExecutor
        from rmm import mr
        pool = mr.PoolMemoryResource(mr.CudaMemoryResource(), 64 << 20, 64 << 20)
        adaptor = mr.FailureCallbackResourceAdaptor(pool, lambda size: bool(cache.clear()))
        kept = rmm.DeviceBuffer(size=48 << 20, mr=adaptor)
        cache = [rmm.DeviceBuffer(size=256, mr=adaptor)]
        ({call or "lambda work: work()"})(lambda: rmm.DeviceBuffer(size=32 << 20, mr=adaptor))
    """)
    (failure,) = outcome.report["out_of_memory"]
    assert failure["requested_bytes"] == 32 * MIB


def test_another_thread_may_do_the_spilling(run):
    outcome = run("""
        from concurrent.futures import ThreadPoolExecutor
        from rmm import mr
        cache, helper = [], ThreadPoolExecutor()
        pool = mr.PoolMemoryResource(mr.CudaMemoryResource(), 64 << 20, 64 << 20)
        spill = lambda size: not helper.submit(cache.clear).result()
        adaptor = mr.FailureCallbackResourceAdaptor(pool, spill)
        for _ in range(8):
            cache.append(rmm.DeviceBuffer(size=20 << 20, mr=adaptor))
    """)
    assert (outcome.exit_code, outcome.report["out_of_memory"]) == (0, []), outcome


UNWINDS = """
#include <new>
extern "C" int cuMemAlloc_v2(void **address, unsigned long size), cuMemFree_v2(void *address);
namespace rmm {
struct out_of_memory : std::bad_alloc { ~out_of_memory(); };
out_of_memory::~out_of_memory() {}
struct buffer {
    void *data;
    buffer(unsigned long size) { if (cuMemAlloc_v2(&data, size)) throw out_of_memory(); }
    ~buffer() { cuMemFree_v2(data); }
};
}
extern "C" void work() { try { rmm::buffer first(768 << 20), second(1ul << 31); } catch (...) {} }
"""


def test_what_an_error_frees_on_its_way_out_was_in_use(sweep, stand_in):
    build_rmm(sweep, UNWINDS)
    outcome = sweep('import ctypes, device; ctypes.CDLL("./librmm.so").work()')
    (failure,) = outcome.report["out_of_memory"]
    assert failure["this_run_bytes"] == 768 * MIB, outcome


def test_a_pool_of_cupys_on_rmm_is_not_counted_twice(run):
    """As CuPy's adapter speaks for MemoryPool(rmm_cupy_allocator), since CuPy needs a GPU."""
    outcome = run(
        POOL + "import gpuleak, _gpuleak\n"
        "_gpuleak.filling_pool(True)\n"
        "piece = rmm.DeviceBuffer(size=8 << 20)\n"
        "_gpuleak.filling_pool(False)\n"
        "with gpuleak.run():\n"
        "    _gpuleak.array_allocated(piece.ptr + 512, 4 << 20, 0)\n"
    )
    assert outcome.runs[0]["peak_bytes"] == 4 * MIB, outcome


def test_what_pools_take_for_themselves_is_not_in_use(run):
    outcome = run("""
        import gpuleak
        from rmm import mr
        cuda = mr.CudaMemoryResource()
        small = mr.PoolMemoryResource(cuda, 96 << 20, 96 << 20)
        stacked = mr.PoolMemoryResource(small, 0)
        large = mr.PoolMemoryResource(cuda, 256 << 20)
        for_workers = [mr.PoolMemoryResource(cuda, 32 << 20) for _ in range(16)]
        for _ in range(4):
            with gpuleak.run():
                bins = mr.BinningMemoryResource(large, 15, 18)
                part = mr.PoolMemoryResource(large, 96 << 20)
                # For the second, it asks for 64 MiB more than there is, and then for less.
                both = [rmm.DeviceBuffer(size=mib << 20, mr=stacked) for mib in (64, 1)]
                del both
    """)
    assert (outcome.exit_code, outcome.verdicts) == (0, []), outcome
    assert [past["peak_bytes"] for past in outcome.runs] == [65 * MIB] * 4
    assert "so far" not in outcome.stderr and outcome.report["out_of_memory"] == []


@pytest.mark.parametrize("run", ["stand-in"], indirect=True)
def test_reserve_that_is_not_rmms_or_grows_with_use_is_a_pass(sweep, run):
    """JAX's arena grows for what a census cannot see, and CuPy's cache with new shapes."""
    build_plug(sweep, "xla_cuda_plugin.so")
    program = """
        import ctypes, gpuleak, _gpuleak
        _gpuleak.count_arrays(type("Array", (), {}))
        take = ctypes.CDLL("./xla_cuda_plugin.so").take
        rmm.reinitialize(pool_allocator=True, initial_pool_size=0)
        # Blocks that a pool took apart are never joined, so the last run's buffer needs another.
        for sizes in [32], [32, 32], [32] * 4, [32], [32], [128]:
            with gpuleak.run():
                buffers = [rmm.DeviceBuffer(size=mib << 20) for mib in sizes]
                del buffers
                take(ctypes.c_size_t(32 << 20))
                _gpuleak.filling_pool(True)
                take(ctypes.c_size_t(32 << 20))
                _gpuleak.filling_pool(False)
    """
    outcome = run(program)
    assert (outcome.exit_code, outcome.verdicts) == (0, []), outcome
    assert outcome.runs[-1]["reserve_bytes"] == (256 + 6 * 64) * MIB


@needs_cuda_build
def test_pytorchs_tensors_in_rmms_pool_are_counted_once(run):
    outcome = run("""
        import gpuleak, torch
        from rmm.allocators.torch import rmm_torch_allocator
        rmm.reinitialize(pool_allocator=True, initial_pool_size=0, maximum_pool_size=256 << 20)
        torch.cuda.memory.change_current_allocator(rmm_torch_allocator)
        outputs, buffers = [], []
        for number in range(5):
            with gpuleak.run():
                scratch = torch.empty(4 << 20, device="cuda")
                outputs.append(torch.empty(1 << 20, device="cuda"))
                del scratch
                if number == 2:
                    try:
                        torch.empty(1 << 28, device="cuda")
                    except (MemoryError, RuntimeError):
                        pass
                buffers.append(rmm.DeviceBuffer(size=8 << 20))
    """)
    assert leaks(outcome) == {"__main__.outputs": 20, "__main__.buffers": 40}, outcome
    assert outcome.runs[0]["peak_bytes"] == 20 * MIB and outcome.report["unjudged_because"] == []
    assert [r["requested"] for r in outcome.records if r["type"] == "out_of_memory"] == [1 << 30]


PLUG = """
int cuMemAlloc_v2(void **address, unsigned long size), cuMemFree_v2(void *address);
void *take(unsigned long size) { void *made = 0; cuMemAlloc_v2(&made, size); return made; }
void give(void *address) { cuMemFree_v2(address); }
void lose(void) {}
"""
USES_PLUG = {
    "as the allocator": "torch.cuda.memory.change_current_allocator(plug)",
    "in a MemPool": "within = torch.cuda.use_mem_pool(torch.cuda.MemPool(plug.allocator()))\n"
    "within.__enter__()",
}


def build_plug(sweep, name="plug.so"):
    build = ["cc", "-shared", "-fPIC", sweep.write("plug.c", PLUG), "-o", sweep.folder / name]
    subprocess.run(build, check=True)


@needs_cuda_build
@pytest.mark.parametrize(("count", "scope"), [(6, "gpuleak.run()"), (60, "torch.no_grad()")])
def test_a_plug_that_never_frees_is_no_pass(sweep, stand_in, count, scope):
    build_plug(sweep)
    program = f"""
        import runtime, gpuleak, torch
        plug = torch.cuda.memory.CUDAPluggableAllocator("./plug.so", "take", "lose")
        torch.cuda.memory.change_current_allocator(plug)
        for _ in range({count}):
            with {scope}:
                torch.empty(4 << 20, device="cuda")
    """
    outcome = sweep(program, "--fail-on-leak")
    assert (outcome.exit_code, outcome.verdicts) == (24, []), outcome
    assert "frees or reuses" in outcome.report["unjudged_because"][0]


@needs_cuda_build
@pytest.mark.parametrize("use", USES_PLUG)
def test_a_plug_of_the_programs_own(sweep, stand_in, use):
    build_plug(sweep)
    outcome = sweep(
        "import runtime, gpuleak, torch\n"
        'plug = torch.cuda.memory.CUDAPluggableAllocator("./plug.so", "take", "give")\n'
        f"{USES_PLUG[use]}\n"
        "outputs = []\n"
        "for _ in range(4):\n"
        "    with gpuleak.run():\n"
        '        torch.empty(4 << 20, device="cuda")\n'
        '        outputs.append(torch.empty(4 << 20, device="cuda"))\n'
    )
    assert leaks(outcome) == {"__main__.outputs": 64}, outcome
    assert outcome.report["unjudged_because"] == []
    assert ("pluggable" in outcome.stderr) == (use == "as the allocator")


LATER_RMM = """
extern "C" int cuMemAlloc_v2(void **address, unsigned long size);
namespace rmm::_RMM_26_12::mr::detail {
struct pool_memory_resource_impl { void *grow(); };
void *pool_memory_resource_impl::grow() { void *made; cuMemAlloc_v2(&made, 8 << 20); return made; }
}
extern "C" void *take() { return rmm::_RMM_26_12::mr::detail::pool_memory_resource_impl().grow(); }
"""


def build_rmm(sweep, text):
    source = sweep.write("rmm.cpp", text)
    build = ["c++", "-std=c++17", "-shared", "-fPIC", source, "-o", sweep.folder / "librmm.so"]
    subprocess.run(build, check=True)


def test_a_release_that_is_not_hooked_is_no_pass(sweep, stand_in):
    build_rmm(sweep, LATER_RMM)
    outcome = sweep('import ctypes, device; ctypes.CDLL("./librmm.so").take()', "--fail-on-leak")
    assert (outcome.exit_code, outcome.verdicts) == (24, []), outcome
    assert "pool_allocator=False" in outcome.report["unjudged_because"][0]


@pytest.mark.parametrize(
    ("initial", "keeps", "code"), [(32 << 20, True, 23), (32 << 20, False, 0), (0, True, 23)]
)
def test_a_small_buffer_that_keeps_each_runs_pool_is_no_pass(run, initial, keeps, code):
    outcome = run(f"""
        import gpuleak
        results = []
        for _ in range(8):
            with gpuleak.run():
                rmm.reinitialize(pool_allocator=True, initial_pool_size={initial})
                rmm.DeviceBuffer(size=16 << 20)
                results.append(rmm.DeviceBuffer(size=256) if {keeps} else None)
    """)
    assert outcome.exit_code == code, outcome
    if code == 23:
        assert leaks(outcome) == {
            "__main__.results": pytest.approx(7 * (initial / MIB or 16), abs=0.1)
        }
    if code == 0:
        assert all(past["peak_bytes"] < 17 * MIB for past in outcome.runs)


@RELEASES
def test_pools_that_pile_up_with_no_runs_are_put_down_to_their_holder(run, older):
    program = """
        from rmm import mr
        pools, arenas = [], []
        def serve():
            pools.append(mr.PoolMemoryResource(mr.CudaMemoryResource(), 0))
            arenas.append(mr.ArenaMemoryResource(mr.CudaMemoryResource(), 4 << 20))
            for size in 2 << 20, 4 << 20:
                rmm.DeviceBuffer(size=size, mr=pools[-1])
            rmm.DeviceBuffer(size=256, mr=arenas[-1])
        for request in range(80):
            serve()
    """
    outcome = run(program, *older)
    assert leaks(outcome) == {"__main__.pools": 79 * 6, "__main__.arenas": 79 * 4}, outcome
    assert all("Make one pool" in leak["advice"] for leak in outcome.findings("leak"))
    assert "cudaFree" not in outcome.stderr


@pytest.mark.parametrize(("size", "code"), [("16", 23), ("8 + request", 23), ("request", 0)])
def test_reserve_that_grows_with_no_runs_needs_use_to_explain_it(run, size, code):
    outcome = run(f"""
        rmm.DeviceBuffer(size=200 << 20)  # The peak is in the set-up.
        results = []
        for request in range(1, 21):
            if {code} or request == 1:
                rmm.reinitialize(pool_allocator=True, initial_pool_size=0)
            rmm.DeviceBuffer(size={size} << 20)
            results.append(rmm.DeviceBuffer(size=256))
    """)
    assert (outcome.exit_code, list(leaks(outcome))) == (code, ["__main__.results"] * bool(code))


@pytest.mark.parametrize("count", [8, 40])
def test_a_pool_for_each_worker_is_no_leak_and_no_part_of_the_peak(run, count):
    outcome = run(f"""
        models = []
        for _ in range({count}):
            pool = rmm.mr.PoolMemoryResource(rmm.mr.CudaMemoryResource(), 8 << 20)
            models.append((pool, rmm.DeviceBuffer(size=1 << 20, mr=pool)))
        for request in range(2000):
            pool, weights = models[request % {count}]
            rmm.DeviceBuffer(size=4 << 20, mr=pool)
    """)
    assert (outcome.exit_code, leaks(outcome)) == (0, {}), outcome
    assert outcome.report["peaks"][0]["bytes"] == (count + 4) * MIB
