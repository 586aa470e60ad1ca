"""Jobs with no hint and no sweep: what grows is named, and what is bounded is not accused."""

import textwrap

import pytest

from support.stand_in import MIB

IMPORTS = "torch,torch._dynamo,torchmetrics"

PRELUDE = """
import collections, copy, functools, gc, os, sys, threading, time, torch
from torch import nn
sys.modules["_gpuleak"].tensor_bytes(0)  # Gives this fork a journal at once, as a program has.
torch.manual_seed(0)
net = nn.Sequential(nn.Linear(64, 512), nn.ReLU(), nn.Linear(512, 512))
def rows(count=64):
    return torch.randn(count, 64)
def step(optimizer):
    optimizer.zero_grad()
    loss = net(rows()).square().mean()
    loss.backward()
    optimizer.step()
    return loss
def adam():
    return torch.optim.Adam(net.parameters())
def infer(count=64):
    with torch.no_grad():
        return net(rows(count))
"""

# The source, and words in the holder's path.
LEAKS = {
    "many_small_tensors": (
        """
        optimizer, crumbs = adam(), []
        for _ in range(100):
            step(optimizer)
            crumbs += [torch.empty(1024) for _ in range(60)]
        """,
        ["crumbs"],
    ),
    "owner_ends_as_garbage": (
        """
        class Job:
            def __init__(self):
                self.results, self.itself = [], self
        def main():
            job = Job()
            for _ in range(60):
                job.results.append(infer())
        gc.disable()
        main()
        """,
        ["results"],
    ),
    "local_of_main": (
        """
        def main():
            optimizer, history = adam(), []
            for _ in range(60):
                step(optimizer)
                history.append(net(rows()).square().mean())
        main()
        """,
        ["history", "grad_fn"],
    ),
    "training_then_testing": (
        """
        def train():
            optimizer, history = adam(), []
            for _ in range(40):
                step(optimizer)
                history.append(infer())
        train()
        for _ in range(400):
            infer()
        """,
        ["history"],
    ),
    "running_total": (
        """
        total = 0
        for _ in range(40):
            total += net(rows()).square().mean()
        """,
        ["total", "grad_fn"],
    ),
    "concatenated": (
        """
        scores = infer()
        for _ in range(60):
            scores = torch.cat([scores, infer()])
            scores.argmax(1)
        """,
        ["scores"],
    ),
    "a_copy_in_each_epoch": (
        """
        optimizer, snapshots = adam(), []
        for epoch in range(6):
            for _ in range(15):
                step(optimizer)
            snapshots.append(copy.deepcopy(net.state_dict()))
        """,
        ["snapshots"],
    ),
    "quiet_start": (
        """
        optimizer, late = adam(), []
        for number in range(200):
            step(optimizer)
            if number > 160:
                late.append(infer())
        """,
        ["late"],
    ),
    "under_epoch_outputs": (
        """
        outputs, samples = [], []
        for epoch in range(4):
            for _ in range(30):
                outputs.append(infer(256))
                samples.append(infer(16))
            outputs.clear()
        """,
        ["samples"],
    ),
    "bound_that_does_not_fit": (
        """
        recent = collections.deque(maxlen=10**9)
        for _ in range(60):
            recent.append(infer())
        """,
        ["recent"],
    ),
    "metric": (
        """
        import torchmetrics
        metric = torchmetrics.AUROC(task="multiclass", num_classes=512)
        for _ in range(40):
            metric.update(infer(), torch.randint(512, (64,)))
        """,
        ["metric"],
    ),
    "worker_thread_and_os_exit": (
        """
        def serve():
            replies = {}
            for number in range(300):
                replies[number] = infer()
                time.sleep(0.002)
        worker = threading.Thread(target=serve)
        worker.start()
        worker.join()
        os._exit(0)
        """,
        ["replies"],
    ),
    "asyncio": (
        """
        import asyncio
        async def main():
            answers = []
            async def answer():
                answers.append(infer())
            for _ in range(60):
                await asyncio.create_task(answer())
        asyncio.run(main())
        """,
        ["answers"],
    ),
    "failed_search": (
        """
        import gpuleak._holders.search
        gpuleak._holders.search.find_holders.__kwdefaults__["seconds"] = 0
        kept = [infer() for _ in range(60)]
        """,
        ["unknown"],
    ),
}

