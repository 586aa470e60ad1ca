"""What watching host memory costs: a search beside gc.collect(), and a job whose memory is flat.

Each heap has PyTorch imported. The collector has least to do for numbers and texts, which it only
passes, while a search must weigh each.
"""

import gc
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from costs import Setting
from holders import Record, milliseconds
from results import Row, figure, summarise

# How many objects each item is, and how to make it.
SHAPES: dict[str, tuple[int, Callable[[int], object]]] = {
    "records": (9, lambda number: Record(number, None)),
    "lists of numbers": (101, lambda number: [number / step for step in range(1, 101)]),
    "dicts of texts": (3, lambda number: {"path": f"{number}.png", "label": f"class {number}"}),
}
STEPS = 20_000
FIRST_SAMPLES = 64  # So many of a process's first tasks each bring a sample.
kept: list[object] = []


def search(shape: str, objects: int, samples: int) -> list[Row]:
    import torch  # noqa: F401

    from gpuleak import _heap
    from gpuleak._holders.host import search_host

    def once() -> None:
        kept.extend(make(number) for number in range(objects // each // 1000))
        found = _heap.quietly(search_host, tuple, False)
        assert found
        assert found.bytes > 24 * objects

    each, make = SHAPES[shape]
    gc.disable()
    kept.extend(map(make, range(objects // each)))
    gc.collect()
    once()
    times: dict[str, list[float]] = {"gc.collect()": [], "search": []}
    for _ in range(samples):
        times["gc.collect()"].append(milliseconds(gc.collect))
        times["search"].append(milliseconds(once))
    return summarise(f"host memory, {objects:,} objects in {shape}", "ms of CPU", times)


def flat_job() -> dict[str, float]:
    import torch

    import _gpuleak

    task, start = _gpuleak.counting_tasks(int, int), time.thread_time()
    for _ in range(FIRST_SAMPLES):
        task()
    sample = (time.thread_time() - start) / FIRST_SAMPLES
    model, start = torch.nn.Linear(256, 256), time.thread_time()
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(STEPS):
        model(torch.ones(8, 256)).sum().backward()
        optimizer.step()
    return {"sample": sample, "job": time.thread_time() - start}


def rows(setting: Setting) -> Iterator[Row]:
    environment = {
        **os.environ,
        "PYTHONPATH": str(setting.build / "python"),
        "OMP_NUM_THREADS": "1",
    }
    for shape in SHAPES:
        heap = [shape, *(("500000", "3") if setting.quick else ("5000000", "7"))]
        command = [sys.executable, __file__, *heap]
        yield from json.loads(subprocess.check_output(command, env=environment))

    out = setting.scratch / "flat"
    command = [str(setting.build / "gpuleak"), "--out", str(out), sys.executable, __file__]
    seconds = json.loads(
        subprocess.check_output(command, env=environment, stderr=subprocess.DEVNULL)
    )
    journals = "".join(map(Path.read_text, out.glob("*.jsonl")))
    spent = journals.count('{"type":"checkpoint"') * seconds["sample"]
    title = f"host memory, flat for {STEPS:,} small steps"
    yield figure(title, "searches", "count", [journals.count('{"type":"host_search"')])
    yield figure(f"{title}: one sample", "gpuleak", "µs of CPU", [seconds["sample"] * 1e6])
    yield figure(f"{title}: all samples", "gpuleak", "% of the job", [100 * spent / seconds["job"]])


if __name__ == "__main__":
    figures = search(sys.argv[1], *map(int, sys.argv[2:])) if sys.argv[1:] else flat_job()
    print(json.dumps(figures), flush=True)
    os._exit(0)  # Freeing the heap would take longer than the benchmark.
