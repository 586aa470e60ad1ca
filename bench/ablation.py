"""Switches recording on and off within one process, so that its memory layout cancels out.

ablation.py cpu|cuda WORKLOAD:SECONDS[:peak]|books...    under the library that has ablation.c in it
"""

import ctypes
import gc
import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from statistics import fmean

import worker
from costs import PER_SECOND, WORKLOADS, Setting
from results import Row, compare_rounds, figure

MODES = ("idle", "empty hook", "stack only", "table only", "peak only", "all")
PEAK_MODES = ("empty hook", "peak only")
PEAK_SECONDS = {"step": 16, "token": 14, "tensor": 2}
SECONDS = {"step": 36, "token": 26, "tensor": 5, "deep tensor": 5}


def switch(mode: str) -> None:
    if not ctypes.CDLL(None).gpuleak_ablate(mode.encode()):
        raise SystemExit("bench: no library of PyTorch's calls the hooks")


def alternate(
    work: Callable[[], float], seconds: float, modes: tuple[str, ...]
) -> dict[str, list[float]]:
    import _gpuleak

    samples: dict[str, list[float]] = {mode: [] for mode in modes}
    order = random.Random(0)
    end = time.monotonic() + seconds
    while time.monotonic() < end or len(samples[modes[0]]) < 5:
        for mode in order.sample(modes, len(modes)):
            switch(mode)
            before = _gpuleak.activity()
            samples[mode].append(work())
            assert (_gpuleak.activity() != before) == (mode == "all"), "the switch did not work"
    switch("all")
    return samples


def checkpoints(step: Callable[[], float]) -> Iterator[Row]:
    """Means, since the books are taken at only some checkpoints."""
    library = ctypes.CDLL(None)
    for subject, work in (
        ("the books", library.gpuleak_count_for_books),
        ("all, with the books", library.gpuleak_take_checkpoint),
    ):
        times = []
        for _ in range(40):
            step()
            times.append(1e3 * worker.seconds(work))
        yield figure("a checkpoint after a BERT step: mean", subject, "ms", [fmean(times)])
        yield figure("a checkpoint after a BERT step: longest", subject, "ms", [max(times)])


def measure(device: str, plan: list[str]) -> Iterator[Row]:
    workloads = worker.torch_workloads(device)
    for work in [*workloads.values()] * 3:
        work()
    gc.collect()
    gc.freeze()
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), sorted(os.sched_getaffinity(0))[-2:])
    for name, *options in (entry.split(":") for entry in plan):
        if name == "books":
            yield from sorted(checkpoints(workloads["step"]), key=lambda row: row["benchmark"])
            continue
        title, unit = WORKLOADS[name]
        samples = alternate(
            workloads[name], float(options[0]), PEAK_MODES if options[1:] else MODES
        )
        scaled = {mode: [s * PER_SECOND[unit] for s in times] for mode, times in samples.items()}
        yield from compare_rounds(f"{title} on {device}, within one process", unit, scaled)


def _run(setting: Setting, device: str, plan: list[str]) -> list[Row]:
    library = setting.build / "python/gpuleak/libgpuleak_ablation.so"
    environment = {**os.environ, **setting.preload(), "LD_PRELOAD": str(library)}
    done = subprocess.run(
        [sys.executable, __file__, device, *plan], env=environment, capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(f"bench: ablation.py failed:\n{done.stderr}")
    return list(json.loads(done.stdout))


def rows(setting: Setting, device: str) -> list[Row]:
    plan = [f"{name}:{seconds / (4 if setting.quick else 1)}" for name, seconds in SECONDS.items()]
    return _run(setting, device, plan)


def peak(setting: Setting, device: str) -> list[Row]:
    share = 4 if setting.quick else 1
    return _run(setting, device, [f"{name}:{s / share}:peak" for name, s in PEAK_SECONDS.items()])


def books(setting: Setting) -> list[Row]:
    return _run(setting, "cuda", ["books"])


if __name__ == "__main__":
    print(json.dumps(list(measure(sys.argv[1], sys.argv[2:]))), flush=True)
