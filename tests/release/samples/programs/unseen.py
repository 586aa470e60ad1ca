"""The driver's figure rises by a route that no hook sees, in as many runs as the argument says."""

import sys

import device

import _gpuleak
import gpuleak
from gpuleak._agent.records import write

weights = device.alloc(100)
# PyTorch's adapter writes these three only on a real GPU.
_gpuleak.note_limit(0, 900 << 20)
write("check", device=0, tracked=0, allocated=0)
write("caches", device=0, stranded=0, plans=3, most_plans=4096)

for number in range(int(sys.argv[1])):
    with gpuleak.run(f"run {number}"):
        device.free(device.alloc(2))
        device.alloc(96, "stand_in_take")
