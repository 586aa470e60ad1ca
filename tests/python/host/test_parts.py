"""The parts of a rise that no Python object holds, each with advice that is followed here."""

import re
import signal
import sys

import pytest

from python.host.jobs import HEAD, MIB, assert_silent, job, on_host
from support.asking import PIPES, tell, why
from support.paths import COMMAND, built

pytestmark = pytest.mark.usefixtures("stand_in")


def test_a_small_list_beside_a_native_leak_is_not_accused(sweep):
    outcome = sweep(job("losses = []", "lose(1 << 20); losses.append([step / 3] * 2000)"))
    (leak,) = on_host(outcome)
    assert leak["held_by"] == ["native", "memory from malloc"]
    assert leak["bytes"] == pytest.approx(200 * MIB, rel=0.2)
    assert "heaptrack" in leak["advice"] and "losses" not in outcome.stderr


def test_a_holder_and_a_native_leak_share_one_rise(sweep):
    outcome = sweep(job("kept = []", "lose(1 << 20); kept.append(b'x' * (1 << 19) + b'%d' % step)"))
    sizes = {leak["held_by"][0]: leak["bytes"] / MIB for leak in on_host(outcome)}
    assert sizes == pytest.approx({"native": 200, "__main__.kept": 100}, rel=0.2)
    (account,) = [each for each in outcome.report["accounts"] if each["memory"] == "host"]
    assert account["accused_bytes"] == pytest.approx(account["rise_bytes"], rel=0.2)


def test_freeing_something_older_does_not_hide_a_native_leak(sweep):
    after = "del data\nfor _ in range(100): work()"
    set_up = """
        import torch
        weight, data = torch.ones(2, requires_grad=True), b'x' * (300 << 20)
        optimizer = torch.optim.SGD([weight])
        """
    step = "weight.sum().backward(); optimizer.step(); lose(1 << 20)"
    outcome = sweep(job(set_up, step, after=after))
    (leak,) = on_host(outcome)
    assert leak["held_by"] == ["native", "memory from malloc"]


LOAD_KERNEL = """
    def load_kernel(size):
        device.check(device.cuda.cuModuleLoadData(ctypes.byref(ctypes.c_void_p()), b"1"))
        lose(size)
    kept = []
    """


def searches(outcome):
    return sum(record["type"] == "host_search" for record in outcome.records)


def test_cudas_libraries_bring_on_no_search_as_they_are_loaded(sweep):
    first_step = "exec('\\n' * step + 'load_kernel(16 << 20); work()') if step < 40 else None"
    outcome = sweep(job(LOAD_KERNEL, first_step), "--fail-on", "host")
    assert_silent(outcome)
    assert int(outcome.stdout) > 600 * MIB and searches(outcome) == 0


def test_a_kernel_for_each_shape_is_excused_up_to_a_limit(sweep):
    assert_silent(sweep(job(LOAD_KERNEL, "load_kernel(2 << 20)"), "--fail-on", "host"))
    # What is freed beside a kernel makes no room for more of them.
    set_up = f"{LOAD_KERNEL}data = b'x' * (400 << 20); work(); work(); del data"
    (leak,) = on_host(sweep(job(set_up, "load_kernel(4 << 20)", steps=400)))
    assert leak["held_by"] == ["native", "memory from malloc"]
    assert leak["bytes"] == pytest.approx((1600 - 1024) * MIB, rel=0.2)


def test_a_holder_is_found_beside_kernels(sweep):
    step = "load_kernel(1 << 20); kept.append(b'x' * (1 << 20) + b'%d' % step)"
    (leak,) = on_host(sweep(job(LOAD_KERNEL, step, steps=400)))
    assert leak["held_by"][0] == "__main__.kept"
    assert leak["bytes"] == pytest.approx(400 * MIB, rel=0.2)


def test_a_holder_is_found_in_a_loop_that_keeps_meeting_new_code(sweep):
    step = "exec('\\n' * step + 'work()'); kept.append(b'x' * (2 << 20) + b'%d' % step)"
    (leak,) = on_host(sweep(job(f"{LOAD_KERNEL}load_kernel(1)", step)))
    assert leak["held_by"][0] == "__main__.kept"


