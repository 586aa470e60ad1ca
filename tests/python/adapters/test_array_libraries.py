"""CuPy, Numba and JAX, which need a GPU, and the arenas that gpuleak cannot see into."""

import importlib.util
import shutil
import subprocess

import pytest

MIB = 1 << 20

SWEEP = """
import sys, threading
kept = []

def trial():
    scratch, result = make(), make()
    if sys.argv[1] == "leak":
        kept.append(result)

for number in range(4):
    if number == 2:
        thread = threading.Thread(target=trial)
        thread.start()
        thread.join()
    else:
        trial()
"""

# Each make() gives an array of 8 MiB.
CUPY = "import cupy, numpy\n{}\nmake = lambda: cupy.asarray(numpy.ones(1 << 20)) * 2\n"
NUMBA = "import numpy\nfrom numba import cuda\nmake = lambda: cuda.to_device(numpy.ones(1 << 20))\n"
JAX = "import jax.numpy as jnp\nmake = lambda: (jnp.ones(2 << 20) * 2).block_until_ready()\n"
PLATFORM = {"XLA_PYTHON_CLIENT_ALLOCATOR": "platform"}

LIBRARIES = {
    "cupy": ("cupy", CUPY.format(""), {}),
    "cupy-no-pool": ("cupy", CUPY.format("cupy.cuda.set_allocator(None)"), {}),
    "numba": ("numba", NUMBA, {}),
    "jax": ("jax", JAX, PLATFORM),
    "jax-async": ("jax", JAX, {"XLA_PYTHON_CLIENT_ALLOCATOR": "cuda_async"}),
}


def run_sweep(sweep, module, prelude, twin, env):
    if not importlib.util.find_spec(module):
        pytest.skip(f"{module} is not installed")
    env = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "XLA_PYTHON_CLIENT_ALLOCATOR": None, **env}
    options = ["--fail-on-leak", "--run-function", "trial"]
    return sweep(prelude + SWEEP, *options, args=[twin], env=env)


@pytest.mark.gpu
@pytest.mark.parametrize("name", LIBRARIES)
def test_a_leaked_array_is_found_with_its_holder(sweep, name):
    module, prelude, env = LIBRARIES[name]
    outcome = run_sweep(sweep, module, prelude, "leak", env)
    assert (outcome.exit_code, len(outcome.runs)) == (23, 4), outcome
    (leak,) = outcome.findings("leak")
    assert (leak["bytes"], leak["bytes_per_run"]) == (32 * MIB, 8 * MIB)
    assert leak["held_by"][0] == "__main__.kept"
    if module != "jax":  # Whose pinned buffers are reserve.
        assert (outcome.runs[-1]["reserve_bytes"] >= 32 * MIB) == (name == "cupy")


@pytest.mark.gpu
@pytest.mark.parametrize("name", LIBRARIES)
def test_pools_and_deferred_frees_are_no_findings(sweep, name):
    module, prelude, env = LIBRARIES[name]
    outcome = run_sweep(sweep, module, prelude, "clean", env)
    assert (outcome.exit_code, len(outcome.runs), outcome.verdicts) == (0, 4, []), outcome
    assert all(run["peak_bytes"] >= 16 * MIB for run in outcome.runs)


@pytest.mark.gpu
@pytest.mark.parametrize("is_missed", [False, True])
def test_cupys_arrays_are_checked_against_its_own_count(sweep, is_missed):
    if not importlib.util.find_spec("cupy"):
        pytest.skip("cupy is not installed")
    program = f"""
        import cupy, _gpuleak
        seen, other = cupy.empty(512, "u1"), cupy.empty(1000, "u1")
        if {is_missed}:
            _gpuleak.array_freed(other.data.ptr)
    """
    outcome = sweep(program, "--fail-on-leak")
    assert outcome.exit_code == (24 if is_missed else 0), outcome
    check = [record for record in outcome.records if record["type"] == "check"][-1]
    assert (check["allocator"], check["allocated"]) == ("CuPy", 1536)
    assert check["tracked"] == (512 if is_missed else 1536)


ASKS_THE_DRIVER = """
int cuMemAlloc_v2(unsigned long long *address, unsigned long size);
unsigned long long take(void) {
    unsigned long long address = 0;
    cuMemAlloc_v2(&address, 8 << 20);
    return address;
}
"""


def build_arena(sweep, library):
    compiler = shutil.which("cc") or pytest.skip("there is no C compiler")
    source = sweep.write("arena.c", ASKS_THE_DRIVER)
    subprocess.run([compiler, "-shared", "-fPIC", source, "-o", sweep.folder / library], check=True)


@pytest.mark.parametrize(
    ("library", "setting"),
    [
        ("xla_cuda_plugin.so", "XLA_PYTHON_CLIENT_ALLOCATOR=platform"),
        ("libtensorflow_framework.so.2", "TF_GPU_ALLOCATOR=cuda_malloc_async"),
    ],
)
def test_an_arena_is_known_by_the_library_that_asks_for_it(sweep, stand_in, library, setting):
    build_arena(sweep, library)
    program = f"""
        import ctypes, device, gpuleak
        for _ in range(4):
            with gpuleak.run():
                ctypes.CDLL("./{library}").take()
        """
    name, value = setting.split("=")
    closed = sweep(program, "--fail-on-leak", env={name: None})
    assert (closed.exit_code, closed.verdicts) == (24, []), closed
    assert setting in closed.report["unjudged_because"][0]
    assert sweep(program, "--fail-on-leak", env={name: value}).exit_code == 23


@pytest.mark.parametrize("allocator", [None, "platform"])
def test_an_array_that_a_census_finds_is_counted_once(sweep, stand_in, allocator):
    build_arena(sweep, "xla_cuda_plugin.so")
    program = """
        import ctypes, device, gpuleak, _gpuleak
        _gpuleak.count_arrays(type("Array", (), {}))
        take = ctypes.CDLL("./xla_cuda_plugin.so").take
        take.restype = ctypes.c_void_p
        for _ in range(4):
            with gpuleak.run():
                # As with mapped memory, the array's address is no block's key.
                _gpuleak.census_found(take() + 8, 8 << 20, _gpuleak.census_site(0, []))
        """
    outcome = sweep(program, env={"XLA_PYTHON_CLIENT_ALLOCATOR": allocator})
    assert [finding["bytes"] for finding in outcome.report["findings"]] == [32 * MIB]
    assert outcome.runs[-1]["reserve_bytes"] == (0 if allocator else 32 * MIB)
    assert outcome.report["unjudged_because"] == []
