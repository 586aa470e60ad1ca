"""The Python workloads that turns.py times.

worker.py python
worker.py cpu|cuda [python|all]    PyTorch, with its recorder taking these stacks
"""

import copy
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

Workloads = dict[str, Callable[[], float]]
TENSORS = 5000


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def parse(text: str) -> int:
    return int(text)


def mixed_work() -> None:
    """Containers, generators, the standard library and exceptions that cross a frame."""
    rows = [{"id": n, "words": [str(k) for k in range(8)]} for n in range(300)]
    rows = json.loads(json.dumps(copy.deepcopy(rows)))
    rows.sort(key=lambda row: -sum(parse(word) for word in row["words"]) % (row["id"] + 1))
    for _ in rows:
        try:
            parse("none")
        except ValueError:
            continue


def python_workloads() -> Workloads:
    return {"calls": lambda: seconds(lambda: fibonacci(23)), "mixed": lambda: seconds(mixed_work)}


def bert_steps(torch: Any) -> Workloads:
    import transformers

    with torch.device("cuda"):
        model = transformers.BertForSequenceClassification(transformers.BertConfig())
        tokens, labels = torch.randint(30000, (8, 128)), torch.randint(2, (8,))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)

    def step(batch: int) -> None:
        model(input_ids=tokens[:batch], labels=labels[:batch]).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        torch.cuda.synchronize()

    def steps(batch: int, precision: str) -> float:
        torch.set_float32_matmul_precision(precision)
        return statistics.median(seconds(lambda: step(batch)) for _ in range(5))

    # The GPU may set the pace of the first. In the second it waits, so all that a tool adds shows.
    return {"full step": lambda: steps(8, "highest"), "light step": lambda: steps(4, "high")}


def torch_workloads(device_name: str, stacks: str = "") -> Workloads:
    import torch

    torch.set_num_threads(1)
    device = torch.device(device_name)
    if stacks:
        torch.cuda.memory._record_memory_history(stacks=stacks, max_entries=20_000)

    def tensors(depth: int) -> float:
        if depth > 0:
            return tensors(depth - 1)
        began = time.perf_counter()
        for _ in range(TENSORS):
            torch.empty(256, device=device)
        return (time.perf_counter() - began) / TENSORS

    workloads: Workloads = {"tensor": lambda: tensors(0), "deep tensor": lambda: tensors(30)}
    return workloads | (bert_steps(torch) if device_name == "cuda" else {})


def trial(workloads: Workloads) -> None:
    """The run function: all that is timed happens inside one run."""
    for work in workloads.values():
        work()
    print("ready", os.getpid(), flush=True)
    for line in sys.stdin:
        print("seconds", workloads[line.strip()](), flush=True)


if __name__ == "__main__":
    trial(python_workloads() if sys.argv[1] == "python" else torch_workloads(*sys.argv[1:]))
