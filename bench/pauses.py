"""How long searches stop a training that leaks.

pauses.py SECONDS STEPS TENSORS    under gpuleak: keeps so many tensors in all
"""

import gc
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any

from costs import Setting
from results import Row, figure

LEAKED_BYTES = 400 << 20
kept: list[Any] = []


def train(seconds: float, steps: int, tensors: int) -> None:
    """Each step waits out its time, as it would for a GPU."""
    import torch

    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.ReLU(), torch.nn.Linear(8, 8))
    optimizer = torch.optim.AdamW(model.parameters())
    began = time.monotonic()
    for step in range(1, steps + 1):
        loss = model(torch.ones(2, 8)).sum()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        while len(kept) < tensors * step // steps:
            kept.append(loss.new_empty(LEAKED_BYTES // 4 // tensors))
        time.sleep(max(0, began + seconds * step / steps - time.monotonic()))


def measure(seconds: float, steps: int, tensors: int) -> Iterator[Row]:
    from gpuleak._agent import scopes, search

    searches: list[tuple[float, float]] = []
    search_now = search.search_now

    def timed(scope: search.Scope) -> None:
        began = time.thread_time()
        search_now(scope)
        searched = time.thread_time()
        gc.collect()
        searches.append((1e3 * (searched - began), 1e3 * (time.thread_time() - searched)))

    search.search_now = timed
    train(seconds, steps, tensors)
    in_mid_run = searches.copy()
    scopes.conclude()
    title = f"{seconds:g} s of training that leaks {tensors:,} tensors"
    share = sum(pause for pause, _ in searches) / 1e3 / seconds
    yield figure(f"{title}: share of its time", f"{len(searches)} searches", "%", [100 * share])
    longest = max(in_mid_run, key=lambda pair: pair[0] - pair[1])
    at_exit = [("at exit", pair) for pair in searches[len(in_mid_run) :]]
    for when, (pause, collection) in [("in mid-run", longest), *at_exit]:
        yield figure(f"{title}: longest {when}", "gc.collect()", "ms of CPU", [collection])
        yield figure(f"{title}: longest {when}", "search", "ms of CPU", [pause])


def rows(setting: Setting) -> Iterator[Row]:
    """Both trainings run at once, as they mostly wait."""
    length = ["15", "500"] if setting.quick else ["600", "20000"]
    trainings = [
        subprocess.Popen(
            [sys.executable, __file__, *length, str(tensors)],
            env={**os.environ, **setting.preload(), "OMP_NUM_THREADS": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        for tensors in (2_000, 100_000)
    ]
    for training in trainings:
        output, errors = training.communicate()
        if training.returncode:
            raise SystemExit(f"bench: pauses.py failed:\n{errors.decode()}")
        yield from json.loads(output)


if __name__ == "__main__":
    print(json.dumps(list(measure(float(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])))))
