"""`gpuleak why` on watched Python programs."""

import re
import sys
import textwrap
from pathlib import Path

import pytest

from support.asking import PIPES, size_in, tell, why
from support.background import wait_until
from support.paths import COMMAND, built
from support.stand_in import MIB

pytestmark = pytest.mark.usefixtures("buffers")

# The agent would be loaded by an import of PyTorch.
HEAD = """
    import ctypes, os, sys, threading, time
    import gpuleak, gpuleak._agent
    from device_buffers import DeviceBuffer
    weights, cache = DeviceBuffer(32), []

    def serve(requests):
        for _ in range(requests):
            DeviceBuffer(2)
            cache.append(DeviceBuffer(1))

    def threads():
        return len(os.listdir("/proc/self/task"))
"""
CACHE = r"SIZE  __main__\.cache\[\*\] → DeviceBuffer"


@pytest.fixture
def start(background):
    def start(source, python=sys.executable, out="out"):
        _, program = background.program(textwrap.dedent(HEAD) + textwrap.dedent(source))
        command = [built(COMMAND), "--out", out, "--fail-on-leak", python, "-Wdefault", program]
        return background.start(command, **PIPES)

    return start


def test_an_idle_program_with_threads_names_its_holders(start, background, python):
    source = """
        done = threading.Event()
        other = threading.Thread(target=done.wait)
        other.start()
        for line in sys.stdin:
            serve(int(line))
            print("served", flush=True)
        done.set()
        other.join()
        while threads() > 2:  # The kernel counts one for a moment after it has been joined.
            time.sleep(0.001)
        if os.fork() == 0:  # Python warns of this if it counts a second thread.
            os._exit(0)
        os.wait()
        """
    job = start(source, python)
    tell(job, "3\n")
    first = why(job.pid)
    assert ", now\n" in first
    assert size_in(r"SIZE  __main__\.weights", first) == 32 * MIB
    assert size_in(CACHE, first) == 3 * MIB

    # Too few for a verdict, and yet the fix is known.
    tell(job, "1\n")
    second = why(job.pid)
    assert size_in(r"\+" + CACHE, second) == MIB
    assert len(re.findall(r"(?m)^ +\+", second)) == 1
    assert re.search(r"stored at +\S*program.py:\d+ in serve +cache.append", second)
    assert "\nleak" not in second

    tell(job, "100\n")
    third = why(job.pid)
    assert "\nleak" in third and third.count("stored at") == 1
    job.stdin.close()
    assert job.wait(30) == 23
    assert "Warning" not in background.stderr


def test_a_program_of_one_thread_answers_while_it_works(start):
    source = """
        import select
        serve(100)
        print(threads(), flush=True)
        sys.stdin.readline()
        print("working", flush=True)
        while not select.select([sys.stdin], [], [], 0.005)[0]:
            DeviceBuffer(2)
        print(threads(), flush=True)
        """
    job = start(source)
    assert job.stdout.readline() == "1\n"
    idle = why(job.pid)
    assert "at its last checkpoint" in idle and size_in(CACHE, idle) >= 95 * MIB
    tell(job, "\n")
    busy = why(job.pid)
    assert ", now\n" in busy and size_in(CACHE, busy) == 100 * MIB
    assert tell(job, "\n") == "1"


def test_an_idle_uvicorn_of_one_thread_answers(start):
    source = """
        import uvicorn
        async def app(scope, receive, send):
            await receive()
            serve(5)
            await send({"type": "lifespan.startup.complete"})
            print(os.getpid(), flush=True)
            await receive()
        uvicorn.run(app, uds="socket", log_level="warning", loop="asyncio")
        """
    job = start(source)
    pid = job.stdout.readline().strip()
    text = why(pid)
    assert ", now\n" in text and size_in(CACHE, text) == 5 * MIB
    assert "Threads:\t1\n" in Path(f"/proc/{pid}/status").read_text()


def test_a_program_that_keeps_the_gil_gives_fresh_amounts_and_earlier_holders(start):
    source = """
        threading.Thread(target=time.sleep, args=[600], daemon=True).start()
        serve(100)
        ctypes.PyDLL(None).system(b"echo; read line")  # One call, so no safe point comes between.
        """
    job = start(source)
    job.stdout.readline()
    text = why(job.pid)
    assert "the holders are those of an earlier search" in text
    assert size_in(r"other allocations SIZE", text) == 132 * MIB
    assert size_in(CACHE, text) >= 95 * MIB
    job.stdin.close()
    assert job.wait(30) == 23


@pytest.mark.parametrize("where", ["sweep()", "threading.Thread(target=sweep).start()"])
def test_being_asked_changes_no_verdict(start, background, where):
    """A search refers to each model, and must not keep one into the next run."""
    source = f"""
        import device, select
        threading.Thread(target=time.sleep, args=[600], daemon=True).start()
        class Tensor(DeviceBuffer):
            def __del__(self):  # As PyTorch's, it can be freed on any thread.
                device.use()
                super().__del__()
        def train():
            model = Tensor(16)
            for _ in range(5):
                Tensor(2)
                time.sleep(0.002)
        def sweep():
            print(flush=True)
            while not select.select([sys.stdin], [], [], 0)[0]:
                with gpuleak.run():
                    train()
        {where}
        """
    job = start(source)
    job.stdout.readline()
    answers = [why(job.pid) for _ in range(8)]
    wait_until(lambda: "local model" in why(job.pid))  # Any answer may come between two runs.
    job.stdin.close()
    assert job.wait(30) == 0
    assert all(", now\n" in text for text in answers)
    report = background.outcome(job).report
    assert (report["findings"], report["blind_spots"]) == ([], [])
    assert not any(run["carried_bytes"] or run["outlived"] for run in report["runs"])


def test_a_fork_waits_for_the_first_answer_to_import_its_code(start):
    source = """
        threading.Thread(target=time.sleep, args=[600], daemon=True).start()
        serve(1)
        for name in [name for name in sys.modules if name.startswith("gpuleak._holders")]:
            del sys.modules[name]
        del gpuleak._holders
        importing = threading.Event()
        class Slow:
            def find_spec(self, name, *_):
                if name == "gpuleak._holders.results":
                    importing.set()
                    time.sleep(0.3)
        sys.meta_path.insert(0, Slow())
        print(flush=True)
        importing.wait()
        if os.fork() == 0:
            import signal
            signal.alarm(10)
            from gpuleak._holders import find_holders
            os._exit(0)
        print(os.wait()[1], flush=True)
        sys.stdin.read()
        """
    job = start(source)
    job.stdout.readline()
    why(job.pid)
    assert job.stdout.readline() == "0\n"


def test_forked_workers_are_asked_through_their_parent(start):
    """They are listed as they were started, though the younger is the first to allocate."""
    source = """
        turn, next_turn = os.pipe()
        for requests in (2, 6):
            if os.fork() == 0:
                if requests == 2:
                    os.read(turn, 1)
                threading.Thread(target=time.sleep, args=[600], daemon=True).start()
                serve(requests)
                os.write(next_turn, b".")
                print(flush=True)
                os.read(0, 1)
                os._exit(0)
        os.read(0, 1)
        """
    job = start(source)
    job.stdout.readline(), job.stdout.readline()
    workers = [part for part in why(job.pid).split("\n\n") if ", now\n" in part]
    assert [size_in(CACHE, part) for part in workers] == [2 * MIB, 6 * MIB]
