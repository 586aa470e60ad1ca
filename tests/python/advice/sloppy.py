"""Code in which the obvious edit is wrong, each beside its like in which it is right.

As a script, it prints each one that gets the wrong answer. The peak is at the line with `#@`, and
`HOLE` is filled with the harmless text and then with the trap.
"""

import itertools
import sys
import types
from pathlib import Path

import torch  # noqa: F401  The proofs ask the loaded release about its layers.

from gpuleak._holders.advice import Program, peak
from gpuleak._holders.advice.case import Form, Shape

HEAD = "import cProfile, functools, inspect, sys, timeit, torch\nfrom torch import nn\n"
VARIABLE = "x = torch.ones(3)\nprint(x.sum())\ntrain()  #@\nHOLE"
VARIABLE_TRAPS = [
    "timeit.timeit('x.sum()', 'from __main__ import x')",
    "cProfile.run('print(x)')",
    "table.query('size < @x.ndim')",
    "print(inspect.getargvalues(inspect.currentframe()).locals['x'])",
    "class Tee:\n    def write(self, text): sys.stdout.write(text * len(x))\nprint(1, file=Tee())",
    "launch(addresses)\ndef address_of(each): return each[0].data_ptr()",
]
STEP = """net = nn.Linear(4, 4)
class Stats:
    @property
    def norm(self): return NORM
stats = Stats()
def fit(callback):
    for rows in batches:
        TOP
        try:
            loss = net(rows).sum()  #@
            callback(stats.norm)
            net.zero_grad()
            loss.backward()
        except RuntimeError:
            continue
def show(_): print(net.bias.grad)
fit(CALLBACK)"""
STEP_PARTS = {"NORM": "1", "TOP": "pass", "CALLBACK": "print"}
STEP_TRAPS = [
    {"NORM": "net.bias.grad"},
    {"TOP": "print(net.bias.grad)"},
    {"CALLBACK": "show"},
    {"CALLBACK": "lambda _: print(net.bias.grad)"},
]
TEACHER = """class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.relu = LAYER, nn.ReLU(inplace=True)
    @DECORATOR
    def scale(self):
        SCALE
    def forward(self, x):
        FIRST
        x = self.layer(x)
        x = self.relu(x)
        return x * self.scale
class Task:
    def __init__(self):
        self.net = Net()
    def step(self, x):
        goal = self.net(x).detach()  #@
        return (self.net(x) - goal).sum()
Task().step(torch.ones(4))"""
TEACHER_PARTS = {
    "LAYER": "nn.Sequential(nn.Linear(4, 4), nn.ReLU(True))",
    "DECORATOR": "property",
    "SCALE": "return 2",
    "FIRST": "pass",
    "CALLER": "",
}
TEACHER_TRAPS = [
    {"LAYER": "nn.Sequential(nn.ReLU(True), nn.Linear(4, 4))"},
    {"LAYER": "nn.LSTM(4, 4)"},
    {"FIRST": "x = self.relu(x)"},
    {"FIRST": "x = nn.functional.relu(x, inplace=True)"},
    {"FIRST": "x = nn.functional.scaled_dot_product_attention(x, x, x, x.exp())"},
    {"DECORATOR": "functools.cached_property"},
    {"SCALE": "self.kept = self.layer(torch.ones(4)); return self.kept"},
    {"CALLER": "/site-packages/torch/amp/autocast_mode.py"},
    {"CALLER": "/site-packages/lightning/pytorch/strategies/strategy.py"},
]
SHARED = """teacher = nn.Linear(4, 4)
x = torch.ones(3)
loss = (x - teacher(  #@
    torch.ones(4)).detach()).sum()
loss.backward()
"""
numbers = itertools.count()


def load(text, parts):
    for word, part in parts.items():
        text = text.replace(word, part)
    text = f"{HEAD}{text}\n"
    path = Path(sys.argv[1], f"job_{next(numbers)}.py")
    path.write_text(text)
    module = sys.modules["__main__"] = sys.modules["__mp_main__"] = types.ModuleType("__main__")
    module.__file__ = str(path)
    return str(path), text[: text.index("#@")].count("\n") + 1


def unread(path, line):
    held = peak.Held("x", Shape(Form.TENSOR), True)
    return peak.unread(program, [peak.Frame(path, 0, line, (held,))])


def zero_grad(path, line):
    return peak.late_zero_grad(program, [peak.Frame(path, 8, line)])


def graph_off(path, line, caller=""):
    item = peak.graph_off(program, [(path, line), *[(caller, 1)] * bool(caller)])
    return [item] if item else []


itself = sys.modules["__main__"]  # Each program takes its place.
for ask, text, harmless, traps in (
    (unread, VARIABLE, {"HOLE": "cProfile.run('1')"}, [{"HOLE": t} for t in VARIABLE_TRAPS]),
    (zero_grad, STEP, STEP_PARTS, STEP_TRAPS),
    (graph_off, TEACHER, TEACHER_PARTS, TEACHER_TRAPS),
):
    for trap in ({}, *traps):
        place, program = load(text, harmless | trap), Program()
        items = ask(*place, *filter(None, [trap.get("CALLER")]))
        if any(item.edits for item in items) == bool(trap):
            print(ask.__name__, trap or "missed")

# The judge may keep one of two items that must share a line, and that one's edits must compile.
(path, line), program = load(SHARED, {}), Program()
both = [*graph_off(path, line), *unread(path, line + 2)]
shared = [item._replace(ways=item.ways[:1]) for item in both]
for edits in (*peak.together(both), *peak.together(shared)):
    lines = Path(path).read_text().split("\n")
    for edit in edits:
        lines[edit.line - 1] = edit.after
    compile("\n".join(lines), path, "exec")
    if len(both) != 2 or not edits:
        print("shared", both)
