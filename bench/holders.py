"""Times a search for holders beside gc.collect() on the same heap, and measures its memory.

Each heap has PyTorch imported, six leaked trainers of BERT's shape (narrow, since only the number
of tensors matters), and records that bring it up to size. In the "linked" heap every record also
refers to the object that keeps the trainers, so the search can rule none of them out.

A search is also timed on a list that has been given a great many tensors, or records of one each.
"""

import gc
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from results import Row, figure, summarise

RUNS = 6
LAYERS = 12
SIZES = (500_000, 5_000_000)
SHAPES = ("plain", "linked")
MANY_TENSORS = 100_000
ITEMS = ("tensors", "records")


class Record:
    def __init__(self, number: int, sweep: object) -> None:
        self.sweep = sweep
        self.tokens = [number, number + 1]
        self.labels = {"spans": [(number, [])], "text": str(number)}


class Sweep:
    def __init__(self) -> None:
        self.results: list[Trainer] = []


class Trainer:
    def __init__(self) -> None:
        import torch

        layers = (torch.nn.TransformerEncoderLayer(8, 2, 8) for _ in range(LAYERS))
        self.model = torch.nn.Sequential(*layers)
        self.optimizer = torch.optim.AdamW(self.model.parameters())
        self.model(torch.ones(2, 8)).sum().backward()
        self.optimizer.step()

    def tensors(self) -> Iterator[Any]:
        for weight in self.model.parameters():
            yield from (weight, weight.grad, *self.optimizer.state[weight].values())


sweep = Sweep()
records: list[Record] = []
history: list[object] = []


def grow_heap(objects: int, shape: str) -> int:
    gc.collect()
    gc.disable()
    owner = sweep if shape == "linked" else None
    before = len(gc.get_objects())
    records.extend(Record(number, owner) for number in range(1000))
    each = (len(gc.get_objects()) - before) // 1000
    records.extend(Record(number, owner) for number in range((objects - before) // each - 1000))
    gc.collect()
    return before + each * len(records)


def status_bytes(field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) << 10


def milliseconds(work: Callable[[], object]) -> float:
    start = time.thread_time()
    work()
    return 1000 * (time.thread_time() - start)


def measure(objects: int, shape: str, samples: int) -> list[Row]:
    from gpuleak._holders import Block, find_holders

    sweep.results += (Trainer() for _ in range(RUNS))
    blocks = [
        Block(tensor.data_ptr(), tensor.nbytes, run)
        for run, trainer in enumerate(sweep.results, 1)
        for tensor in trainer.tensors()
    ]

    def search() -> None:
        found = find_holders(blocks)
        assert [holder.key for holder in found.holders] == ["__main__.sweep.results[*]"], found
        assert len(found.holders[0].blocks) == len(blocks)

    count = grow_heap(objects, shape)
    # The first search, so that it can reuse no memory of an earlier one.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    resident = status_bytes("VmRSS")
    search()
    peak = status_bytes("VmHWM") - resident

    times: dict[str, list[float]] = {"gc.collect()": [], "search": []}
    for _ in range(samples):
        times["gc.collect()"].append(milliseconds(gc.collect))
        times["search"].append(milliseconds(search))
    heap = f"{shape} heap of {count:,} objects and {len(blocks):,} leaked tensors"
    return [
        *summarise(f"holders, {heap}", "ms of CPU", times),
        figure(f"holders' peak memory, {heap}", "search", "bytes per object", [peak / count]),
    ]


def measure_many(count: int, items: str, samples: int) -> list[Row]:
    import torch

    from gpuleak._holders import Block, find_holders

    blocks = []
    for number in range(count):
        tensor = torch.empty(4)
        history.append(tensor if items == "tensors" else {"step": number, "loss": tensor})
        blocks.append(Block(tensor.data_ptr(), tensor.nbytes, 1 + RUNS * number // count))
    del tensor

    def search() -> None:
        found = find_holders(blocks, stack_of=lambda _: [(__file__, 1)])
        assert [(h.key, len(h.blocks)) for h in found.holders] == [("__main__.history[*]", count)]

    times = [milliseconds(search) for _ in range(samples)]
    return [figure(f"holders, a list of {count:,} {items}", "search", "ms of CPU", times)]


def rows(build: Path, quick: bool) -> Iterator[Row]:
    """Each heap gets a process of its own."""
    environment = {**os.environ, "PYTHONPATH": str(build / "python"), "OMP_NUM_THREADS": "1"}
    heaps = [(objects, shape) for objects in (SIZES[:1] if quick else SIZES) for shape in SHAPES]
    for count, shape in [*heaps, *((MANY_TENSORS, items) for items in ITEMS)]:
        command = [sys.executable, __file__, str(count), shape, "3" if quick else "7"]
        yield from json.loads(subprocess.check_output(command, env=environment))


if __name__ == "__main__":
    chosen = measure_many if sys.argv[2] in ITEMS else measure
    print(json.dumps(chosen(int(sys.argv[1]), sys.argv[2], int(sys.argv[3]))), flush=True)
    os._exit(0)  # Freeing the heap would take longer than the benchmark.
