"""Runs each scenario's trial() several times, and prints what the search makes of it.

Standard input has {name: [source, remedy]}. The remedy is run afterwards, to see what it leaves.
"paste" stands for the code in the advice, and "cut" for emptying or deleting the marked link.
Under the preload the blocks are PyTorch's tensors.
"""

import contextlib
import dataclasses
import gc
import json
import sys
import textwrap
import types

import buffers

import gpuleak
from gpuleak._holders import Block, find_holders
from gpuleak._holders.paths import joined

RUNS = 6
PRELUDE = """
import atexit, collections, contextvars, ctypes, dataclasses, functools, gc, logging, queue
import signal, sys, threading, traceback, types, weakref
from buffers import Buffer
class Model:
    def __init__(self):
        self.weight, self.bias = Buffer(2 << 20), Buffer(64 << 10)
    def save(self, *_):
        pass
"""
TORCH_PRELUDE = """
import numpy, torch
def build():
    return torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 64))
def fit(model, optimizer=None):
    loss = model(torch.randn(4, 64)).square().mean()
    loss.backward()
    if optimizer:
        optimizer.step()
    return loss
"""
_gpuleak = sys.modules.get("_gpuleak")
with_torch = _gpuleak is not None


def blocks_after(run):
    """What is live of the runs after this one."""
    blocks = buffers.live.values()
    if with_torch:
        blocks = [
            Block(b.address, b.size, b.run) for b in _gpuleak.blocks(_gpuleak.SCOPE_SURVIVORS)
        ]
    return [block for block in blocks if block.run > run]


@contextlib.contextmanager
def next_run():
    buffers.run += 1
    with gpuleak.run():
        yield


def play(source, remedy):
    app = sys.modules["app"] = types.ModuleType("app")
    app.__file__ = "/home/user/app.py"
    app.app = app
    with next_run():
        exec(compile(PRELUDE + TORCH_PRELUDE * with_torch, app.__file__, "exec"), vars(app))
        exec(compile(textwrap.dedent(source), app.__file__, "exec"), vars(app))
    set_up = buffers.run
    keys = []
    for number in range(1, RUNS + 1):
        with next_run():
            app.trial(number)
        if number in (RUNS // 2, RUNS):
            blocks = blocks_after(set_up)
            found = find_holders(blocks)
            keys.append(sorted(holder.key for holder in found.holders))

    holders = [dataclasses.asdict(holder) for holder in found.holders]
    for holder, given in zip(holders, found.holders, strict=True):
        del holder["steps"], holder["other_paths"]
        holder |= {"held_by": given.held_by, "also_held_by": given.also_held_by}
        holder["advice"] = holder["advice"][-1].text
        holder["path"] = joined(holder["held_by"])
        holder["cut_at"] = joined(holder["held_by"][: holder["cut"] + 1])
        holder["also"] = [joined(steps) for steps in holder["also_held_by"]]
        holder["runs"] = len({blocks[index].run for index in holder["blocks"]})
        holder["bytes"] = sum(blocks[index].size for index in holder.pop("blocks"))
    if remedy == "paste":
        lines = holders[0]["advice"].split("\n")
        remedy = "\n".join(line[4:] for line in lines if line.startswith("    "))
    if remedy == "cut":
        link = holders[0]["cut_at"]
        remedy = link.replace("[*]", ".clear()") if link.endswith("[*]") else f"del {link}"
    exec(remedy or "", vars(app))
    left = sum(block.size for block in blocks_after(set_up))
    return {"holders": holders, "keys": keys, "unexplained": len(found.unexplained), "left": left}


gc.disable()
buffers.run = 0
results, finished = {}, []
for name, (source, remedy) in json.load(sys.stdin).items():
    results[name] = play(source, remedy)
    finished.append(sys.modules["app"])
    sys.modules[f"app_{len(finished)}"] = finished[-1]
print(json.dumps(results))
