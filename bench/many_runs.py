"""A sweep of tiny runs beside 10,000 live tensors. It prints its seconds and its peak memory.

many_runs.py cpu|cuda RUNS clean|leaking
"""

import resource
import sys
import time

import torch

device, runs, leaks = sys.argv[1], int(sys.argv[2]), sys.argv[3] == "leaking"
live = [torch.empty(64, device=device) for _ in range(10_000)]
kept = []


def trial() -> None:
    scratch = torch.empty(1 << 19, device=device)  # Past the tolerance, as a real run is.
    if leaks:
        kept.append(scratch.new_empty(256))


began = time.perf_counter()
for _ in range(runs):
    trial()
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
