"""One training with no runs marked. The argument says what becomes of its outputs."""

import collections
import gc
import sys

import torch

torch.manual_seed(0)
net = torch.nn.Sequential(torch.nn.Linear(64, 512), torch.nn.ReLU(), torch.nn.Linear(512, 512))
optimizer = torch.optim.SGD(net.parameters(), lr=0.01, momentum=0.9)
history = []
recent = collections.deque(maxlen=500)


def in_history():
    history.append(net(torch.randn(64, 64)).square().mean())


def in_recent():
    recent.append(torch.randn(64, 512))


def in_cycle():
    ring = [torch.randn(64, 512)]
    ring.append(ring)


gc.disable()
for _ in range(80):
    optimizer.zero_grad()
    net(torch.randn(64, 64)).square().mean().backward()
    optimizer.step()
    for name in sys.argv[1:]:
        globals()[f"in_{name}"]()
