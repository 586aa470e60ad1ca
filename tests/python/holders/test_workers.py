"""What a worker thread gathers is named, though it is gone by the time the main thread wakes."""

import pytest

PROGRAM = """
    import queue, sys, threading, torch
    from concurrent.futures import ThreadPoolExecutor
    net, done = torch.nn.Linear(256, 256), queue.Queue()

    def work(trains, end=bool):
        outputs = []
        for _ in range(40):
            out = net(torch.ones(256, 256))
            if trains:
                out.sum().backward()
            outputs.append(out.detach())
        done.put(None)
        end()

    def start(trains=False):
        thread = threading.Thread(target=work, args=[trains])
        thread.start()
        return thread

    {}
"""


@pytest.mark.parametrize(
    "ending",
    [
        "start().join()",
        "start(trains=True); done.get()",
        "list(ThreadPoolExecutor(2).map(work, [False] * 2, [threading.Barrier(2).wait] * 2))",
    ],
)
def test_the_holder_is_named_while_the_main_thread_is_blocked(sweep, ending):
    outcome = sweep(PROGRAM.format(ending), env={"OMP_NUM_THREADS": 1})
    leaks = [leak["held_by"] for leak in outcome.findings("leak")]
    assert leaks == [["work()", "local outputs", "[*]", "Tensor"]]


# On a GPU, a worker waits with PyTorch's allocator locked, and a check needs that lock.
# A worker that is not released goes on too, but only after some two thousand naps.
CHECKED = """
    from gpuleak._agent import scopes
    def naps():
        with open(f"/proc/self/task/{worker.native_id}/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("voluntary"))
    def check():
        if threading.current_thread() is not threading.main_thread():
            before = naps()
            done.get()
            print("finished" if naps() - before < 200 else "waited")
            checked.set()
    scopes.checks.append(check)
    checked = threading.Event()
    worker = threading.Thread(target=work, args=[False, checked.wait])
    worker.start()
    worker.join()
"""


def test_a_worker_runs_on_before_the_allocator_is_asked_anything(sweep):
    outcome = sweep(PROGRAM.format(CHECKED), env={"OMP_NUM_THREADS": 1})
    assert (outcome.stdout, "Could not" in outcome.stderr) == ("finished\n", False)


def test_no_search_reads_a_gradient_that_another_thread_is_freeing(sweep):
    program = """
        import gc, threading, torch
        from gpuleak import _heap
        from gpuleak._holders import find_holders
        gc.freeze()
        weights = [torch.nn.Parameter(torch.zeros(8)) for _ in range(256)]
        done = threading.Event()

        def train():
            while not done.is_set():
                for each in weights:
                    each.grad = torch.zeros(8)
                for each in weights:
                    each.grad = None

        def read():
            return all(each.grad is None or each.grad.shape == (8,) for each in weights)

        thread = threading.Thread(target=train, daemon=True)
        thread.start()
        print(all(done.wait(0.001) or _heap.alone(read) for _ in range(200)))
        print(all(done.wait(0.001) or find_holders([]).complete for _ in range(4)))
        done.set()
        thread.join()
    """
    outcome = sweep(program, env={"OMP_NUM_THREADS": 1})
    assert (outcome.exit_code, outcome.stdout) == (0, "True\nTrue\n")
