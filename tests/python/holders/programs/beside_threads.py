"""Searches beside other threads, and checks that no object's end has moved. Needs no package."""

import ctypes
import gc
import os
import signal
import sys
import threading
import time
from pathlib import Path

import buffers
from buffers import Buffer

from gpuleak import _heap
from gpuleak._holders import readers

steady = Buffer(1 << 29)


class Owner:
    def __init__(self, ends):
        self.ends, self.buffer = ends, Buffer()

    def __del__(self):
        self.ends.append(threading.get_ident())


def each_is_finalized_at_once_by_its_own_thread():
    stop, late, dropped, shared = threading.Event(), [], [], {}

    def work(wait):
        ends = []
        shared[id(ends)] = Owner(ends)
        local = Owner(ends)
        wait()
        del shared[id(ends)], local
        (dropped if ends == [threading.get_ident()] * 2 else late).append(None)

    def repeat(step):
        while not stop.is_set():
            step()

    def on_a_native_thread():
        thread = ctypes.c_ulong()
        assert libc.pthread_create(ctypes.byref(thread), None, callback, None) == 0
        libc.pthread_join(thread, None)

    libc = ctypes.CDLL(None)
    callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: work(lambda: time.sleep(0.001)))
    steps = [
        lambda: work(lambda: time.sleep(0.001)),
        lambda: work(lambda: [None for _ in range(2000)]),  # It gives up the GIL only when asked.
        on_a_native_thread,
    ]
    threads = [threading.Thread(target=repeat, args=[step], daemon=True) for step in steps]
    for thread in threads:
        thread.start()

    def search(count):
        for number in range(count):
            sys.setswitchinterval((1e-6, 1e-4, 5e-3)[number % 3])
            found = buffers.search()  # It reads this file, for which it releases the GIL.
            results.append(found.holders[0].held_by[0] if found.complete else found.blind_spots)
            saw_owners.append(len(found.holders) > 1)

    count, results, saw_owners = int(input()), [], []
    threads.append(threading.Thread(target=search, args=[count // 2]))
    threads[-1].start()
    search(count - count // 2)
    threads[-1].join()
    stop.set()
    for thread in threads:
        thread.join()
    assert not late, f"{len(late)} were late, and {len(dropped)} were not"
    assert results == ["__main__.steady"] * count, results
    assert any(saw_owners) and dropped
    print(f'{{"searches": {count}, "beside": {sum(saw_owners)}, "finalized": {2 * len(dropped)}}}')


def a_paused_threads_lock_is_no_deadlock():
    lock, is_locked, is_wanted = threading.Lock(), threading.Event(), threading.Event()

    def keep_lock():
        with lock:
            is_locked.set()
            is_wanted.wait()

    def read_under_lock(*_):
        is_wanted.set()
        with lock:
            return []

    readers.READERS.insert(
        0, (__name__, "Owner", lambda cls: readers.ClassReader(cls, read_under_lock))
    )
    owner = Owner([])
    threading.Thread(target=keep_lock).start()
    is_locked.wait()
    # As on gpuleak's own thread.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    found = buffers.search()
    signal.pthread_sigmask(signal.SIG_SETMASK, before)
    assert not found.complete and "had to wait for another thread" in found.blind_spots[0], found
    assert buffers.search().complete
    del readers.READERS[0], owner


def signals_and_timers_are_left_as_they_were():
    def sight():
        lines = Path("/proc/thread-self/status").read_text().splitlines()
        timers = Path("/proc/self/timers")
        masks = [line for line in lines if line.startswith(("SigBlk", "SigCgt", "SigPnd"))]
        return masks, timers.exists() and timers.read_text()

    arrived = []
    signal.signal(signal.SIGRTMAX - 1, lambda *_: arrived.append(None))
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMAX - 2])
    before = sight()

    def read_slowly(*_):
        end = time.monotonic() + 0.25
        while time.monotonic() < end:
            os.stat(__file__)
        readers.READERS.pop(0)
        reader._read = lambda *_: []
        return []

    reader = readers.ClassReader(Owner, read_slowly)
    readers.READERS.insert(0, (__name__, "Owner", lambda _: reader))
    owner = Owner([])
    assert buffers.search().complete
    assert (sight(), arrived, owner.ends) == (before, [], [])


def a_program_may_handle_every_signal():
    arrived, numbers = [], range(signal.SIGRTMIN, signal.SIGRTMAX + 1)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, numbers)
    before = [signal.signal(each, lambda number, _: arrived.append(number)) for each in numbers]
    _heap.alone(lambda: [os.kill(os.getpid(), number) for number in numbers])
    assert buffers.search().complete
    assert sorted(arrived) == list(numbers), arrived
    for number, handler in zip(numbers, before, strict=True):
        signal.signal(number, handler)


def a_long_wait_is_interrupted_only_until_the_others_run():
    """A call that starts afresh each time, as some file systems' do."""
    usleep = ctypes.CDLL(None).usleep
    assert _heap.alone(lambda: any(usleep(150_000) == 0 for _ in range(10)))


def a_search_that_fails_keeps_nothing():
    def fail(_, owner):
        try:
            return owner.missing
        except AttributeError:
            return [1 // 0 for _ in [owner]]

    def search_from_a_function(ends):
        owner = Owner(ends)
        try:
            buffers.search()
        except ZeroDivisionError:
            del owner
            assert ends, "The exception refers to nothing that was read."
        assert ends

    readers.READERS.insert(0, (__name__, "Owner", lambda cls: readers.ClassReader(cls, fail)))
    gc.collect()
    gc.disable()
    search_from_a_function([])
    assert gc.collect() == 0
    del readers.READERS[0]


for name in sys.argv[1:]:
    globals()[name]()
