"""Runs that leave one finding of each verdict but `orphan`, in a process that learns its rank."""

import gc

import torch
import torch.distributed

import gpuleak

torch.distributed.init_process_group(
    "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
)
results = []
data = {}


def in_results():
    results.append(torch.ones(1 << 20))


def in_cycle():
    ring = [torch.ones(3 << 18)]
    ring.append(ring)


def in_data():
    if not data:
        data["train"] = torch.ones(5 << 18)


def in_latest():
    return torch.ones(2 << 20)


gc.disable()
for number in range(5):
    with gpuleak.run(f"trial {number}"):
        latest = in_latest()
        in_results()
        in_cycle()
        in_data()
