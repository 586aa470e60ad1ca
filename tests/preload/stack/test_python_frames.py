"""Frames that are read without the GIL are the ones that the interpreter itself reports."""

import json

import pytest

pytestmark = pytest.mark.usefixtures("stand_in")

PRELUDE = """
import asyncio, json, sys, traceback, device, gpuleak

def leak():
    with gpuleak.run():
        device.alloc(2)
    stack = traceback.extract_stack(sys._getframe(1))
    print(json.dumps([[frame.name, frame.lineno] for frame in reversed(stack)]))
"""


def stacks(outcome):
    """What gpuleak saw above leak(), and what Python did."""
    ours = []
    for run in outcome.runs:
        frames = [[f["function"], f["line"]] for f in run["outlived"][0]["allocated_at"]]
        ours.append(frames[[name for name, _ in frames].index("leak") + 1 :])
    return ours, [json.loads(line) for line in outcome.stdout.splitlines()]


def test_every_kind_of_frame(sweep, python):
    source = """
class Model:
    def __init__(self):
        leak()
    @property
    def größe(self):
        return [leak()
                for _ in range(2)]

def generator():
    yield leak()
    yield from map(lambda _: leak(),
                   [1])

async def coroutine():
    await asyncio.sleep(0)
    leak()

def make(count):
    for _ in range(count):  # Often enough for the interpreter to specialise the call.
        model = Model()
    return model

make(20).größe
list(generator())
asyncio.run(coroutine())
"""
    ours, theirs = stacks(sweep(PRELUDE + source, python=python))
    assert len(ours) == 25
    assert ours == theirs


def test_code_objects_that_share_an_address_are_told_apart(sweep, python):
    source = """
for n in range(40):
    names = {"leak": leak}
    exec("\\n" * n + f"def made_{n}(): leak()", names)
    names[f"made_{n}"]()
    names.clear()
"""
    ours, theirs = stacks(sweep(PRELUDE + source, python=python))
    assert [stack[0] for stack in ours] == [[f"made_{n}", n + 1] for n in range(40)]
    assert ours == theirs


def test_neighbouring_lines_are_told_apart_while_code_objects_die(sweep, python):
    """Each death changes every key, and must not turn one line's into another's."""
    source = """
        import ctypes, device, gpuleak
        allocate, address = device.cuda.cuMemAlloc_v2, ctypes.byref(ctypes.c_void_p())
        with gpuleak.run():
            for _ in range(40):
                allocate(address, 2 << 20)
                allocate(address, 2 << 20)
                eval("device.free(device.alloc(2))")
    """
    (run,) = sweep(source, python=python).runs
    assert [each["count"] for each in run["outlived"]] == [40, 40]


def test_stacks_that_end_in_the_same_frame_are_told_apart(sweep, python):
    """A walk expects the frames of an earlier one. These differ at any depth, or in length."""
    source = """
import random

def left(path): return step(path)
def right(path): return step(path)
def from_c(path): return next(map(step, [path]))
def resumed(path): return next(step(path) for _ in [0])
def step(path): return path[0](path[1:]) if path else next(innermost)

def forever():  # One frame, at one address, for every stack.
    while True:
        yield leak()

innermost = forever()
random.seed(1)
path = [left] * 70
for _ in range(60):
    path[random.randrange(70)] = random.choice([left, right, from_c, resumed])
    step(path[: random.choice([0, 1, 30, 70, 70, 70])])
"""
    outcome = sweep(PRELUDE + source, python=python)
    ours, theirs = stacks(outcome)
    assert len(ours) == 60
    assert ours == theirs


def test_native_frames_of_tensors_on_request(sweep):
    source = """
        import torch, gpuleak
        kept = []
        for _ in range(4):
            with gpuleak.run():
                kept.append(torch.empty(1 << 20))
    """
    (leak,) = sweep(source, "--native").findings("leak")
    assert (leak["allocated_at"][0]["function"], leak["allocated_at"][0]["line"]) == ("<module>", 5)
    assert any("empty" in frame["function"] for frame in leak["allocated_inside"])