# The source, and words in the reason for which its largest finding is bounded.
HEALTHY = {
    "output_with_its_graph": (
        """
        model = nn.Sequential(nn.Embedding(256, 8), nn.Linear(8, 1024))
        for length in range(8, 200, 2):
            logits = model(torch.zeros(8, length, dtype=torch.long))
        """,
        "work in hand",
    ),
    "in_a_function": (
        "def main():\n    o = adam()\n    [step(o).item() for _ in range(40)]\nmain()",
        "",
    ),
    "only_built": ("model = nn.Sequential(*[nn.Linear(256, 256) for _ in range(40)])", ""),
    "one_deep_pass": (
        """
        layer = nn.TransformerEncoderLayer(64, 2, 256)
        model = nn.Sequential(nn.Embedding(9, 64), nn.LayerNorm(64), nn.Linear(64, 64),
                              nn.TransformerEncoder(layer, 12, enable_nested_tensor=False))
        output = model(torch.ones(64, 8, dtype=torch.long))
        """,
        "",
    ),
    "data_loaded_first": (
        """
        data = [torch.randn(64, 64) for _ in range(3000)]
        for batch in data[:20]:
            net(batch).sum().backward()
        """,
        "",
    ),
    "saved_at_the_end": (
        """
        for _ in range(60):
            infer()
        copies = [net[2].weight.clone() for _ in range(30)]
        """,
        "",
    ),
    "filling_deque": (
        "replay = collections.deque(maxlen=500)\nfor _ in range(80):\n    replay.append(infer())",
        "a deque of at most 500",
    ),
    "filling_cache": (
        """
        embed = functools.lru_cache(maxsize=100)(lambda key: infer())
        for key in range(80):
            embed(key)
        """,
        "a cache of at most 100",
    ),
    "ring_by_hand": (
        """
        ring = []
        for _ in range(100):
            ring.append(infer())
            del ring[:-70]
        """,
        "",
    ),
    "epoch_outputs": (
        """
        for epoch in range(3):
            outputs = []
            for _ in range(40):
                outputs.append(infer())
        """,
        "",
    ),
    "unfreezing": (
        """
        net = nn.Sequential(nn.Linear(64, 512), *[nn.Linear(512, 512) for _ in range(8)])
        optimizer = adam()
        net.requires_grad_(False)
        for layer in reversed(net):
            layer.requires_grad_(True)
            for _ in range(5):
                step(optimizer)
        """,
        "",
    ),
    "longer_inputs": (
        "for count in range(16, 1600, 16):\n    logits = infer(count)",
        "the work in hand",
    ),
    "generation": (
        """
        class Attention(nn.Module):
            seen = torch.zeros(1, 8192)
            def forward(self, token):
                self.seen = torch.cat([self.seen, token])
                scores = (token @ self.seen.T).softmax(1)
                return scores @ self.seen
        model, token = Attention(), torch.ones(1, 8192)
        for _ in range(300):
            token = model(token)
        """,
        "the work in hand",
    ),
    "test_outputs_after_training": (
        """
        optimizer = adam()
        for _ in range(40):
            step(optimizer)
        outputs = [infer() for _ in range(60)]
        """,
        "one last pass",
    ),
    "deleted_model": (
        """
        optimizer = adam()
        step(optimizer).item()
        del net
        gc.disable()
        ring = [torch.ones(1 << 20)]
        ring.append(ring)
        del ring
        """,
        "",
    ),
}

HOGWILD = """
import torch, torch.multiprocessing as mp
net = torch.nn.Linear(512, 1024).share_memory()
def train():
    optimizer = torch.optim.Adam(net.parameters())
    for _ in range(5):
        net(torch.ones(512)).sum().backward()
        optimizer.step()
workers = [mp.get_context("fork").Process(target=train) for _ in range(3)]
[worker.start() for worker in workers]
[worker.join() for worker in workers]
"""

SCRIPTS = {
    name: PRELUDE + textwrap.dedent(source) for name, (source, _) in (LEAKS | HEALTHY).items()
}
SCRIPTS["forked_server"] = (
    "".join(line for line in SCRIPTS["local_of_main"].splitlines(True) if "_gpuleak" not in line)
    .replace("adam(), []", "None, []")
    .replace("step(optimizer)\n", "pass\n")
)


def searches(outcome):
    return [r for r in outcome.records if r["type"] == "search" and r["in_mid_run"]]


def test_growth_is_named_with_its_holder(scripts, subtests):
    for name, (_, words) in (LEAKS | {"forked_server": LEAKS["local_of_main"]}).items():
        with subtests.test(name):
            outcome = scripts[name]
            gating = [finding for finding in outcome.report["findings"] if finding["gates"]]
            assert [(f["verdict"], f["within_run"]) for f in gating] == [("leak", True)], outcome
            assert all(word in " ".join(gating[0]["held_by"]) for word in words), outcome


def test_healthy_jobs_pass_with_two_searches_at_most(scripts, subtests):
    for name, (_, reason) in HEALTHY.items():
        with subtests.test(name):
            outcome = scripts[name]
            assert outcome.exit_code == 0, outcome
            assert len(searches(outcome)) <= 2
            if reason:
                assert any(reason in f.get("bounded_by", "") for f in outcome.findings("kept"))


def test_thousands_of_tensors_are_not_searched_once_their_holder_is_known(scripts):
    records = scripts["many_small_tensors"].records
    assert max(record["bytes"] for record in records if record["type"] == "holder") < 12 * MIB


def test_the_report_gives_rates_and_largest_holders(scripts):
    (leak,) = scripts["local_of_main"].findings("leak")
    assert leak["bytes_per_step"] == pytest.approx(leak["bytes"] / 60, rel=0.1)
    assert len(searches(scripts["local_of_main"])) <= 2
    assert scripts["in_a_function"].findings("kept")
    deleted = scripts["deleted_model"].report["findings"]
    assert any("optimizer" in f["held_by"][0] and f["bytes"] > 4 * MIB for f in deleted)
    assert any(f["gc_helps"] and f["bytes"] == 4 * MIB and not f["gates"] for f in deleted)


def test_hogwild_workers_are_one_run(sweep):
    outcome = sweep(HOGWILD, "--fail-on-leak", env={"CUDA_VISIBLE_DEVICES": ""})
    assert (outcome.exit_code, len(outcome.runs)) == (0, 1)
