"""Leaks that are now named by another link than the release's: in pytest's items, and in graphs."""

import pytest
import torch

import gpuleak

weight = torch.ones(1024, requires_grad=True)
hidden = torch.zeros(())
state = (torch.zeros(()), torch.zeros(()))
loss = None


@pytest.fixture(autouse=True)
def one_run_each(request):
    with gpuleak.run(request.node.name):
        yield


def in_item(item, record):
    item.outputs = torch.ones(1 << 20)
    record("output", item.outputs)


def in_carried_state():
    global hidden, loss
    hidden = (torch.ones(1024, 1024) * weight).mean() + hidden
    loss = (torch.ones(64, 1024) * weight).mean() + hidden


def in_tuple():
    global state
    state = (state[0] + (torch.ones(1024, 1024) * weight).mean(), torch.zeros(()))


@pytest.mark.parametrize("number", range(5))
def test_it(request, record_property, number):
    in_item(request.node, record_property)
    in_carried_state()
    in_tuple()
