"""Seeded collections of tensors, searched with the short cuts for many items and without them."""

import collections
import json
import random
import sys
import types
from unittest import mock

import torch

from gpuleak._holders import Block, find_holders, links, readers, torch_reader, tree

kept = types.SimpleNamespace()


def make(seed):
    chance, blocks = random.Random(seed), []

    def tensor(run, size=None):
        new = torch.empty(size or chance.choice((4, 4, 8, 2048)))
        blocks.append(Block(new.data_ptr(), new.nbytes, run))
        return new

    def with_gradient(run):
        new = tensor(run, 4)
        new.grad = tensor(run, 4)
        return new

    def with_attribute(run):
        new = tensor(run)
        new.extra = tensor(1)
        return new

    kinds = [
        tensor,
        tensor,
        lambda run: tensor(run, 2048)[:1],
        lambda run: tensor(run).requires_grad_(),
        lambda run: {"loss": tensor(run), "step": run},
        lambda run: (tensor(run), tensor(run)),
        lambda run: {"old": tensor(1), "new": tensor(run)},
        lambda run: [tensor(run), tensor(run)],
        lambda run: {"__name__": "cell", "__builtins__": {}, "x": tensor(run)},
        with_gradient,
        with_attribute,
    ]
    containers = [list, tuple, collections.deque, lambda items: dict(enumerate(items))]
    for name in "abcdef":
        own, runs = chance.sample(kinds, chance.choice((1, 1, 2))), chance.choice((1, 2, 5))
        count = chance.choice((1, 2, 30))
        items = [chance.choice(own)(1 + runs * at // count) for at in range(count)]
        setattr(kept, name, chance.choice(containers)(items))
    kept.second = collections.deque(items[::2])
    return blocks


def search(blocks):
    return find_holders(blocks, stack_of=lambda index: [(__file__, 1 + index % 50)])


def compare(seed):
    """Returns how many collections were taken whole."""
    blocks = make(seed)
    whole, taken = links._Round._for_all_items, []
    with mock.patch.object(
        links._Round, "_for_all_items", lambda *given: taken.append(1) or whole(*given)
    ):
        quick = search(blocks)
    with (
        mock.patch.object(tree.Tree, "has_only_items", lambda *_: False),
        mock.patch.object(
            torch_reader.TorchReader, "plain_addresses", readers.Reader.plain_addresses
        ),
    ):
        assert search(blocks) == quick, seed
    assert not quick.unexplained, seed
    return len(taken)


if __name__ == "__main__":
    print(json.dumps(sum(map(compare, range(int(sys.argv[1]))))))