def test_runs_that_each_have_new_code_are_searched(sweep):
    step = "with gpuleak.run(): exec('\\n' * step + 'work()'); kept.append(b'x' * (step + 8 << 19))"
    (leak,) = on_host(sweep(job(f"{LOAD_KERNEL}import gpuleak; load_kernel(1)", step, steps=24)))
    assert leak["held_by"][0] == "__main__.kept"


def test_mappings_are_told_from_malloc(sweep):
    step = "maps.append(mmap.mmap(-1, 1 << 20, mmap.MAP_PRIVATE)); maps[-1].write(b'x' * (1 << 20))"
    (leak,) = on_host(sweep(job("import mmap; maps = []", step)))
    assert leak["held_by"] == ["native", "memory mapped outside malloc"]


def test_what_glibc_keeps_goes_with_malloc_trim(sweep):
    # Each block is a little larger than any hole, and a small one that stays is put behind it.
    set_up = """
        libc.mallopt(-3, 32 << 20)
        libc.realloc.restype = ctypes.c_void_p
        libc.realloc.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
        def leave_hole(size):
            first, second = lose(size), lose(size)
            libc.realloc(second, 64)
            libc.free(first)
        """
    step = "leave_hole((1 << 20) + 4096 * step)"
    (leak,) = on_host(sweep(job(set_up, step)))
    assert leak["held_by"] == ["native", "freed memory that glibc keeps"]
    cure = re.search(r"(?m)^    (.*malloc_trim.*)", leak["advice"])[1]
    assert_silent(sweep(job(set_up, f"{step}\nif step % 20 == 0: {cure}"), "--fail-on", "host"))


def test_what_threads_arenas_keep_goes_with_fewer_arenas(sweep):
    set_up = """
        import queue, threading
        libc.mallopt(-1, 1 << 30)
        def serve(requests):
            libc.free(lose(64))
            while done := requests.get():
                for block in [lose(60 << 10) for _ in range(400)]:
                    libc.free(block)
                done.set()
        queues = [queue.Queue() for _ in range(8)]
        for each in queues:
            threading.Thread(target=serve, args=[each], daemon=True).start()
        """
    step = "if step % 8 == 0: queues[step // 8].put(done := threading.Event()); done.wait()"
    source = job(set_up, step, 64)
    (leak,) = on_host(sweep(source, env={"MALLOC_ARENA_MAX": 16}))
    assert leak["held_by"] == ["native", "freed memory that glibc keeps"]
    name, value = re.search(r"(MALLOC_ARENA_MAX)=(\d+)", leak["advice"]).groups()
    assert_silent(sweep(source, "--fail-on", "host", env={name: value}))


POOL = (
    HEAD
    + """
import multiprocessing, numpy
{set_up}
def task(index):
    {task}
if __name__ == "__main__":
    work()
    context = multiprocessing.get_context("{method}")
    import gpuleak._agent  # As an import of any framework does.
    with context.Pool(1) as pool:
        pool.map(task, range(200), chunksize=1)
"""
)


def test_pages_that_a_worker_copies_stop_with_an_array(sweep):
    rows = "rows = [{'path': str(i) * 40} for i in range(500_000)]"
    task = "sum(len(row['path']) for row in rows[index * 2500 : (index + 1) * 2500])"
    (leak,) = on_host(sweep(POOL.format(set_up=rows, task=task, method="fork")))
    assert (leak["held_by"], leak["workers"]) == (["native", "pages copied after a fork"], 1)
    assert "NumPy arrays" in leak["advice"] and "`__main__.rows`" in leak["advice"]
    rows = "rows = numpy.array([(str(i) * 40,) for i in range(500_000)], [('path', 'S240')])"
    cured = POOL.format(set_up=rows, task=task, method="fork")
    assert_silent(sweep(cured, "--fail-on", "host"))


