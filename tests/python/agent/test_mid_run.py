"""Searches in mid-run neither crash beside other threads' passes, nor change a training."""

import os

import pytest

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]

# Each thread keeps the graph that it is about to free where a search will walk into it.
CONTENDED = """
    import sys, threading, time, torch, _gpuleak
    from torch.utils.checkpoint import checkpoint
    from gpuleak import _heap
    from gpuleak._agent import mid_run, search
    device, wanted = sys.argv[1], int(sys.argv[2])
    latest, passes, done = {}, [0, 0], threading.Event()

    def train(number):
        net = torch.nn.Sequential(*[torch.nn.Linear(64, 64) for _ in range(12)]).to(device)
        while not done.is_set():
            rows = torch.randn(32, 64, device=device, requires_grad=True)
            out = checkpoint(net, rows, use_reentrant=True) if number else net(rows)
            latest[number] = out.sum()
            latest[number].backward()
            passes[number] += 1

    threads = [threading.Thread(target=train, args=(number,)) for number in range(2)]
    [thread.start() for thread in threads]
    while min(passes) < 3:
        time.sleep(0.01)
    made, real = [], search.search_now
    search.search_now = lambda _: made.append(real(search._gpuleak.SCOPE_EVERYTHING))
    before = list(passes)
    while len(made) < wanted:
        _heap.quietly(mid_run._search)
        time.sleep(0.003)
    done.set()
    [thread.join() for thread in threads]
    print(len(made) >= wanted, all(now > then for now, then in zip(passes, before)))
"""

SEEDED = """
    import sys, torch
    torch.manual_seed(0)
    layers = [torch.nn.Linear(64, 1024), torch.nn.Dropout(), torch.nn.Linear(1024, 2)]
    net = torch.nn.Sequential(*layers)
    optimizer = torch.optim.Adam(net.to(sys.argv[1]).parameters())
    forward = torch.compile(net, backend="aot_eager", fullgraph=True)
    history = []
    for _ in range(40):
        optimizer.zero_grad()
        forward(torch.randn(64, 64, device=sys.argv[1])).square().mean().backward()
        optimizer.step()
        history.append(forward(torch.randn(64, 64, device=sys.argv[1])).square().mean())
    print([loss.item().hex() for loss in history], dict(torch._dynamo.utils.counters["frames"]))
"""


@pytest.mark.parametrize("device", DEVICES)
def test_searches_beside_other_threads_passes(sweep, device):
    """GPULEAK_TEST_SEARCHES asks for more of them."""
    count = int(os.environ.get("GPULEAK_TEST_SEARCHES", "25"))
    outcome = sweep(
        CONTENDED, args=[device, count], env={"OMP_NUM_THREADS": "1"}, timeout=120 + 3 * count
    )
    assert (outcome.exit_code, outcome.stdout) == (0, "True True\n")
    # A sanitizer's quarantine is a rise in host memory that no search can explain.
    spots = [spot for spot in outcome.report["blind_spots"] if not spot.startswith("Host memory")]
    assert not [spot for spot in spots if "search" in spot]
    assert any(record["type"] == "holder" for record in outcome.records)


@pytest.mark.parametrize("device", DEVICES)
def test_a_seeded_training_gives_the_same_losses(sweep, device):
    watched, plain = sweep(SEEDED, args=[device]), sweep.plain(SEEDED, args=[device])
    assert any(record["type"] == "search" and record["in_mid_run"] for record in watched.records)
    assert (watched.exit_code, watched.stdout) == (0, plain.stdout)
