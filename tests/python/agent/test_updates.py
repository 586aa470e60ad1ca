"""Optimizer steps are counted, and the program is none the wiser."""

import json

PROGRAM = """
import gc, json, sys, weakref
import torch

try:
    from _gpuleak import updates
except ImportError:
    updates = int

def make(cls=torch.optim.SGD):
    weight = torch.ones(4, requires_grad=True)
    return weight, cls([weight], 0.1)

def learn(weight, optimizer):
    weight.square().sum().backward()
    optimizer.step()

def count(iteration):
    iteration()
    before = updates()
    for _ in range(10):
        iteration()
    return updates() - before

class Clipped(torch.optim.SGD):
    def step(self):
        super().step()

def with_inner_gradients():
    for _ in range(3):
        torch.autograd.grad(one[0].square().sum(), one[0])
    learn(*one)

def one_pass_for_both():
    learn(*one)
    other[1].step()

one, other, clipped, kept = make(), make(), make(Clipped), []
counts = [
    count(lambda: one[1].step()),
    count(lambda: learn(*one)),
    count(with_inner_gradients),
    count(lambda: (learn(*one), learn(*other))),
    count(one_pass_for_both),
    count(lambda: learn(*clipped)),
    count(lambda: (kept.append(make()), learn(*kept[-1]))),
    count(lambda: learn(*make())),
]

# A step that is compiled is not counted, as that would take a graph break.
graphs = []
def backend(graph, _):
    graphs.append(len(graph.graph.nodes))
    return graph.forward

weight, optimizer = make(torch.optim.Adam)
for step in (torch.compile(f, backend=backend) for f in (optimizer.step, lambda: optimizer.step())):
    for _ in range(10):
        weight.square().sum().backward()
        step()
tallies = torch._dynamo.utils.counters
compiled = [graphs, sum(tallies["graph_break"].values()), weight.tolist()]

last = weakref.ref(kept[-1][1])
kept.clear()
print(json.dumps({"counts": counts, "compiled": compiled, "is_freed": last() is None}))
"""


def test_an_iteration_is_one_step_and_the_compiler_does_as_before(sweep):
    outcomes = [sweep.plain(PROGRAM), sweep.preloaded(PROGRAM)]
    assert all(outcome.exit_code == 0 for outcome in outcomes), outcomes
    plain, watched = (json.loads(outcome.stdout) for outcome in outcomes)
    assert watched["counts"] == [10] * 8
    assert watched["compiled"] == plain["compiled"]
    assert watched["is_freed"]