def test_the_pages_that_a_search_for_tensors_copies_are_not_the_programs(sweep):
    set_up = """
        rows = [[index] for index in range(1_000_000)]
        if child := os.fork():
            os._exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        gc.disable()
        kept = []
    """
    step = "if step > 40: kept.append(device.alloc(2))\nlose(1 << 18)"
    records = sweep(job(set_up, step)).records
    assert any(record["type"] == "search" for record in records)
    assert max(record["copied"] for record in records if record["type"] == "host") < 16 * MIB


def test_many_searches_for_tensors_do_not_hide_a_leak(sweep):
    """What one has found is freed only after it, and a job may be asked every minute."""
    step = """
        lose(1 << 20)
        if step % 4 == 0:
            with search.own_memory():
                found = b"x" * (4 << 20)
            del found
    """
    set_up = "from gpuleak._agent import search; libc.mallopt(-3, 2 << 20)"
    (leak,) = on_host(sweep(job(set_up, step)))
    assert leak["bytes"] == pytest.approx(200 * MIB, rel=0.2)


def test_a_worker_can_still_hand_on_what_reads_its_tasks(sweep):
    task = "return multiprocessing.reduction.ForkingPickler.loads"
    assert sweep(POOL.format(set_up="", task=task, method="fork"), timeout=60).exit_code == 0


def test_a_spawned_worker_that_has_no_tensors(sweep):
    set_up = "import gpuleak._agent; cache = {}"
    task = "cache[index] = numpy.ones(1 << 17)"
    (leak,) = on_host(sweep(POOL.format(set_up=set_up, task=task, method="spawn")))
    assert (leak["held_by"][0], leak["workers"]) == ("__mp_main__.cache", 1)


def test_loaders_workers_are_added_up_while_they_live_together(sweep):
    source = """
        import numpy, torch
        class Samples(torch.utils.data.Dataset):
            def __init__(self): self.decoded = {}
            def __len__(self): return 480
            def __getitem__(self, index):
                if index not in self.decoded:
                    self.decoded[index] = torch.ones(1 << 16), torch.from_numpy(numpy.ones(1 << 15))
                return self.decoded[index][0][:4].clone()
        loader = torch.utils.data.DataLoader(
            Samples(), 4, num_workers=2, multiprocessing_context="fork"
        )
        for epoch in range(2):
            for batch in loader:
                batch * 2
        """
    outcome = sweep(source, "--fail-on-leak", env={"OMP_NUM_THREADS": 1})
    (leak,) = on_host(outcome)
    assert (outcome.exit_code, outcome.report["cut_short"], leak["workers"]) == (0, False, 2)
    assert leak["held_by"][:3] == ["__main__.loader", ".dataset", ".decoded"]
    assert leak["bytes"] == pytest.approx(240 * MIB, rel=0.2)


def test_a_job_that_is_killed_keeps_its_finding(sweep):
    step = "kept.append(b'x' * (1 << 20) + b'%d' % step)"
    # Only a job that comes to its end has gathered a result.
    source = job("kept = []", step, 120, "os.kill(os.getpid(), 9)\nmax(kept)")
    outcome = sweep(source)
    assert (outcome.exit_code, outcome.report["cut_short"]) == (-signal.SIGKILL, True)
    assert [leak["held_by"][0] for leak in on_host(outcome)] == ["__main__.kept"]


def test_why_and_the_metrics_have_it(sweep, background):
    step = "kept.append(b'x' * (1 << 20) + b'%d' % step)"
    _, program = background.program(job("kept = []", step, 120, "sys.stdout.flush(); input()"))
    server = background.start([built(COMMAND), "--out", "out", sys.executable, program], **PIPES)
    tell(server, "")
    assert re.search(r"(?s)leak .* host memory.*held by +__main__.kept\[\*\]", why(server.pid))
    sweep.gpuleak("report", "--metrics", "metrics.prom", "out")
    metrics = (sweep.folder / "metrics.prom").read_text()
    assert re.search(r'gpuleak_finding_bytes\{.*memory="host",holder="__main__.kept', metrics)
